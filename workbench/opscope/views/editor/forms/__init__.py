"""The canvas's panel of fields."""
