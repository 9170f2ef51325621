"""Ops that copy pieces of their inputs into a new tensor, which keeps the order of the input in memory."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.kernels.movement.copying import Piece, can_copy, copy_into, is_small, plan_copy
from opscope_engine.backends.cpu.kernels.movement.indices import check_range
from opscope_engine.backends.cpu.layouts import Ints, by_strides, dense_strides, memory_order
from opscope_engine.backends.cpu.operands import dtype_of, is_plain, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import MAX_ARRAYS
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


@kernel("Concat")
def bind_concat(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape = shape_of(outputs[0])
    axis = call.attrs["axis"] % len(shape)
    dtype, shapes = dtype_of(outputs[0]), [shape_of(piece) for piece in call.inputs]
    if len(shapes) >= MAX_ARRAYS or not can_copy(dtype):
        return lambda *pieces: np.concatenate(pieces, axis)
    starts = list(itertools.accumulate((own[axis] for own in shapes[:-1]), initial=0))
    size, largest = math.prod(shape), max(range(len(shapes)), key=lambda place: shapes[place][axis])

    @by_strides
    def plan(*strides: Ints) -> tuple[Callable[[], Array], Launch]:
        out_strides = dense_strides(shape, memory_order(shapes[largest], strides[largest]), dtype.itemsize)
        pieces = [
            Piece(shapes[place], out_strides, strides[place], place + 1, start * out_strides[axis])
            for place, start in enumerate(starts)
        ]
        return context.allocator(shape, dtype, out_strides), plan_copy(context, pieces, dtype.itemsize)

    def run(*pieces: Array) -> Array:
        if is_small(context, size):
            return np.concatenate(pieces, axis)
        allocate, launch = plan(*[piece.strides for piece in pieces])
        out = allocate()
        launch(out, *pieces)
        return out

    return named("copy", traceable(run))


@kernel("Tile")
def bind_tile(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sizes, shape = shape_of(call.inputs[0]), shape_of(outputs[0])
    if math.prod(shape) == 0:
        return lambda x, repeats: np.empty(shape, x.dtype)
    # Each axis splits into [repeat, size], and the input is broadcast along the first.
    split = tuple(part for size, total in zip(sizes, shape, strict=True) for part in (total // size, size))
    spread = tuple(part for size in sizes for part in (1, size))

    def run(x: Array, repeats: Array) -> Array:
        out = context.empty_like(x, shape)
        copy_into(context, out.reshape(split), np.broadcast_to(x.reshape(spread), split))
        return out

    return traceable(run)


@kernel("DepthToSpace", "SpaceToDepth")
def bind_blocks(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    to_space, block, shape = call.op == "DepthToSpace", call.attrs["blocksize"], shape_of(outputs[0])
    batch, depth, height, width = shape_of(call.inputs[0]) if to_space else shape
    channels = depth // block**2
    spacious = (batch, channels, height, block, width, block)
    # The deep side split into six axes, and the order of those that matches the spacious side.
    if call.attrs.get("mode", "DCR") == "DCR":
        deep, order = (batch, block, block, channels, height, width), (0, 3, 4, 1, 5, 2)
    else:
        deep, order = (batch, channels, block, block, height, width), (0, 1, 4, 2, 5, 3)

    def run(x: Array) -> Array:
        # Splitting axes never copies, so these are views of `out`.
        out = context.empty_like(x, shape)
        if to_space:
            copy_into(context, out.reshape(spacious), x.reshape(deep).transpose(order))
        else:
            copy_into(context, out.reshape(deep).transpose(order), x.reshape(spacious))
        return out

    return traceable(run)


@kernel("Trilu", when=is_plain)
def bind_trilu(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    rows, columns = shape_of(outputs[0])[-2:]

    def run(x: Array, k: Array | None = None) -> Array:
        diagonal = np.arange(rows)[:, None] + (0 if k is None else max(-rows, min(k.item(), columns)))
        kept = np.arange(columns) >= diagonal if call.attrs["upper"] else np.arange(columns) <= diagonal
        return np.where(kept, x, np.zeros((), x.dtype))

    return run


@kernel("ReverseSequence")
def bind_reverse_sequence(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    batch_axis = call.attrs["batch_axis"]
    steps = shape_of(outputs[0])[call.attrs["time_axis"]]

    def run(x: Array, lengths: Array) -> Array:
        check_range(lengths, 0, steps, "sequence length", f"a time axis of size {steps}")
        out = x.copy(order="K")
        for sequence, length in zip(out.swapaxes(0, batch_axis), lengths.tolist(), strict=True):
            sequence[:length] = sequence[:length][::-1]
        return out

    return run
