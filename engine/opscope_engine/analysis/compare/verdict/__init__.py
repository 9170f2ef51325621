"""Whether the result is the same, whether an op computes something else, and what rounding costs."""
