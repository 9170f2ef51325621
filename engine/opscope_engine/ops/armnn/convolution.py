"""Convolutions and matrix products."""

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops import operands
from opscope_engine.ops.armnn.coding import check_one_kind, decoded, encoded
from opscope_engine.ops.armnn.layouts import channels_first, in_layout, pads, shape_of, sizes_of, spatial
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.expansion import Expansion, Term

_WEIGHTED = "input weights biases?"


def _operands(g: Expansion, x: Term, w: Term, bias: Term | None) -> tuple[Term, Term, Term | None]:
    check_one_kind(x, w)
    if g.attrs.get("biasEnabled", bias is not None) != (bias is not None):
        state = "are missing" if bias is None else "are connected"
        raise InvalidError(f"biasEnabled is {g.attrs['biasEnabled']}, but its biases {state}")
    return decoded(g, x), decoded(g, w), None if bias is None else g.add("Reshape", decoded(g, bias), [-1])


def _convolved(g: Expansion, x: Term, w: Term, bias: Term | None, group: int = 1, rank: int = 4) -> Term:
    strides, dilations = spatial(g, "stride", rank), spatial(g, "dilation", rank)
    y = g.add("Conv", x, w, bias, strides=strides, dilations=dilations, pads=pads(g, rank), group=group)
    return in_layout(g, y, rank)


@layer("Convolution2d", family="Convolution", inputs=_WEIGHTED, strideX=1, strideY=1, biasEnabled=None)
def convolution_2d(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """A convolution. The weights are [O, I, H, W] for NCHW, and [O, H, W, I] for NHWC."""
    real, w, bias = _operands(g, x, w, bias)
    return encoded(g, _convolved(g, channels_first(g, real), channels_first(g, w), bias), x)


@layer("DepthwiseConvolution2d", family="Convolution", inputs=_WEIGHTED, strideX=1, strideY=1, biasEnabled=None)
def depthwise_convolution_2d(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """A convolution of each of I channels on its own, to M channels. The weights are [1, H, W, I × M]."""
    operands.shape_of(w, 4)
    if shape_of(w)[0] not in (1, None):
        raise ShapeError(f"weights {w.name!r} must be [1, H, W, I × M], but begin with {shape_of(w)[0]}")
    real, w, bias = _operands(g, x, w, bias)
    real = channels_first(g, real)
    channels = shape_of(real)[1]
    if not isinstance(channels, int):
        raise ShapeError(f"input {x.name!r} must have a fixed number of channels")
    return encoded(g, _convolved(g, real, g.add("Transpose", w, perm=(3, 0, 1, 2)), bias, channels), x)


@layer("Convolution3d", family="Convolution", inputs=_WEIGHTED, strideX=1, strideY=1, strideZ=1, biasEnabled=None)
def convolution_3d(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """A convolution of volumes. The weights are [D, H, W, I, O]."""
    operands.shape_of(w, 5)
    real, w, bias = _operands(g, x, w, bias)
    w = g.add("Transpose", w, perm=(4, 3, 0, 1, 2))
    return encoded(g, _convolved(g, channels_first(g, real, 5), w, bias, rank=5), x)


@layer("TransposeConvolution2d", family="Convolution", inputs=_WEIGHTED, strideX=1, strideY=1, biasEnabled=None)
def transpose_convolution_2d(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """A transposed convolution. The weights are [O, I, H, W] for NCHW, and [O, H, W, I] for NHWC."""
    real, w, bias = _operands(g, x, w, bias)
    w = g.add("Transpose", channels_first(g, w), perm=(1, 0, 2, 3))
    y = g.add("ConvTranspose", channels_first(g, real), w, bias, strides=spatial(g, "stride"), pads=pads(g))
    return encoded(g, in_layout(g, y), x)


@layer("FullyConnected", family="MatMul", inputs=_WEIGHTED, biasEnabled=None)
def fully_connected(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """Each batch item, flattened, times weights [in, out], or [out, in] with transposeWeightsMatrix."""
    real, w, bias = _operands(g, x, w, bias)
    return encoded(g, g.add("Gemm", g.add("Flatten", real), w, bias, transB=g.attrs["transposeWeightsMatrix"]), x)


@layer("BatchMatMul", family="MatMul", inputs="x y")
def batch_mat_mul(g: Expansion, x: Term, y: Term) -> Term:
    """Matrix products over the last two axes, or over those before the last if both layouts have the channels last."""
    check_one_kind(x, y)
    if g.attrs["adjointX"] or g.attrs["adjointY"]:
        raise UnsupportedError("opscope does not compute the adjugate that adjointX and adjointY ask for")
    channels_last = g.attrs["dataLayoutX"].endswith("C")
    if channels_last != g.attrs["dataLayoutY"].endswith("C"):
        raise UnsupportedError("dataLayoutX and dataLayoutY must both have the channels first, or both last")
    product = g.add("MatMul", _matrices(g, x, "X", channels_last), _matrices(g, y, "Y", channels_last))
    if channels_last:
        rank = len(shape_of(product))
        product = g.add("Transpose", product, perm=(*range(rank - 3), rank - 2, rank - 1, rank - 3))
    return encoded(g, product, x)


def _matrices(g: Expansion, x: Term, side: str, channels_last: bool) -> Term:
    order = list(range(len(shape_of(x))))
    if len(order) < 2 + channels_last:
        raise ShapeError(f"input {x.name!r} {list(sizes_of(x))} has too few dimensions to hold matrices")
    if channels_last:
        order.insert(-2, order.pop())
    if g.attrs["transpose" + side]:
        order[-2:] = order[-1], order[-2]
    return g.add("Transpose", decoded(g, x), perm=order)
