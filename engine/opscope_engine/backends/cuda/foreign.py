"""Device arrays of other libraries, by the CUDA Array Interface."""

import math
from typing import Any

import numpy as np

from opscope_engine.backends.cuda.kernels.movement.rearranging import Axis, dense_strides, moved
from opscope_engine.backends.cuda.memory import DeviceTensor, empty, fixed
from opscope_engine.backends.cuda.opening import device
from opscope_engine.errors import FeedError


def _interface(value: Any) -> Any:
    try:
        return getattr(value, "__cuda_array_interface__", None)
    except (RuntimeError, TypeError, KeyError) as error:
        # PyTorch refuses in this way for a tensor that needs a gradient.
        raise FeedError(f"a {type(value).__name__} on the GPU cannot be fed: {error}") from None


def adopted(value: object) -> DeviceTensor | None:
    """A dense copy, so that its owner may go on changing the array. `None` if it is no device array."""
    interface = _interface(value)
    if interface is None:
        return None
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    given = interface.get("strides") or [stride * dtype.itemsize for stride in dense_strides(shape)]
    is_plain = dtype.kind in "biuf" and dtype.isnative and dtype.itemsize <= 8
    if not is_plain or interface.get("mask") is not None or any(stride % dtype.itemsize for stride in given):
        raise FeedError(f"a device array must hold plain, aligned numbers and have no mask; this one holds {dtype}")
    if math.prod(shape) == 0:
        return empty(shape, dtype)
    strides = tuple(int(stride) // dtype.itemsize for stride in given)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    lowest = sum(min(reach, 0) for reach in reaches)
    span = empty((sum(map(abs, reaches)) + 1,), dtype)
    device().copy_foreign(span.address, int(interface["data"][0]) + lowest * dtype.itemsize, span.nbytes)
    if strides == dense_strides(shape):
        return span.reshape(shape)
    return moved(fixed(span), list(map(Axis, shape, strides)), shape, dtype, -lowest)(())
