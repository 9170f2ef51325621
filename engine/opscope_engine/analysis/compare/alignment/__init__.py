"""Which tensor of the other side is which of ours, and how to read it."""
