"""Pad."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.kernels.movement.copying import Piece, copy_into, is_small, plan_copy
from opscope_engine.backends.cpu.layouts import Ints, by_strides, dense_strides, memory_order
from opscope_engine.backends.cpu.op_settings import pad_sources, pad_widths
from opscope_engine.backends.cpu.operands import dtype_of, is_plain, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import MAX_ARRAYS
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


def framed_pieces(sizes: Ints, strides: Ints, shape: Ints, out_strides: Ints, before: Ints) -> list[Piece]:
    """A launch's first source, `before` into an array of `shape`, and the one element of its second all round it."""
    at = [begin * step for begin, step in zip(before, out_strides, strict=True)]
    pieces = [Piece(sizes, out_strides, strides, out_at=sum(at))]
    # Axis by axis, each border spans the core of the axes before it and the whole of the others.
    for axis, step in enumerate(out_strides):
        for begin, end in ((0, before[axis]), (before[axis] + sizes[axis], shape[axis])):
            border = (*sizes[:axis], end - begin, *shape[axis + 1 :])
            pieces.append(Piece(border, out_strides, (0,) * len(shape), 2, sum(at[:axis]) + begin * step))
    return pieces


def _framer(context: Context, shape: Ints, before: Ints, dtype: DType) -> Callable[[Array, Array], Array]:
    @by_strides
    def plan(sizes: Ints, strides: Ints) -> tuple[Callable[[], Array], Launch]:
        own = dense_strides(shape, memory_order(sizes, strides), dtype.itemsize)
        pieces = framed_pieces(sizes, strides, shape, own, before)
        return context.allocator(shape, dtype, own), plan_copy(context, pieces, dtype.itemsize)

    def frame(x: Array, fill: Array) -> Array:
        allocate, launch = plan(x.shape, x.strides)
        out = allocate()
        launch(out, x, fill)
        return out

    return frame


def _runs(picks: Array) -> list[tuple[int, int, int, int]]:
    """Evenly spaced stretches of `picks`, each as its start, its length, its first pick and its step."""
    runs: list[tuple[int, int, int, int]] = []
    steps, start = np.diff(picks, append=picks[-1]), 0
    turns = np.flatnonzero(np.diff(steps, append=steps[-1] + 1)) + 1
    while start < len(picks) and len(runs) < MAX_ARRAYS:
        stop = min(int(turns[np.searchsorted(turns, start, "right")]) + 1, len(picks))
        stop = stop if abs(steps[start]) <= 1 else start + 1
        runs.append((start, stop - start, int(picks[start]), int(steps[start])))
        start = stop
    return runs


def _repeater(context: Context, shape: Ints, picks: Sequence[Array], dtype: DType) -> Callable[[Array], Array] | None:
    """`x[np.ix_(*picks)]` as one copy of boxes; `None` if there would be too many of those."""
    runs = [_runs(own) for own in picks]
    if math.prod(map(len, runs)) >= MAX_ARRAYS:
        return None
    boxes = [tuple(zip(*box, strict=True)) for box in itertools.product(*runs)]
    corners = [tuple(slice(first, None) for first in firsts) for _, _, firsts, _ in boxes]

    @by_strides
    def plan(sizes: Ints, strides: Ints) -> tuple[Callable[[], Array], Launch]:
        own = dense_strides(shape, memory_order(sizes, strides), dtype.itemsize)
        pieces = [
            Piece(lengths, own, tuple(map(operator.mul, steps, strides)), source, sum(map(operator.mul, starts, own)))
            for source, (starts, lengths, _, steps) in enumerate(boxes, 1)
        ]
        return context.allocator(shape, dtype, own), plan_copy(context, pieces, dtype.itemsize)

    def repeat(x: Array) -> Array:
        allocate, launch = plan(x.shape, x.strides)
        out = allocate()
        launch(out, *[x[corner] for corner in corners])
        return out

    return repeat


@kernel("Pad", when=is_plain)
def bind_pad(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sizes, shape, mode = shape_of(call.inputs[0]), shape_of(outputs[0]), call.attrs["mode"]
    if 0 in shape:
        return lambda x, *settings: np.empty(shape, x.dtype)
    # Negative pads crop first. What is left is the core, which the borders repeat.
    cropped, core = [], []
    for axis, (before, after) in enumerate(pad_widths(call, len(sizes))):
        length = max(0, sizes[axis] + min(before, 0) + min(after, 0))
        cropped.append(slice(max(-before, 0), max(-before, 0) + length))
        core.append(slice(max(before, 0), max(before, 0) + length))

    # Axis by axis, each border spans the axes already padded and the core of the others.
    borders: list[tuple[Any, Any]] = []
    for axis, inside in enumerate(core):
        done, later = [slice(None)] * axis, core[axis + 1 :]
        for begin, end in ((0, inside.start), (inside.stop, shape[axis])):
            if begin >= end:
                continue
            source = None
            if mode != "constant":
                picks = pad_sources(mode, np.arange(begin, end) - inside.start, inside.stop - inside.start)
                source = (*done, picks + inside.start, *later)
            borders.append(((*done, slice(begin, end), *later), source))
    taken: tuple[Any, ...] = (*cropped, ...)
    placed: tuple[Any, ...] = (*core, ...)
    default = np.full((), call.attrs.get("value", 0), dtype_of(outputs[0]))

    def fill_of(value: Array | None) -> Array:
        return default if value is None or value.size == 0 else value.reshape(-1)[:1].reshape(())

    def run(x: Array, pads: Array | None = None, value: Array | None = None, axes: Array | None = None) -> Array:
        out = context.empty_like(x, shape)
        copy_into(context, out[placed], x[taken])
        for border, source in borders:
            out[border] = fill_of(value) if source is None else out[source]
        return out

    if not shape or any(part.start == part.stop for part in core):
        return run
    size, dtype = math.prod(shape), dtype_of(outputs[0])
    if mode != "constant":
        spans = [
            (np.arange(total) - part.start, part.stop - part.start) for total, part in zip(shape, core, strict=True)
        ]
        if not (repeat := _repeater(context, shape, [pad_sources(mode, *span) for span in spans], dtype)):
            return run
        return named("copy", traceable(lambda x, *settings: run(x) if is_small(context, size) else repeat(x[taken])))
    frame = _framer(context, shape, tuple(part.start for part in core), dtype)

    def pad(x: Array, pads: Array | None = None, value: Array | None = None, axes: Array | None = None) -> Array:
        return run(x, pads, value) if is_small(context, size) else frame(x[taken], fill_of(value))

    return named("copy", traceable(pad))
