"""Elementwise ops on float32, as steps. They are a kernel's whole program, or the epilogue of another op's."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opscope_engine.backends.cpu.kernels.reduce.normalization import batch_norm_terms
from opscope_engine.backends.cpu.operands import has_type, shape_of
from opscope_engine.backends.cuda.kernels.elementwise import formulas
from opscope_engine.backends.cuda.kernels.elementwise.formulas import (
    ADD,
    DIVIDE,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    SQRT,
    SUBTRACT,
)
from opscope_engine.backends.cuda.kernels.matmul.epilogue import (
    MOST_OPERANDS,
    Operand,
    Other,
    Step,
    mapped,
    operand_count,
    operand_of,
)
from opscope_engine.backends.cuda.kernels.movement.rearranging import expanded
from opscope_engine.backends.cuda.memory import FLOAT32, Fetch, Shape, fetcher, fixed, on_device
from opscope_engine.backends.cuda.registry import head, input_of
from opscope_engine.ops.call import Call

_OF_ONE = {
    "Abs": formulas.ABS,
    "Ceil": formulas.CEIL,
    "Cos": formulas.COS,
    "Erf": formulas.ERF,
    "Exp": formulas.EXP,
    "Floor": formulas.FLOOR,
    "HardSwish": formulas.HARD_SWISH,
    "Log": formulas.LOG,
    "Mish": formulas.MISH,
    "Neg": formulas.NEGATE,
    "Relu": formulas.RELU,
    "Round": formulas.ROUND,
    "Sigmoid": formulas.SIGMOID,
    "Sign": formulas.SIGN,
    "Sin": formulas.SIN,
    "Softplus": formulas.SOFTPLUS,
    "Softsign": formulas.SOFTSIGN,
    "Sqrt": formulas.SQRT,
    "Tanh": formulas.TANH,
}
_WITH_ALPHA = {
    "Celu": formulas.CELU,
    "Elu": formulas.ELU,
    "LeakyRelu": formulas.LEAKY,
    "Swish": formulas.SWISH,
    "ThresholdedRelu": formulas.THRESHOLD,
}
_OF_SEVERAL = {
    "Add": ADD,
    "Div": DIVIDE,
    "Max": MAXIMUM,
    "Mean": ADD,
    "Min": MINIMUM,
    "Mul": MULTIPLY,
    "Pow": formulas.POWER,
    "PRelu": formulas.LEAKY,
    "Sub": SUBTRACT,
    "Sum": ADD,
}
_COMPOSED = ("BatchNormalization", "Clip", "Gelu", "HardSigmoid", "Reciprocal", "Selu")

_HIGHEST = float(np.finfo(np.float32).max)


def _batch_norm_steps(call: Call, positions: Sequence[int]) -> list[Step]:
    values, epsilon = call.inputs[1:], call.attrs["epsilon"]
    own = shape_of(values[0])
    shape = own + (1,) * (len(shape_of(call.inputs[0])) - 1 - len(own))
    constants = [value.data for value in values if value and value.data is not None]
    if len(constants) == len(values):
        terms = batch_norm_terms(FLOAT32, epsilon, *constants)
        factor, shift = (Operand(fixed(on_device(term)), shape) for term in terms)
        return [Step(MULTIPLY, factor), Step(ADD, shift)]
    scale, bias, mean = (operand_of(call.inputs[at], positions[at], shape) for at in (1, 2, 3))
    to_factor = [Step(ADD, epsilon), Step(SQRT), Step(DIVIDE, scale, flipped=True)]
    factor = Operand(mapped(fetcher(call.inputs[4], positions[4]), to_factor, shape), shape)
    return [Step(SUBTRACT, mean), Step(MULTIPLY, factor), Step(ADD, bias)]


def _composed_steps(call: Call, other: Callable[[int], Other]) -> list[Step]:
    attrs = call.attrs
    match call.op:
        case "Clip":
            low = other(1) if call.input(1) else attrs.get("min", -_HIGHEST)
            return [Step(MAXIMUM, low), Step(MINIMUM, other(2) if call.input(2) else attrs.get("max", _HIGHEST))]
        case "Gelu":
            return [Step(formulas.GELU_BY_TANH if attrs["approximate"] == "tanh" else formulas.GELU)]
        case "HardSigmoid":
            return [Step(MULTIPLY, attrs["alpha"]), Step(ADD, attrs["beta"]), Step(MAXIMUM, 0.0), Step(MINIMUM, 1.0)]
        case "Selu":
            return [Step(formulas.ELU, attrs["alpha"]), Step(MULTIPLY, attrs["gamma"])]
        case _:
            return [Step(DIVIDE, 1.0, flipped=True)]


def carriers(call: Call) -> range:
    """The inputs that may be the value which the op's steps start from."""
    return range(min(2, len(call.inputs)) if call.op in _OF_SEVERAL else 1)


def steps_of(call: Call, carrier: int, other: Callable[[int], Other], positions: Sequence[int]) -> list[Step]:
    """`other` gives any further input as an operand. `positions` says where the kernel finds each input."""
    if call.op in _OF_ONE:
        return [Step(_OF_ONE[call.op])]
    if call.op in _WITH_ALPHA:
        return [Step(_WITH_ALPHA[call.op], call.attrs["alpha"])]
    if call.op == "BatchNormalization":
        return _batch_norm_steps(call, positions)
    if call.op in _COMPOSED:
        return _composed_steps(call, other)
    count = len(call.inputs)
    steps = [Step(_OF_SEVERAL[call.op], other(at), flipped=at < carrier) for at in range(count) if at != carrier]
    return [*steps, Step(DIVIDE, float(count))] if call.op == "Mean" else steps


def _is_all_float32(call: Call) -> bool:
    """Only an exponent may be of another type, if it is one constant."""
    exponent = call.input(1) if call.op == "Pow" else None
    if exponent and exponent.data is not None and exponent.data.size == 1:
        return True
    is_inference = not call.attrs.get("training_mode")
    return is_inference and all(has_type(call, position, {"float32"}) for position in range(len(call.inputs)))


@head("elementwise", *_OF_ONE, *_WITH_ALPHA, *_OF_SEVERAL, *_COMPOSED, when=_is_all_float32)
def bind_elementwise(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    floats = [at for at in carriers(call) if has_type(call, at, {"float32"})]
    carrier = max(floats, key=lambda at: math.prod(shape_of(call.inputs[at])))
    x = expanded(input_of(call, carrier), shape_of(call.inputs[carrier]), shape, FLOAT32)
    steps = steps_of(call, carrier, lambda at: operand_of(call.inputs[at], at), range(len(call.inputs)))
    while operand_count([*steps, *tail]) > MOST_OPERANDS:
        x, steps = mapped(x, steps[:MOST_OPERANDS], shape), steps[MOST_OPERANDS:]
    return mapped(x, [*steps, *tail], shape)
