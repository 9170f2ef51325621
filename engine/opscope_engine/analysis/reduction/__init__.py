"""The smallest net that still fails a test: `parts` cuts, `search` chooses where, and `reducing` is the whole job."""
