"""Fixed-point kernels that go row by row: the row formulas, rescaling, and quantisation."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import flat
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, read, words
from opscope_engine.backends.cpu.jit.scalars import like, scalar
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.kernels.quantised.fixed_jobs import bias_of, one_launch, pair_of, pointers_to, unsigned
from opscope_engine.backends.cpu.operands import FLOAT32, FLOAT64, INT64, dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.fixed import arithmetic, rows
from opscope_engine.ops.fixed.arithmetic import scaled
from opscope_engine.ops.fixed.rescale import Rounding
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array

_SHARED = (arithmetic, rows)
for _function in {function for module in _SHARED for _, function in inspect.getmembers(module, inspect.isfunction)}:
    if _function.__module__ in (arithmetic.__name__, rows.__name__):
        scalar(_function)


def _jit_as(loop: Callable[..., None], name: str) -> Any:
    """Symbols and cache files go by the name, so each variant of a loop needs its own."""
    loop.__qualname__ = name
    return jit(loop)


class _Rows(NamedTuple):
    length: int
    bias: int
    lowest_peak: int
    zero: int
    low: int
    high: int
    terms: Address
    values: Address
    settings: Address


@functools.cache
def _row_kernel(summarise: Any, finish: Any) -> Any:
    def loop(start: int, stop: int, worker: int, record: int, arrays: int, pair: Any) -> None:
        (x, y), plan = pointers_to(pair, arrays), read(_Rows, record, 0)
        length, bias, lowest_peak, zero, low, high = plan[:6]
        terms, values, settings = words(plan.terms), words(plan.values), words(plan.settings)
        for row in range(start, stop):
            source, target = ahead(x, row * length), ahead(y, row * length)
            peak, total = lowest_peak, 0
            for i in range(length):
                peak = max(peak, source[i] ^ bias)
            for i in range(length):
                total += terms[peak - (source[i] ^ bias)]
            first, second = summarise(total, settings)
            for i in range(length):
                target[i] = min(max(finish(values[peak - (source[i] ^ bias)], first, second) + zero, low), high)

    return _jit_as(loop, summarise.__name__)


@kernel("FixedRows", domain=PRIMITIVE_DOMAIN)
def bind_rows(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype, source = shape_of(outputs[0]), dtype_of(outputs[0]), dtype_of(call.inputs[0])
    formula, limits, keys, stored = call.attrs["formula"](), np.iinfo(dtype), unsigned(source), unsigned(dtype)
    lowest_peak = 0 if formula.from_peak else np.iinfo(keys).max
    tables = (flat(table, INT64) for table in (formula.terms, formula.values, formula.settings))
    plan = _Rows(shape[-1], bias_of(source), lowest_peak, formula.zero, limits.min, limits.max, *tables)
    entry, size = job_entry(_row_kernel(formula.summarise, formula.finish), pair_of(keys, stored)), math.prod(shape)
    return one_launch(context, context.job(entry, size and size // shape[-1], 8 * size, plan), outputs[0])


@scalar
def _nearest(x: Any, low: Any, high: Any) -> Any:
    """Clamped, and rounded half away from zero. NaN gives `low`."""
    raised = x if x > low else like(x, low)
    clamped = raised if raised < high else like(x, high)
    whole = np.trunc(clamped)
    return np.int32(whole + np.trunc(like(x, 2) * (clamped - whole)))


@scalar
def _round_twice(total: Any, mantissa: Any, exponent: Any, low: int, high: int) -> Any:
    return min(max(scaled(np.int64(total), mantissa, exponent), low), high)


@scalar
def _round_wide(total: Any, mantissa: Any, dropped: Any, low: int, high: int) -> Any:
    return min(max((total * mantissa + (1 << (dropped - 1))) >> dropped, low), high)


@scalar
def _round_real(total: Any, factor: Any, unused: Any, low: int, high: int) -> Any:
    return _nearest(total * factor, low, high)


_ROUNDINGS = {Rounding.TWICE: _round_twice, Rounding.WIDE: _round_wide, Rounding.REAL: _round_real}


class _Rescaling(NamedTuple):
    length: int
    low: int
    high: int
    zero: int
    first: Address
    second: Address


@functools.cache
def _rescale_kernel(rounding: Any) -> Any:
    factor = np.float64 if rounding is _round_real else np.int64

    def loop(start: int, stop: int, worker: int, record: int, arrays: int, pair: Any) -> None:
        (sums, y), plan = pointers_to(pair, arrays), read(_Rescaling, record, 0)
        (length, low, high, zero), first, second = plan[:4], elements(factor, plan.first), words(plan.second)
        for row in range(start, stop):
            source, target = ahead(sums, row * length), ahead(y, row * length)
            for i in range(length):
                target[i] = rounding(source[i], first[i], second[i], low, high) + zero

    return _jit_as(loop, rounding.__name__)


@kernel("FixedRescale", domain=PRIMITIVE_DOMAIN)
def bind_rescale(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    rescale, shape, source = call.attrs["rescale"], shape_of(outputs[0]), dtype_of(call.inputs[0])
    size, length = math.prod(shape), (1, *shape)[-1]
    parts = (rescale.factors,) * 2 if rescale.rounding is Rounding.REAL else rescale.parts()
    factor = FLOAT64 if rescale.rounding is Rounding.REAL else INT64
    first, second = (flat(np.broadcast_to(part, length), factor) for part in parts)
    plan = _Rescaling(length, rescale.low - rescale.zero, rescale.high - rescale.zero, rescale.zero, first, second)
    entry = job_entry(_rescale_kernel(_ROUNDINGS[rescale.rounding]), pair_of(source, unsigned(rescale.dtype)))
    return one_launch(context, context.job(entry, size and size // length, 2 * size, plan), outputs[0])


@scalar
def _quantize(x: float, scale: float, zero: Any) -> Any:
    limits = np.iinfo(zero)
    return _nearest(x / scale, limits.min - zero, limits.max - zero) + zero


@kernel("FixedQuantize", domain=PRIMITIVE_DOMAIN)
def bind_quantize(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(outputs[0])
    assert call.inputs[2] is not None
    narrowed = context.prepared(call.inputs[2], np.asarray, dtype)
    return traceable(lambda x, scale, zero: apply(context, _quantize, dtype, x, scale, narrowed(zero)))


@scalar
def quantize_block(source: Any, length: int, asymmetric: bool, target: Any) -> np.float32:
    """One block of `FixedDynamicQuantize`. It writes the steps from zero, and gives the size of one."""
    low = high = np.float32(0)
    for i in range(length):
        low = source[i] if source[i] < low else low
        high = source[i] if source[i] > high else high
    if asymmetric:
        exact = 1.0 if low == high else np.float64(high - low) / 255
        from_low = 128 + abs(low / exact) < 127 + abs(high / exact)
        zero, least = _nearest(-128 - low / exact if from_low else 127 - high / exact, -128, 127), -128
        step = np.float32(exact)
        factor = np.float32(1) / step
    else:
        reach = np.float32(127) if low == high else max(-low, high)
        zero, least = np.int32(0), -127
        step, factor = reach / np.float32(127), np.float32(127) / reach
    for i in range(length):
        target[i] = _nearest(source[i] * factor, least - zero, 127 - zero)
    return step


@jit
def _quantize_blocks(start: int, stop: int, worker: int, record: int, arrays: int, pair: Any) -> None:
    (x, y), steps = pointers_to(pair, arrays), elements(np.float32, words(arrays)[2])
    length, asymmetric = words(record)[0], words(record)[1] != 0
    for block in range(start, stop):
        steps[block] = quantize_block(ahead(x, block * length), length, asymmetric, ahead(y, block * length))


@kernel("FixedDynamicQuantize", domain=PRIMITIVE_DOMAIN)
def bind_dynamic_quantize(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, blocks = shape_of(outputs[0]), math.prod(shape_of(outputs[1]))
    plan = (math.prod(shape[-call.attrs["axes"] :]), bool(call.attrs["asymmetric"]))
    entry = job_entry(_quantize_blocks, pair_of(FLOAT32, dtype_of(outputs[0])))
    launch = context.job(entry, blocks, 4 * math.prod(shape), plan)
    allocate, allocate_steps = (context.allocator(shape_of(each), dtype_of(each)) for each in outputs)

    def run(x: Array) -> tuple[Array, Array]:
        y, steps = allocate(), allocate_steps()
        launch(contiguous(context, x), y, steps)
        return y, steps

    return traceable(run)
