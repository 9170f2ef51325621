"""The diff of two nets."""
