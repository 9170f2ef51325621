"""A sweep's progress."""
