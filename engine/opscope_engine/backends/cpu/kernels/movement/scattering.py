"""Ops that write elements by index."""

import functools
import math
import operator
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.jit.scalars import Formula
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.cast import convert
from opscope_engine.backends.cpu.kernels.movement.copying import copy_into
from opscope_engine.backends.cpu.kernels.movement.indices import element_offsets, tuple_offsets
from opscope_engine.backends.cpu.layouts import sealed
from opscope_engine.backends.cpu.operands import INT64, integers, is_plain, numeric, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.windows import window
from opscope_engine.tensors import Array

_REDUCTIONS: dict[str, Formula] = {
    "add": operator.add,
    "mul": operator.mul,
    "max": formulas.maximum,
    "min": formulas.minimum,
}


@functools.cache
def _combiner(combine: Formula) -> Any:
    def combine_slices(out: Array, offsets: Array, updates: Array) -> None:
        """`out[offsets[n]] = combine(out[offsets[n]], updates[n])` in the order of n. The offsets are checked."""
        width = out.shape[1]
        for number in range(len(offsets)):
            target, source = pointer_to(out, offsets[number] * width), pointer_to(updates, number * width)
            for i in range(width):
                target[i] = combine(target[i], source[i])

    combine_slices.__qualname__ = f"scatter_{combine.__name__}"
    return jit(combine_slices)


def _average(slices: Array, offsets: Array, updates: Array) -> None:
    """The mean of each slice and its updates; of integers, rounded down. No sum on the way can overflow."""
    wide = np.dtype(f"{slices.dtype.kind}8")
    counts = (np.bincount(offsets, minlength=len(slices)) + 1).astype(wide)[:, None]
    add = _combiner(operator.add)
    if wide.kind == "f":
        shares = slices / counts
        add(shares, offsets, sealed(updates / counts[offsets]))
        slices[...] = shares
        return
    (shares, rests), (more_shares, more_rests) = np.divmod(slices, counts), np.divmod(updates, counts[offsets])
    add(shares, offsets, sealed(more_shares))
    add(rests, offsets, sealed(more_rests))
    slices[...] = shares + rests // counts


def _scatter(context: Context, x: Array, indexed: int, offsets: Array, updates: Array, reduction: str) -> Array:
    """`offsets` number the slices that the first `indexed` axes of `x` pick."""
    out = np.empty(x.shape, x.dtype)
    copy_into(context, out, x)
    slices = out.reshape(math.prod(x.shape[:indexed]), math.prod(x.shape[indexed:]))
    offsets, updates = sealed(offsets.reshape(-1)), sealed(updates.reshape(offsets.size, slices.shape[1]))
    if reduction == "none":
        slices[offsets] = updates
        return out
    if x.dtype.kind == "b":
        # Sums of truth values saturate.
        combine = operator.and_ if reduction in ("mul", "min") else operator.or_
        _combiner(combine)(slices.view(np.uint8), offsets, updates.view(np.uint8))
        return out
    if reduction == "mean":
        _average(slices, offsets, updates)
    else:
        _combiner(_REDUCTIONS[reduction])(slices, offsets, updates)
    return out


@numeric("Scatter", "ScatterElements")
def bind_scatter_elements(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    offsets = element_offsets(shape_of(call.inputs[0]), shape_of(call.inputs[1]), call.attrs["axis"])
    reduction = call.attrs.get("reduction", "none")
    return lambda x, indices, updates: _scatter(context, x, x.ndim, offsets(indices), updates, reduction)


@numeric("ScatterND")
def bind_scatter_nd(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    reduction = call.attrs.get("reduction", "none")

    def run(x: Array, indices: Array, updates: Array) -> Array:
        return _scatter(context, x, indices.shape[-1], tuple_offsets(x.shape, indices), updates, reduction)

    return run


@numeric("Col2Im")
def bind_col2im(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    """Each tap of each block adds to the pixel that it lies on. Those on the padding are dropped."""
    shape = shape_of(outputs[0])
    frame = window(call.attrs, shape[2:], integers(call, 2, "block_shape") or ())
    rank = len(frame.kernel)
    taps_and_blocks = np.indices(frame.kernel + frame.output, sparse=True)
    inside, pixels = np.ones((), bool), np.zeros((), np.int64)
    for axis, size in enumerate(shape[2:]):
        tap, block = taps_and_blocks[axis], taps_and_blocks[rank + axis]
        position = block * frame.strides[axis] + tap * frame.dilations[axis] - frame.begin[axis]
        inside, pixels = inside & (position >= 0) & (position < size), pixels * size + position
    planes, kept, offsets = shape[0] * shape[1], np.flatnonzero(inside), pixels[inside]

    def run(x: Array, image_shape: Array, block_shape: Array) -> Array:
        zeros = np.zeros((math.prod(shape[2:]), planes), x.dtype)
        return _scatter(context, zeros, 1, offsets, x.reshape(planes, inside.size).T[kept], "add").T.reshape(shape)

    return run


@kernel("OneHot", when=is_plain)
def bind_one_hot(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape = shape_of(outputs[0])
    axis = call.attrs["axis"] % len(shape)
    depth = shape[axis]
    classes = np.arange(depth).reshape(depth, *[1] * (len(shape) - 1 - axis))

    def run(indices: Array, given: Array, values: Array) -> Array:
        chosen = np.expand_dims(convert(context, indices, INT64), axis)
        # An index out of range is no error here: it switches nothing on. Before opset 11 so does a negative one.
        if call.opset >= 11:
            chosen = np.where(chosen < 0, chosen + depth, chosen)
        return np.where(chosen == classes, values[1:], values[:1])

    return run
