"""Elements whose type is a kernel's argument, so that one compiled kernel serves all types.

A kind is an element's size in bytes, negated if it has a sign. Any type can be moved as the integer of its size.
"""

import numpy as np

from opscope_engine.backends.cuda.jit.dialect import device_function, typed
from opscope_engine.backends.cuda.jit.signatures import Bytes
from opscope_engine.tensors import DType

FLOAT = 0
"""The kind of float32, for the kernels that compute with it."""


def kind_of(dtype: DType) -> int:
    return {"f": FLOAT, "i": -dtype.itemsize}.get(dtype.kind, dtype.itemsize)


@device_function
def load(memory: Bytes, index: int, kind: int) -> np.int64:
    if kind == 4:
        return np.int64(typed(memory, np.uint32)[index])
    if kind == -4:
        return np.int64(typed(memory, np.int32)[index])
    if kind == 1:
        return np.int64(memory[index])
    if kind == -1:
        return np.int64(typed(memory, np.int8)[index])
    if kind == 2:
        return np.int64(typed(memory, np.uint16)[index])
    if kind == -2:
        return np.int64(typed(memory, np.int16)[index])
    return np.int64(typed(memory, np.int64)[index])


@device_function
def store(memory: Bytes, index: int, kind: int, value: np.int64) -> None:
    """A narrow element takes the low bits."""
    size = abs(kind)
    if size == 4:
        typed(memory, np.int32)[index] = value
    elif size == 1:
        memory[index] = value
    elif size == 2:
        typed(memory, np.int16)[index] = value
    else:
        typed(memory, np.int64)[index] = value
