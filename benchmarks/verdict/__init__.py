"""The trial of `compare` on what real converters write. docs/verdict.md has the method and the figures."""
