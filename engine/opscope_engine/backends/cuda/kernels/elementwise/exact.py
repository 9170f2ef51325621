"""Elementwise ops that are not float32 arithmetic: integers, logic, comparisons, Where and Cast."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import cuda

from opscope_engine.backends.cpu.operands import dtype_of, has_type, shape_of
from opscope_engine.backends.cuda.jit.dialect import ZERO, device_function, split, typed
from opscope_engine.backends.cuda.jit.signatures import Bytes, DeviceKernel, device_kernel
from opscope_engine.backends.cuda.jit.words import FLOAT, kind_of, load, store
from opscope_engine.backends.cuda.kernels.movement.rearranging import Spread, spread
from opscope_engine.backends.cuda.launching import launched, one_each, prepare
from opscope_engine.backends.cuda.memory import Fetch, fixed, on_device
from opscope_engine.backends.cuda.registry import input_of, kernel
from opscope_engine.ops.call import Call, Value

# Kernels compute in int64, which holds all of these.
_INTEGERS = {"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"}
_NUMBERS = {*_INTEGERS, "float32"}
_ONNX_NUMBERS = {*range(1, 8), 9, 12}

# A comparison is the set of the outcomes for which it holds.
_LESS, _EQUAL, _GREATER = 1, 2, 4
_ADD, _SUBTRACT, _MULTIPLY, _MAXIMUM, _MINIMUM, _AND, _OR, _XOR = range(8, 16)
_COMPARISONS = {
    "Less": _LESS,
    "LessOrEqual": _LESS | _EQUAL,
    "Equal": _EQUAL,
    "GreaterOrEqual": _GREATER | _EQUAL,
    "Greater": _GREATER,
}
_ARITHMETIC = {
    "Add": _ADD,
    "Sub": _SUBTRACT,
    "Mul": _MULTIPLY,
    "Max": _MAXIMUM,
    "Min": _MINIMUM,
    "And": _AND,
    "Or": _OR,
    "Xor": _XOR,
    "BitwiseAnd": _AND,
    "BitwiseOr": _OR,
    "BitwiseXor": _XOR,
}


@device_function
def _place(index: int, inner: int, count: int) -> int:
    return split(split(index, inner)[0], count)[1]


@device_function
def _holds(comparison: int, a: Any, b: Any) -> np.int64:
    return np.int64(comparison & (_LESS if a < b else _GREATER if a > b else _EQUAL if a == b else 0) != 0)


@device_function
def _computed(how: int, a: np.int64, b: np.int64) -> np.int64:
    if how == _ADD:
        return a + b
    if how == _SUBTRACT:
        return a - b
    if how == _MULTIPLY:
        return a * b
    if how == _MAXIMUM:
        return max(a, b)
    if how == _MINIMUM:
        return min(a, b)
    return a & b if how == _AND else a | b if how == _OR else a ^ b


@device_kernel
def combine(
    y: Bytes,
    a: Bytes,
    b: Bytes,
    count: int,
    a_inner: int,
    a_count: int,
    b_inner: int,
    b_count: int,
    how: int,
    kind: int,
) -> None:
    index = cuda.grid(1)
    if index >= count:
        return
    i, j = _place(index, a_inner, a_count), _place(index, b_inner, b_count)
    if kind == FLOAT:
        y[index] = _holds(how, typed(a, np.float32)[i], typed(b, np.float32)[j])
    elif how < _ADD:
        y[index] = _holds(how, load(a, i, kind), load(b, j, kind))
    else:
        store(y, index, kind, _computed(how, load(a, i, kind), load(b, j, kind)))


@device_kernel
def select(
    y: Bytes,
    test: Bytes,
    a: Bytes,
    b: Bytes,
    count: int,
    test_inner: int,
    test_count: int,
    a_inner: int,
    a_count: int,
    b_inner: int,
    b_count: int,
    size: int,
) -> None:
    index = cuda.grid(1)
    if index >= count:
        return
    if test[_place(index, test_inner, test_count)]:
        store(y, index, size, load(a, _place(index, a_inner, a_count), size))
    else:
        store(y, index, size, load(b, _place(index, b_inner, b_count), size))


@device_kernel
def convert(y: Bytes, x: Bytes, count: int, source: int, target: int, to_bool: int, bound: float) -> None:
    """A float is truncated. From `bound` on, or if it is NaN, it becomes `−bound`, as on the CPU."""
    index = cuda.grid(1)
    if index >= count:
        return
    if source == FLOAT:
        number = typed(x, np.float32)[index]
        whole = np.int64(number != ZERO) if to_bool else np.int64(number if abs(number) < bound else -bound)
    else:
        whole = load(x, index, source)
    if target == FLOAT:
        typed(y, np.float32)[index] = np.float32(whole)
    else:
        store(y, index, target, np.int64(whole != 0) if to_bool else whole)


def _spreads(call: Call, output: Value) -> list[Spread]:
    return [
        spread(input_of(call, position), shape_of(value), shape_of(output), dtype_of(value))
        for position, value in enumerate(call.inputs)
    ]


def _planned(code: DeviceKernel, output: Value, fetches: Sequence[Fetch], *scalars: float) -> Fetch:
    count = math.prod(shape_of(output))
    return launched(prepare(code, one_each(count), count, *scalars), fetches, shape_of(output), dtype_of(output))


def _broadcasting(code: DeviceKernel, output: Value, operands: Sequence[Spread], *scalars: int) -> Fetch:
    spans = [number for operand in operands for number in (operand.inner, operand.count)]
    return _planned(code, output, [operand.fetch for operand in operands], *spans, *scalars)


@kernel("combine", *_COMPARISONS, when=lambda call: has_type(call, 0, _NUMBERS))
@kernel("combine", *_ARITHMETIC, when=lambda call: has_type(call, 0, _INTEGERS) and len(call.inputs) == 2)
def bind_combination(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    how = (_COMPARISONS | _ARITHMETIC)[call.op]
    return _broadcasting(combine, outputs[0], _spreads(call, outputs[0]), how, kind_of(dtype_of(call.inputs[0])))


@kernel("combine", "Not")
def bind_not(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    true = Spread(fixed(on_device(np.array(True))), 1, 1)
    return _broadcasting(combine, outputs[0], [*_spreads(call, outputs[0]), true], _XOR, 1)


@kernel("select", "Where")
def bind_where(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    return _broadcasting(select, outputs[0], _spreads(call, outputs[0]), dtype_of(outputs[0]).itemsize)


def _is_between_numbers(call: Call) -> bool:
    to_number = has_type(call, 1, _NUMBERS) if call.op == "CastLike" else call.attrs["to"] in _ONNX_NUMBERS
    return to_number and has_type(call, 0, _NUMBERS)


@kernel("convert", "Cast", "CastLike", when=_is_between_numbers)
def bind_cast(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    x, source, target = input_of(call, 0), dtype_of(call.inputs[0]), dtype_of(outputs[0])
    if source == target:
        return x
    bound = 2.0**31 if np.can_cast(target, np.int32) else 2.0**63
    return _planned(convert, outputs[0], [x], kind_of(source), kind_of(target), int(target.kind == "b"), bound)
