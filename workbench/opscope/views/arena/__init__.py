"""The arena's grid of cases."""
