"""Rules for ops that work element by element."""

from collections.abc import Callable

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.builder import FLOATS
from opscope_engine.formats.lowering.operands import clip_bounds
from opscope_engine.formats.tflite.lowering.builder import MOVABLE, NUMBERS, TfliteBuilder, rule
from opscope_engine.ops.tflite import arithmetic, unary
from opscope_engine.ops.tflite.operands import CLAMPS
from opscope_engine.ops.tflite.options import TYPE_NAMES

_TABLES = (unary.SAME_AS_ONNX, arithmetic.SAME_AS_ONNX, arithmetic.WITH_ACTIVATION, {"RELU": "Relu"})
_COUNTERPARTS = {theirs: ours for table in _TABLES for ours, theirs in table.items()}

_Formula = Callable[..., str]


def _in_any_layout(
    *ops: str, dtypes: tuple[str, ...] = FLOATS, operands: int | None = None
) -> Callable[[_Formula], None]:
    """The formula gets the node's first `operands` inputs, channels-last if that saves transposes."""

    def register(formula: _Formula) -> None:
        @rule(*ops, dtypes=dtypes)
        def lower(b: TfliteBuilder) -> str:
            inputs = b.inputs[:operands]
            if b.prefers_channels_last(*inputs):
                return b.channels_first(formula(b, *map(b.channels_last, inputs)))
            return formula(b, *inputs)

    return register


def _unary(b: TfliteBuilder, x: str) -> str:
    b.expect(alpha=1)
    return b.add(_COUNTERPARTS[b.op], x)


def _binary(b: TfliteBuilder, first: str, second: str) -> str:
    b.expect(axis=None)
    return b.add(_COUNTERPARTS[b.op], first, second)


_in_any_layout("Relu", *set(unary.SAME_AS_ONNX.values()) - {"Not", "Neg"})(_unary)
_in_any_layout("Neg", dtypes=NUMBERS)(_unary)
_in_any_layout("Not", dtypes=("bool",))(_unary)
_in_any_layout("Add", "Sub", "Mul", "Max", "Min", dtypes=NUMBERS)(_binary)
_in_any_layout("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", dtypes=NUMBERS)(_binary)
_in_any_layout("Div", dtypes=(*FLOATS, "int32"))(_binary)
_in_any_layout("And", "Or", dtypes=("bool",))(_binary)
rule.decompose(Reciprocal=decompositions.reciprocal, Softplus=decompositions.softplus, IsNaN=decompositions.is_nan)


@_in_any_layout("Pow")
def _power(b: TfliteBuilder, x: str, exponent: str) -> str:
    if b.dtype(b.input(1)) != np.float32:
        exponent = b.add("CAST", exponent, out_data_type="FLOAT32")
    return b.add("POW", x, exponent)


@_in_any_layout("Where", dtypes=("bool",))
def _where(b: TfliteBuilder, *inputs: str) -> str:
    return b.add("SELECT_V2", *inputs)


@_in_any_layout("PRelu")
def _prelu(b: TfliteBuilder, x: str, slope: str) -> str:
    return b.add("PRELU", x, slope)


@_in_any_layout("LeakyRelu")
def _leaky_relu(b: TfliteBuilder, x: str) -> str:
    return b.add("LEAKY_RELU", x, alpha=b.attrs["alpha"])


@_in_any_layout("Gelu")
def _gelu(b: TfliteBuilder, x: str) -> str:
    return b.add("GELU", x, approximate=b.attrs["approximate"] == "tanh")


@_in_any_layout("HardSigmoid")
def _hard_sigmoid(b: TfliteBuilder, x: str) -> str:
    line = b.add("ADD", b.add("MUL", x, b.scalar(b.attrs["alpha"])), b.scalar(b.attrs["beta"]))
    return b.add("RELU_0_TO_1", line)


@_in_any_layout("Clip", operands=1)
def _clip(b: TfliteBuilder, x: str) -> str:
    low, high = clip_bounds(b, None)
    for name, bounds in CLAMPS.items():
        if bounds == (low, high):
            return b.add(name, x)
    raised = b.add("MAXIMUM", x, b.scalar(-np.inf if low is None else low))
    return raised if high is None else b.add("MINIMUM", raised, b.scalar(high))


@_in_any_layout("Cast", "CastLike", dtypes=(*MOVABLE, "float16", "float64"), operands=1)
def _cast(b: TfliteBuilder, x: str) -> str:
    if (dtype := b.dtype(b.y)).name not in (*MOVABLE, "float16", "float64"):
        raise FormatError(f"TFLite cannot cast to {dtype.name}")
    return b.add("CAST", x, in_data_type=TYPE_NAMES[b.dtype()], out_data_type=TYPE_NAMES[dtype])
