"""The primitives PairsToComplex and ComplexToPairs. They compute nothing, so all host backends share them."""

import numpy as np

from opscope_engine.tensors import Array


def as_complex(pairs: Array) -> Array:
    return np.ascontiguousarray(pairs).view(np.complex64)[..., 0]


def as_pairs(numbers: Array) -> Array:
    return np.ascontiguousarray(numbers[..., None]).view(np.float32)
