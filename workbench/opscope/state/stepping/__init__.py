"""A run that a user steps through: its thread, history, breakpoints and callbacks."""
