"""Elementwise ops of several inputs, with broadcasting: arithmetic, comparison, logic and selection."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import Formula
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.cast import convert
from opscope_engine.backends.cpu.kernels.elementwise.mapping import (
    apply,
    bind_expression,
    elementwise,
    expression,
    expression_of,
)
from opscope_engine.backends.cpu.kernels.elementwise.programs import Operand, Step, Term, constant
from opscope_engine.backends.cpu.operands import FLOAT64, dtype_of, numeric, shape_of
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_SHAPE_SIZED = 64

# Each op's formula, and the ufunc that gives the same integers.
_BINARY: dict[str, tuple[Formula, np.ufunc]] = {
    "Add": (operator.add, np.add),
    "Sub": (operator.sub, np.subtract),
    "Mul": (operator.mul, np.multiply),
    "Max": (formulas.maximum, np.maximum),
    "Min": (formulas.minimum, np.minimum),
    "Equal": (operator.eq, np.equal),
    "Less": (operator.lt, np.less),
    "LessOrEqual": (operator.le, np.less_equal),
    "Greater": (operator.gt, np.greater),
    "GreaterOrEqual": (operator.ge, np.greater_equal),
    "And": (operator.and_, np.bitwise_and),
    "Or": (operator.or_, np.bitwise_or),
    "Xor": (operator.xor, np.bitwise_xor),
    "BitwiseAnd": (operator.and_, np.bitwise_and),
    "BitwiseOr": (operator.or_, np.bitwise_or),
    "BitwiseXor": (operator.xor, np.bitwise_xor),
}

_SIMPLE_POWERS: dict[float, Formula] = {2: formulas.square, 3: formulas.cube, -1: formulas.reciprocal}


def _is_shape_arithmetic(operand: Value | None, output: Value) -> bool:
    """A few integers are not worth a compile, and NumPy's results for them are exact."""
    return dtype_of(operand).kind != "f" and math.prod(shape_of(output)) <= _SHAPE_SIZED


def _folding(combine: Callable[[Array, Array], Array], inputs: int) -> Kernel:
    return combine if inputs == 2 else lambda *arrays: functools.reduce(combine, arrays)


@expression(*_BINARY, "Sum")
def binary(call: Call, dtype: DType, *terms: Term) -> Step | None:
    formula = operator.add if call.op == "Sum" else _BINARY[call.op][0]
    return Step(formula, dtype, terms) if len(terms) == 2 else None


@numeric(*_BINARY)
def bind_binary(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    formula, ufunc = _BINARY[call.op]
    if _is_shape_arithmetic(call.inputs[0], outputs[0]):
        return _folding(lambda a, b: np.asarray(ufunc(a, b)), len(call.inputs))
    if len(call.inputs) == 2:
        return bind_expression(call, outputs, context)
    return _folding(functools.partial(apply, context, formula, dtype_of(outputs[0])), len(call.inputs))


@numeric("Sum", "Mean")
def bind_sum(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(outputs[0])
    add = functools.partial(apply, context, operator.add, dtype)
    if call.op == "Sum":
        return _folding(add, len(call.inputs))
    count = np.array(len(call.inputs), dtype)
    return lambda *arrays: apply(context, operator.truediv, dtype, functools.reduce(add, arrays), count)


def _integer_division(call: Call, output: Value, context: Context, formula: Formula) -> Kernel:
    dtype, divides = dtype_of(output), 0 not in shape_of(output)

    def run(a: Array, b: Array) -> Array:
        if divides and np.count_nonzero(b) < b.size:
            raise InvalidError(f"integer division by zero: the divisor {call.input_names[1]!r} holds a 0")
        return apply(context, formula, dtype, a, b)

    return run


@expression("Div")
def quotient(call: Call, dtype: DType, a: Term, b: Term) -> Step | None:
    return Step(operator.truediv, dtype, (a, b)) if dtype.kind == "f" else None


@numeric("Div")
def bind_div(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    if dtype_of(outputs[0]).kind == "f":
        return bind_expression(call, outputs, context)
    return _integer_division(call, outputs[0], context, formulas.truncated_quotient)


@numeric("Mod")
def bind_mod(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype, truncates = dtype_of(outputs[0]), call.attrs["fmod"]
    if dtype.kind == "f":
        return functools.partial(apply, context, np.fmod if truncates else formulas.floored_float_remainder, dtype)
    return _integer_division(call, outputs[0], context, formulas.truncated_remainder if truncates else operator.mod)


@expression("Pow")
def simple_power(call: Call, dtype: DType, base: Term, exponent: Term) -> Step | None:
    if dtype.kind != "f" or not isinstance(exponent, Operand) or exponent.data is None or exponent.data.size != 1:
        return None
    formula = _SIMPLE_POWERS.get(exponent.data.item())
    return Step(formula, dtype, (base,)) if formula else None


@numeric("Pow")
def bind_pow(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    if expression_of(call, outputs[0]):
        return bind_expression(call, outputs, context)
    dtype, exponent_type, shape = dtype_of(outputs[0]), dtype_of(call.inputs[1]), shape_of(outputs[0])
    if dtype.kind != "f" and exponent_type.kind != "f":
        return functools.partial(apply, context, formulas.integer_power, dtype)

    def run(base: Array, exponent: Array) -> Array:
        if dtype.kind == "f" and exponent.size == 1 and (simple := _SIMPLE_POWERS.get(exponent.item())):
            return apply(context, simple, dtype, base).reshape(shape)
        if dtype == exponent_type:
            return apply(context, formulas.float_power, dtype, base, exponent)
        wide = apply(context, formulas.float_power, FLOAT64, base.astype(FLOAT64), exponent.astype(FLOAT64))
        return convert(context, wide, dtype)

    return run


@numeric("BitShift")
def bind_bit_shift(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    formula = formulas.shift_left if call.attrs["direction"] == "LEFT" else formulas.shift_right
    return functools.partial(apply, context, formula, dtype_of(outputs[0]))


@numeric("Where")
def bind_where(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    if _is_shape_arithmetic(call.inputs[1], outputs[0]):
        return np.where
    return traceable(functools.partial(apply, context, formulas.select, dtype_of(outputs[0])))


@elementwise("PRelu")
def prelu(call: Call, dtype: DType, x: Term, slope: Term) -> Step:
    return Step(formulas.leaky_relu, dtype, (x, slope))


@elementwise("Clip")
def clip(call: Call, dtype: DType, x: Term, low: Term | None = None, high: Term | None = None) -> Step:
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    low = low or constant(call.attrs.get("min", limits.min), dtype)
    return Step(formulas.clip, dtype, (x, low, high or constant(call.attrs.get("max", limits.max), dtype)))
