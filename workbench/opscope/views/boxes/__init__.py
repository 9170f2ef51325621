"""The NMS lab, and the Boxes tab."""
