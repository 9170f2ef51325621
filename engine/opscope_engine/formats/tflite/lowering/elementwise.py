"""Rules for ops that work element by element."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.tflite.lowering.site import FLOATS, MOVABLE, NUMBERS, Site, rule
from opscope_engine.ops.tflite import arithmetic, unary
from opscope_engine.ops.tflite.operands import CLAMPS
from opscope_engine.ops.tflite.options import TYPE_NAMES

_TABLES = (unary.SAME_AS_ONNX, arithmetic.SAME_AS_ONNX, arithmetic.WITH_ACTIVATION, {"RELU": "Relu", "ADD": "Sum"})
_COUNTERPARTS = {theirs: ours for table in _TABLES for ours, theirs in table.items()}

_Formula = Callable[..., str]


def _in_any_layout(
    *ops: str, dtypes: tuple[str, ...] = FLOATS, operands: int | None = None
) -> Callable[[_Formula], None]:
    """The formula gets the node's first `operands` inputs, channels-last if that saves transposes."""

    def register(formula: _Formula) -> None:
        @rule(*ops, dtypes=dtypes)
        def lower(site: Site) -> str:
            inputs = site.node.inputs[:operands]
            if site.prefers_channels_last(*inputs):
                return site.channels_first(formula(site, *map(site.channels_last, inputs)))
            return formula(site, *inputs)

    return register


def _unary(site: Site, x: str) -> str:
    site.expect(alpha=1)
    return site.add(_COUNTERPARTS[site.op], x)


def _binary(site: Site, first: str, *others: str) -> str:
    site.expect(axis=None)
    if not others:
        return site.add("MAXIMUM", first, first)
    return reduce(lambda a, b: site.add(_COUNTERPARTS[site.op], a, b), others, first)


_in_any_layout("Relu", *set(unary.SAME_AS_ONNX.values()) - {"Not", "Neg"})(_unary)
_in_any_layout("Neg", dtypes=NUMBERS)(_unary)
_in_any_layout("Not", dtypes=("bool",))(_unary)
_in_any_layout("Add", "Sub", "Mul", "Sum", "Max", "Min", dtypes=NUMBERS)(_binary)
_in_any_layout("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", dtypes=NUMBERS)(_binary)
_in_any_layout("Div", dtypes=(*FLOATS, "int32"))(_binary)
_in_any_layout("And", "Or", dtypes=("bool",))(_binary)


@_in_any_layout("Pow")
def _power(site: Site, x: str, exponent: str) -> str:
    if site.dtype(site.input(1)) != np.float32:
        exponent = site.add("CAST", exponent, out_data_type="FLOAT32")
    return site.add("POW", x, exponent)


@_in_any_layout("Where", dtypes=("bool",))
def _where(site: Site, *inputs: str) -> str:
    return site.add("SELECT_V2", *inputs)


@_in_any_layout("PRelu")
def _prelu(site: Site, x: str, slope: str) -> str:
    return site.add("PRELU", x, slope)


@_in_any_layout("LeakyRelu")
def _leaky_relu(site: Site, x: str) -> str:
    return site.add("LEAKY_RELU", x, alpha=site.attrs["alpha"])


@_in_any_layout("Gelu")
def _gelu(site: Site, x: str) -> str:
    return site.add("GELU", x, approximate=site.attrs["approximate"] == "tanh")


@_in_any_layout("Reciprocal")
def _reciprocal(site: Site, x: str) -> str:
    return site.add("DIV", site.scalar(1), x)


@_in_any_layout("HardSigmoid")
def _hard_sigmoid(site: Site, x: str) -> str:
    line = site.add("ADD", site.add("MUL", x, site.scalar(site.attrs["alpha"])), site.scalar(site.attrs["beta"]))
    return site.add("RELU_0_TO_1", line)


@_in_any_layout("Softplus")
def _softplus(site: Site, x: str) -> str:
    """In the form that does not overflow."""
    small = site.add("EXP", site.add("NEG", site.add("ABS", x)))
    return site.add("ADD", site.add("RELU", x), site.add("LOG", site.add("ADD", small, site.scalar(1))))


@_in_any_layout("Clip", operands=1)
def _clip(site: Site, x: str) -> str:
    low, high = (
        site.fixed(position).item() if site.input(position) else site.attrs.get(name)
        for position, name in ((1, "min"), (2, "max"))
    )
    for name, bounds in CLAMPS.items():
        if bounds == (low, high):
            return site.add(name, x)
    raised = site.add("MAXIMUM", x, site.scalar(-np.inf if low is None else low))
    return raised if high is None else site.add("MINIMUM", raised, site.scalar(high))


@_in_any_layout("Cast", "CastLike", dtypes=(*MOVABLE, "float16", "float64"), operands=1)
def _cast(site: Site, x: str) -> str:
    if (dtype := site.dtype(site.y)).name not in (*MOVABLE, "float16", "float64"):
        raise FormatError(f"TFLite cannot cast to {dtype.name}")
    return site.add("CAST", x, in_data_type=TYPE_NAMES[site.dtype(site.x)], out_data_type=TYPE_NAMES[dtype])


@rule("BatchNormalization")
def _batch_normalization(site: Site) -> str:
    site.expect(training_mode=0, spatial=1)
    scale, bias, mean, variance = (site.fixed(position).astype(np.float64) for position in range(1, 5))
    factor = scale / np.sqrt(variance + site.attrs["epsilon"])
    is_last = site.prefers_channels_last(site.x)
    shape = (-1, *[1] * (0 if is_last else site.rank(site.x) - 2))
    scaled = site.add("MUL", site.channels_last(site.x) if is_last else site.x, site.scalar(factor.reshape(shape)))
    y = site.add("ADD", scaled, site.scalar((bias - mean * factor).reshape(shape)))
    return site.channels_first(y) if is_last else y
