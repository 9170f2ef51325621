"""Regression tests on a net's tensors.

`sketches` boils a tensor down, `pin_file` stores the sketches, and `checking` says which tensors have moved since.
"""

from opscope_engine.analysis.pins.pinning import pin

__all__ = ["pin"]
