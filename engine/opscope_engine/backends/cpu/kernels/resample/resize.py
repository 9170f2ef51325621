"""Resize and Upsample, one axis at a time."""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.cast import convert
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.movement.copying import SMALL, Piece, contiguous, plan_copy
from opscope_engine.backends.cpu.kernels.movement.gathering import take_in_order
from opscope_engine.backends.cpu.kernels.resample.resize_tables import coordinates, nearest_sources, weighted_sources
from opscope_engine.backends.cpu.layouts import Ints, along, by_strides, dense_strides, inverse, memory_order, sealed
from opscope_engine.backends.cpu.op_settings import stretches_of
from opscope_engine.backends.cpu.operands import FLOAT32, FLOAT64, dtype_of, numeric, shape_of
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

Pass: TypeAlias = Callable[[Array], Array]

_NARROW = 8


@jit
def _blend(start: int, stop: int, x: Array, sources: Array, weights: Array, out: Array) -> None:
    """`out[o, j, i] = Σ weights[j, t] × x[o, sources[j, t], i]`, in the order of t. A task is one `(o, j)`."""
    _, size, inner = x.shape
    new_size, taps = sources.shape
    outer, position = divmod(start, new_size)
    for task in range(start, stop):
        target = pointer_to(out, task * inner)
        picks, shares = pointer_to(sources, position * taps), pointer_to(weights, position * taps)
        if inner < _NARROW:
            for i in range(inner):
                column = pointer_to(x, outer * size * inner + i)
                total = shares[0] * column[picks[0] * inner]
                for tap in range(1, taps):
                    total += shares[tap] * column[picks[tap] * inner]
                target[i] = total
        else:
            for tap in range(taps):
                source, share = pointer_to(x, (outer * size + picks[tap]) * inner), shares[tap]
                for i in range(inner):
                    target[i] = target[i] + share * source[i] if tap else share * source[i]
        position += 1
        if position == new_size:
            outer, position = outer + 1, 0


def _blend_axis(context: Context, axis: int, sources: Array, weights: Array, x: Array) -> Array:
    order = memory_order(x.shape, x.strides)
    arranged, place = contiguous(context, x.transpose(order)), order.index(axis)
    before, after = arranged.shape[:place], arranged.shape[place + 1 :]
    out = context.empty((*before, len(sources), *after), x.dtype)
    source = sealed(arranged.reshape(math.prod(before), x.shape[axis], math.prod(after)))
    tasks = len(source) * len(sources)
    context.parallel(_blend, tasks, out.size * sources.shape[1], source, sources, weights, out.reshape(-1))
    return out.transpose(inverse(order))


@scalar
def _round_within(x: float, low: float, high: float) -> float:
    return np.rint(formulas.clip(x, low, high))


def _round_to(context: Context, dtype: DType, x: Array) -> Array:
    limits = np.iinfo(dtype)
    # The highest int64 is no float, and the nearest one is out of range.
    low, high = np.array(limits.min, x.dtype), np.nextafter(np.array(limits.max, x.dtype), 0)
    return convert(context, apply(context, _round_within, x.dtype, x, low, np.asarray(high)), dtype)


def _fill_outside(axis: int, outside: Array, value: Array, x: Array) -> Array:
    """`x` is the result of an earlier pass, never the input."""
    x[along(axis, outside)] = value
    return x


def _repeater(context: Context, sizes: Ints, shape: Ints) -> Pass:
    """Each element a whole number of times along each axis, in one copy."""
    split = tuple(part for size, total in zip(sizes, shape, strict=True) for part in (size, total // size))

    @by_strides
    def plan(strides: Ints, dtype: DType) -> tuple[Callable[[], Array], Launch]:
        own = dense_strides(shape, memory_order(sizes, strides), dtype.itemsize)
        out_steps = tuple(part for step, times in zip(own, split[1::2], strict=True) for part in (step * times, step))
        piece = Piece(split, out_steps, tuple(part for step in strides for part in (step, 0)))
        return context.allocator(shape, dtype, own), plan_copy(context, [piece], dtype.itemsize)

    def repeat(x: Array) -> Array:
        allocate, launch = plan(x.strides, x.dtype)
        out = allocate()
        launch(out, x)
        return out

    return repeat


def _is_repetition(picks: Array, size: int) -> bool:
    return np.array_equal(picks, np.arange(size).repeat(len(picks) // size))


def _passes(call: Call, output: Value, context: Context, roi: tuple[float, ...]) -> list[Pass]:
    dtype, nearest = dtype_of(output), call.attrs["mode"] == "nearest"
    working = dtype if dtype.kind == "f" else FLOAT32 if dtype.itemsize <= 2 else FLOAT64
    mode = call.attrs.get("coordinate_transformation_mode", "asymmetric")
    passes: list[Pass] = []
    fills: list[Pass] = []
    repeats = nearest and math.prod(shape_of(output)) > SMALL
    for axis, stretch in stretches_of(call, shape_of(output), roi, FLOAT32 if nearest else working).items():
        positions = coordinates(stretch, mode)
        if nearest:
            picks = nearest_sources(stretch, positions, call.attrs)
            repeats = repeats and _is_repetition(picks, stretch.size)
            passes.append(functools.partial(take_in_order, context, indices=picks, axis=axis))
        else:
            sources, weights = weighted_sources(stretch, positions, call.attrs)
            passes.append(functools.partial(_blend_axis, context, axis, sealed(sources), sealed(weights, working)))
        if mode == "tf_crop_and_resize":
            value = convert(context, np.array(call.attrs["extrapolation_value"]), dtype)
            outside = (positions < 0) | (positions > stretch.size - 1)
            fills.append(functools.partial(_fill_outside, axis, outside, value))
    if passes and repeats:
        passes = [_repeater(context, shape_of(call.inputs[0]), shape_of(output))]
    if passes and not nearest and working != dtype:
        passes = [lambda x: x.astype(working), *passes, functools.partial(_round_to, context, dtype)]
    return passes + fills


def _can_blend(call: Call) -> bool:
    data = call.inputs[0]
    return call.attrs["mode"] == "nearest" or data is None or data.dtype != np.bool_


@numeric("Resize", "Upsample", when=_can_blend)
def bind_resize(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape = shape_of(outputs[0])
    if 0 in shape:
        return lambda x, *settings: np.empty(shape, x.dtype)
    crops = call.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    # The region may change from run to run without changing any shape.
    passes = functools.lru_cache(1)(functools.partial(_passes, call, outputs[0], context))

    def run(x: Array, roi: Array | None = None, *settings: Array | None) -> Array:
        for step in passes(tuple(roi.ravel().tolist()) if crops and roi is not None else ()):
            x = step(x)
        return x

    return run if crops else traceable(run)
