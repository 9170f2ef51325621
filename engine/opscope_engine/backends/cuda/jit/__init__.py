"""From a kernel's Python to code for a GPU."""
