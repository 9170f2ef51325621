"""Tensors in NumPy's files, as text, or as bare bytes."""
