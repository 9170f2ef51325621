"""The files that a user picks for a net's inputs, on their way to the run."""
