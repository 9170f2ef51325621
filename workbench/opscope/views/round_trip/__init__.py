"""A net written to bytes and read back."""
