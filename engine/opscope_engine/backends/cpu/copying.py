"""Copies between arrays of any strides."""

import functools

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.layouts import PLANS_KEPT, Ints, memory_order
from opscope_engine.backends.cpu.tile_walk import Walk, plan_walk, run_walk
from opscope_engine.tensors import Array

_SMALL = 4096
"""Up to this many elements NumPy is as quick, and needs nothing compiled."""


@functools.lru_cache(PLANS_KEPT)
def _plan(shape: Ints, out_strides: Ints, strides: Ints, itemsize: int) -> Walk:
    return plan_walk(shape, memory_order(shape, out_strides), (out_strides, strides), (itemsize, itemsize), 0)


def copy_into(context: Context, out: Array, x: Array) -> None:
    """`out[...] = x`, for arrays that do not overlap."""
    if x.size <= _SMALL or x.shape != out.shape or x.dtype != out.dtype or x.itemsize > 8 or x.dtype.hasobject:
        out[...] = x
    else:
        run_walk(context, _plan(x.shape, out.strides, x.strides, x.itemsize), out, x)


def contiguous(context: Context, x: Array) -> Array:
    """`x` in C order: itself, if it is so already."""
    if x.flags.c_contiguous:
        return x
    out = np.empty(x.shape, x.dtype)
    copy_into(context, out, x)
    return out
