"""Convolutions, pools and matrix products. TFLite's pictures are channels-last."""

from collections.abc import Sequence

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.composites import (
    root_mean_square_pool,
    transposed_matrices,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import (
    NotKnownYet,
    at_least,
    channels_first,
    channels_last,
    described,
    reshaped,
    shape_of,
    sizes_of,
)
from opscope_engine.ops.rules.operands import differ
from opscope_engine.ops.tflite.integer.blocks import product_by_blocks
from opscope_engine.ops.tflite.operands import activated, expect_plain_weights
from opscope_engine.ops.tflite.table import op
from opscope_engine.ops.tflite.windows import is_same, onnx_window, paddings
from opscope_engine.ops.windows import extent, same_pads, transposed_pads, window_count
from opscope_engine.tensors import Dim, shape_text

_UNIT_STEPS = {"stride_d": 1, "stride_h": 1, "stride_w": 1, "depth_multiplier": 1}


def _channels(x: Term, rank: int = 4) -> int:
    channels = shape_of(x, rank)[-1]
    if not isinstance(channels, int):
        raise NotKnownYet
    return channels


def _misfit(x: Term, w: Term, expected: str) -> ShapeError:
    return ShapeError(
        f"input {described(x)} has {shape_of(x)[-1]} channels, but filter {described(w)} expects {expected}. "
        "TFLite's channels come last."
    )


def _convolved(g: Expansion, x: Term, w: Term, bias: Term | None, group: int, axes: str = "hw") -> Term:
    rank = len(axes) + 2
    y = g.add("Conv", channels_first(g, x, rank), w, _flat(g, bias), group=group, **onnx_window(g.attrs, axes))
    return channels_last(g, activated(g, y), rank)


def _flat(g: Expansion, bias: Term | None) -> Term | None:
    """LiteRT looks only at the number of a bias's elements."""
    return bias if bias is None or len(bias.shape or (None,)) == 1 else reshaped(g, bias, -1)


@op("CONV_2D", family="Convolution", inputs="input filter bias?", defaults=_UNIT_STEPS)
def conv_2d(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """Convolves `[N, H, W, C]` with a filter `[out, H, W, C / groups]`."""
    channels, depth = _channels(x), _channels(w)
    if not (channels and depth) or channels % depth or differ(_remainder(shape_of(w, 4)[0], channels // depth), 0):
        raise _misfit(x, w, f"{depth}")
    return _convolved(g, x, channels_first(g, w), bias, channels // depth)


def _remainder(size: Dim, divisor: int) -> Dim:
    return size % divisor if isinstance(size, int) else None


@op("DEPTHWISE_CONV_2D", family="Convolution", inputs="input filter bias?", defaults=_UNIT_STEPS)
def depthwise_conv_2d(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """Convolves each channel on its own, with a filter `[1, H, W, C × multiplier]`, whose shape decides."""
    channels, outputs = _channels(x), _channels(w)
    if not channels or outputs % channels:
        raise _misfit(x, w, f"a divisor of {outputs}")
    return _convolved(g, x, g.add("Transpose", w, perm=(3, 0, 1, 2)), bias, channels)


@op("CONV_3D", family="Convolution", inputs="input filter bias?", defaults=_UNIT_STEPS)
def conv_3d(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """Convolves `[N, D, H, W, C]` with a filter `[D, H, W, C, out]`."""
    if differ(shape_of(x, 5)[-1], depth := shape_of(w, 5)[3]):
        raise _misfit(x, w, f"{depth}")
    return _convolved(g, x, g.add("Transpose", w, perm=(4, 3, 0, 1, 2)), bias, 1, "dhw")


@op(
    "TRANSPOSE_CONV",
    "CONV_3D_TRANSPOSE",
    family="Convolution",
    inputs="output_shape filter input bias?",
    reads="output_shape",
    int32="output_shape",
    defaults=_UNIT_STEPS,
)
def transpose_conv(g: Expansion, shape: Term, w: Term, x: Term, bias: Term | None) -> Term:
    """The transpose of the convolution of an `output_shape`. The filter is `[out, H, W, C]`, or `[D, H, W, out, C]`."""
    axes = "hw" if g.op == "TRANSPOSE_CONV" else "dhw"
    if shape.data is None:
        raise NotKnownYet
    if shape.shape != (len(axes) + 2,):
        raise ShapeError(f"input {described(shape)} must hold {len(axes) + 2} sizes")
    y = activated(g, _transposed(g, x, w, bias, shape.data.tolist()[1:-1], axes))
    return channels_last(g, y, len(axes) + 2)


@op(
    "Convolution2DTransposeBias",
    family="Convolution",
    inputs="input filter bias",
    attributes={
        "padding": Attribute("string", "SAME"),
        "stride_w": Attribute("int", 1),
        "stride_h": Attribute("int", 1),
    },
)
def transpose_conv_with_bias(g: Expansion, x: Term, w: Term, bias: Term) -> Term:
    """MediaPipe's transposed convolution, whose output's size follows from the padding."""
    sizes = []
    for axis, size, kernel in zip("hw", shape_of(x, 4)[1:3], sizes_of(w, 4)[1:3], strict=True):
        stride = g.attrs[f"stride_{axis}"]
        padding = sum(same_pads(size, kernel, stride)) if isinstance(size, int) and stride > 0 else 0
        full = dims.add(dims.multiply(dims.subtract(size, 1), stride), kernel)
        sizes.append(dims.subtract(full, padding if is_same(g.attrs) else 0))
    return channels_last(g, _transposed(g, x, w, bias, sizes, "hw"))


def _transposed(g: Expansion, x: Term, w: Term, bias: Term | None, sizes: Sequence[Dim], axes: str) -> Term:
    """The result is channels-first."""
    rank, same, window = len(axes) + 2, is_same(g.attrs), onnx_window(g.attrs, axes)
    if differ(shape_of(x, rank)[-1], depth := shape_of(w, rank)[-1]):
        raise _misfit(x, w, f"{depth}")
    w = g.add("Transpose", w, perm=(3, 0, 1, 2) if rank == 4 else (4, 3, 0, 1, 2))
    befores, afters = [], []
    for axis, size, given, kernel in zip(axes, sizes, shape_of(x, rank)[1:], sizes_of(w)[2:], strict=False):
        stride, dilation = at_least(g, f"stride_{axis}", 1), window["dilations"][axes.index(axis)]
        if not isinstance(size, int) or not isinstance(given, int):
            raise NotKnownYet
        before, after = paddings(same, size, kernel, stride, dilation)
        if size < 1 or window_count(before + size + after, kernel, stride, dilation) != given:
            raise ShapeError(f"an output of the sizes {shape_text(sizes)} does not convolve to input {described(x)}")
        befores.append(before)
        afters.append(extent(given, kernel, stride, dilation) - before - size)
    window |= {"auto_pad": None, **transposed_pads(befores, afters)}
    return g.add("ConvTranspose", channels_first(g, x, rank), w, _flat(g, bias), **window)


@op(
    "AVERAGE_POOL_2D",
    "MAX_POOL_2D",
    "L2_POOL_2D",
    family="Pooling",
    inputs="input",
    defaults=_UNIT_STEPS | {"filter_height": 2, "filter_width": 2},
)
def pool(g: Expansion, x: Term) -> Term:
    """The mean, the largest or the root of the mean square of each window of `[N, H, W, C]`. Padding does not count."""
    window = onnx_window(g.attrs)
    window["kernel_shape"] = g.attrs["filter_height"], g.attrs["filter_width"]
    x = channels_first(g, x)
    if g.op == "L2_POOL_2D":
        y = root_mean_square_pool(g, x, **window)
    else:
        y = g.add("MaxPool" if g.op == "MAX_POOL_2D" else "AveragePool", x, **window)
    return channels_last(g, activated(g, y))


@op("FULLY_CONNECTED", family="MatMul", inputs="input weights bias? block_scales?")
def fully_connected(g: Expansion, x: Term, w: Term, bias: Term | None, block_scales: Term | None) -> Term:
    """Multiplies by weights `[out, in]`. Unless `keep_num_dims`, the input is first cut into rows of `in`."""
    expect_plain_weights(g)
    depth, bias = _channels(w, 2), _flat(g, bias)
    if depth < 1:
        raise InvalidError(f"weights {described(w)} have no columns")
    if block_scales is not None:
        return activated(g, product_by_blocks(g, x, w, bias, block_scales))
    if g.attrs["keep_num_dims"]:
        y = g.add("MatMul", x, g.add("Transpose", w))
        return activated(g, y if bias is None else g.add("Add", y, bias))
    if x.shape is not None and _remainder(dims.product(x.shape), depth):
        raise ShapeError(f"input {described(x)} does not divide into the rows of {depth} that {described(w)} expects")
    rows = x if x.shape is not None and x.shape[1:] == (depth,) else reshaped(g, x, -1, depth)
    return activated(g, g.add("Gemm", rows, w, bias, transB=1))


@op("BATCH_MATMUL", family="MatMul", inputs="a b")
def batch_matmul(g: Expansion, a: Term, b: Term) -> Term:
    """Matrix products over the last two axes, which `adj_x` and `adj_y` swap. The others are broadcast."""
    a, b = (transposed_matrices(g, x) if g.attrs[flag] else x for x, flag in ((a, "adj_x"), (b, "adj_y")))
    return g.add("MatMul", a, b)
