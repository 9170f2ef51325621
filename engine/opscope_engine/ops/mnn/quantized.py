"""The fully int8 form, in which activations are int8 tensors. Sums are exact, and are rescaled in float32."""

from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.convolution import convolved
from opscope_engine.ops.mnn.operands import per_channel, rounded
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import chosen


def _real(g: Expansion, x: Term) -> Term:
    if x.dtype != np.int8:
        raise ShapeError(f"input {x.name!r} must be int8, not {x.dtype}")
    return g.add("Cast", x, to=np.float32)


def _to_int8(g: Expansion, steps: Term, lowest: float, highest: float) -> Term:
    return g.add("Cast", rounded(g, g.add("Clip", steps, float(lowest), float(highest))), to=np.int8)


def _zero_point(g: Expansion, x: Term) -> Any:
    zeros = g.attrs.get("floatzeros")
    return per_channel(g, g.constant(zeros), x) if zeros else float(g.attrs["zeroPoint"])


def _scales(g: Expansion, scales: Term, x: Term) -> Term:
    """Old files round the number of scales up to a multiple of four."""
    channels = x.shape[1] if x.shape and len(x.shape) > 1 else 1
    return per_channel(g, g.add("Slice", scales, [0], [channels]) if isinstance(channels, int) else scales, x)


@mnn_op("FloatToInt8", family="Quantization", inputs="input tensorScale", tables="QuantizedFloatParam", image=True)
def float_to_int8(g: Expansion, x: Term, scales: Term) -> Term:
    """`round(x × tensorScale + zeroPoint)`, clipped to `clampMin` and `clampMax`."""
    steps = g.add("Add", g.add("Mul", x, _scales(g, scales, x)), _zero_point(g, x))
    return _to_int8(g, steps, g.attrs["clampMin"], g.attrs["clampMax"])


@mnn_op("Int8ToFloat", family="Quantization", inputs="input tensorScale", tables="QuantizedFloatParam", image=True)
def int8_to_float(g: Expansion, x: Term, scales: Term) -> Term:
    """`(x − zeroPoint) × tensorScale`."""
    return g.add("Mul", g.add("Sub", _real(g, x), _zero_point(g, x)), _scales(g, scales, x))


@mnn_op(
    "ConvInt8",
    "DepthwiseConvInt8",
    family="Convolution",
    inputs="input weight bias scale?",
    tables="Convolution2D",
    image=True,
    windowed=True,
)
def conv_int8(g: Expansion, x: Term, w: Term, bias: Term, scale: Term | None) -> Term:
    """A convolution of int8 tensors: `round((sum + bias) × scale)` with int8 weights.

    With real weights it has no `scale`, and the steps of input and output are `scaleIn` and `scaleOut`.
    """
    chosen(g, "outputDataType", {"DT_INT8": None})
    zero_in, zero_out = g.attrs["zeroPoint"], g.attrs["outputZeroPoint"]
    if scale is not None:
        steps = _rescaled_sums(g, x, w, bias, scale)
    elif g.attrs["scaleIn"] and g.attrs["scaleOut"]:
        real = g.add("Mul", g.add("Sub", _real(g, x), float(zero_in)), g.attrs["scaleIn"])
        y = convolved(g, "Conv", real, w, bias)
        steps = g.add("Add", g.add("Div", y, g.attrs["scaleOut"]), float(zero_out))
    else:
        raise InvalidError("it needs either the input scale, or the attributes scaleIn and scaleOut")
    lowest = zero_out if g.attrs["relu"] or g.attrs["relu6"] else g.attrs["clampMin"]
    return _to_int8(g, steps, lowest, g.attrs["clampMax"])


def _rescaled_sums(g: Expansion, x: Term, w: Term, bias: Term, scale: Term) -> Term:
    """The bias already holds both zero points, so the input's decides only what the padding is."""
    if x.dtype != np.int8 or w.dtype != np.int8 or bias.dtype != np.int32:
        raise ShapeError(f"input, weight and bias must be int8, int8 and int32, not {x.dtype}, {w.dtype}, {bias.dtype}")
    if not -128 <= (zero := g.attrs["zeroPoint"]) <= 127:
        raise InvalidError(f"zeroPoint {zero} is no int8")
    sums = convolved(g, "ConvInteger", x, w, np.int8(zero))
    if zero:
        totals = g.add("ReduceSum", g.add("Cast", w, to=np.int32), [1, 2, 3], keepdims=0)
        bias = g.add("Add", bias, g.add("Mul", totals, zero))
    biased = g.add("Cast", g.add("Add", sums, per_channel(g, bias, sums)), to=np.float32)
    return g.add("Mul", biased, per_channel(g, scale, sums))
