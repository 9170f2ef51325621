"""The byte explorer."""
