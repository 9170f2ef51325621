"""Functions of one tensor, element by element, and changes of its type."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.composites import rsqrt, square
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, dtype_of
from opscope_engine.ops.tflite.operands import CLAMPS, clamped
from opscope_engine.ops.tflite.options import dtype_named
from opscope_engine.ops.tflite.signal import complex_of, part_of
from opscope_engine.ops.tflite.table import op

_NAMESAKES = ("Abs", "Ceil", "Cos", "Elu", "Exp", "Floor", "Log", "Neg", "Round", "Sign", "Sin", "Sqrt", "Tanh")
SAME_AS_ONNX = {
    **{name.upper(): name for name in _NAMESAKES},
    "HARD_SWISH": "HardSwish",
    "LOGICAL_NOT": "Not",
    "LOGISTIC": "Sigmoid",
}


def _as_in_onnx(g: Expansion, x: Term) -> Term:
    return g.add(SAME_AS_ONNX[g.op], x)


for _name, _counterpart in SAME_AS_ONNX.items():
    op(_name, family="UnaryOp", inputs="input", help=f"As ONNX's {_counterpart}, element by element.")(_as_in_onnx)


@op(*CLAMPS, family="UnaryOp", inputs="input")
def relu(g: Expansion, x: Term) -> Term:
    """Clamps each element: RELU from 0 up, RELU6 from 0 to 6, and the others as they are named."""
    return clamped(g, x, g.op)


@op("LEAKY_RELU", family="UnaryOp", inputs="input", defaults={"alpha": float(np.float32(0.2))})
def leaky_relu(g: Expansion, x: Term) -> Term:
    """Multiplies the negative elements by `alpha`."""
    return g.add("LeakyRelu", x, alpha=g.attrs["alpha"])


@op("GELU", family="UnaryOp", inputs="input")
def gelu(g: Expansion, x: Term) -> Term:
    """`x` times the normal distribution's share below `x`; by way of tanh if `approximate`."""
    return g.add("Gelu", x, approximate="tanh" if g.attrs["approximate"] else "none")


op("RSQRT", family="UnaryOp", inputs="input")(rsqrt)
op("SQUARE", family="UnaryOp", inputs="input")(square)


@op("CAST", family="UnaryOp", inputs="input", defaults={"in_data_type": None, "out_data_type": None})
def cast_to(g: Expansion, x: Term) -> Term:
    """Converts to `out_data_type`. Most files leave that out, and give the output tensor its type instead."""
    named, dtype = g.attrs.get("out_data_type"), g.stated[0].dtype
    # Options that are present but empty name FLOAT32 twice.
    if named and (dtype is None or named != g.attrs.get("in_data_type")):
        dtype = dtype_named(named)
    if dtype is None:
        raise InvalidError("give it an out_data_type, such as 'FLOAT32'")
    if dtype_of(x) == dtype:
        return g.add("Identity", x)
    if dtype.kind == "c":
        return complex_of(g, g.add("Pad", g.add("Unsqueeze", cast(g, x, np.float32), [-1]), [0, 1], None, [-1]))
    return cast(g, part_of(g, x, 0) if dtype_of(x).kind == "c" else x, dtype)


@op("DEQUANTIZE", family="Quantization", inputs="input")
def dequantize(g: Expansion, x: Term) -> Term:
    """The float32 values of a quantised or float16 tensor."""
    if dtype_of(x).name not in ("float16", "bfloat16"):
        raise InvalidError(f"input {x.name!r} is {dtype_of(x).name}, but must be float16, or quantised integers")
    return cast(g, x, np.float32)


@op("QUANTIZE", family="Quantization", inputs="input")
def quantize(g: Expansion, x: Term) -> Term:
    """Rounds to the integers of the output tensor, by its scale and zero point."""
    raise InvalidError("its output needs an integer dtype and a quantisation; state them with net.set_tensor")


@op("DENSIFY", family="Shape", inputs="input")
def densify(g: Expansion, x: Term) -> Term:
    """Unpacks weights that the file stores sparse. The net already holds them dense."""
    return g.add("Identity", x)
