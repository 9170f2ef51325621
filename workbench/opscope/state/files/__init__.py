"""A file's bytes as the explorer shows them, and round trips through them."""
