"""Arm NN's rounding to a quantised type."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.tensors import Array


@override("ArmnnEncode")
def encode(use: Use, x: Array, scale: Array, offset: Array) -> Array:
    # In float64, adding a half to a float32 is exact.
    steps, limits = (x / scale).astype(np.float64), np.iinfo(use.dtype)
    rounded = np.trunc(steps + np.copysign(0.5, steps))
    return np.fmin(np.fmax(rounded + offset, limits.min), limits.max)
