"""Convolutions, with what `opt` fuses into them, and pooling."""

from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.memory import check_fits
from opscope_engine.ops import dims
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.composites import swish
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import chosen, flat, shape_of, with_trailing_axes
from opscope_engine.ops.paddle.activations import activated, hard_swished, with_learnt_slopes
from opscope_engine.ops.paddle.quantization import (
    as_real,
    as_stored,
    int8_attributes,
    product_scales,
    rescaled,
)
from opscope_engine.ops.paddle.table import INTS, op
from opscope_engine.ops.paddle.terms import require_channels_first
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.ops.windows import extent, same_pads, window_count
from opscope_engine.ops.windows import window as windows_over

_MOST_BINS = 1 << 16

_WINDOW = {"strides": (1, 1), "paddings": (0, 0), "padding_algorithm": "EXPLICIT", "data_format": "NCHW"}
_CONVOLUTION = {
    **_WINDOW,
    "dilations": (1, 1),
    "groups": 1,
    "with_act": False,
    "act_type": "",
    "fuse_brelu_threshold": 6.0,
    "leaky_relu_alpha": 0.02,
    "swish_scale": 1.0,
    "hard_swish_threshold": 6.0,
    "hard_swish_scale": 6.0,
    "hard_swish_offset": 3.0,
    "slope": 0.2,
    "offset": 0.5,
    "prelu_mode": "channel",
    **int8_attributes("Input", "Filter", "Output"),
}


def _padding(g: Expansion) -> dict[str, Any]:
    """As ONNX's attributes. Paddle lists one padding for each axis, or both ends of each axis in turn."""
    require_channels_first(g, "data_format")
    automatic = chosen(g, "padding_algorithm", {"EXPLICIT": None, "": None, "SAME": "SAME_UPPER", "VALID": "VALID"})
    paddings = g.attrs["paddings"]
    if automatic:
        return {"auto_pad": automatic}
    if len(paddings) not in (2, 4):
        raise InvalidError(f"paddings must have 2 or 4 values, not {len(paddings)}")
    return {"pads": paddings * 2 if len(paddings) == 2 else paddings[::2] + paddings[1::2]}


def _window(g: Expansion) -> dict[str, Any]:
    # With SAME, the runtime resets the dilations.
    dilations = None if g.attrs["padding_algorithm"] == "SAME" else g.attrs["dilations"]
    return {"strides": g.attrs["strides"], "dilations": dilations, "group": g.attrs["groups"], **_padding(g)}


def _activated(g: Expansion, y: Term, slopes: Term | None) -> Term:
    attrs = g.attrs
    kind = attrs["act_type"] if attrs["with_act"] else ""
    if kind == "hard_swish":
        return hard_swished(g, y, *(attrs[f"hard_swish_{name}"] for name in ("threshold", "scale", "offset")))
    if kind == "hard_sigmoid":
        return g.add("HardSigmoid", y, alpha=attrs["slope"], beta=attrs["offset"])
    if kind == "swish":
        return swish(g, y, attrs["swish_scale"])
    if kind == "prelu":
        return with_learnt_slopes(g, y, slopes, "prelu_mode")
    return activated(g, y, kind, attrs["fuse_brelu_threshold" if kind == "relu6" else "leaky_relu_alpha"])


@op(
    "conv2d depthwise_conv2d",
    "Convolution",
    "Input Filter Bias? Prelu_alpha? SecondInput?",
    "Output",
    {**_CONVOLUTION, "fuse_elementwise_op_type": Attribute("string")},
)
def conv2d(g: Expansion, x: Term, w: Term, bias: Term | None, slopes: Term | None, second: Term | None) -> Term:
    """A convolution of NCHW data with filters [out, in / groups, height, width], a bias and an activation."""
    bias = bias and flat(g, bias)
    if x.dtype == np.int8:
        y = rescaled(g, g.add("ConvInteger", x, w, **_window(g)), product_scales(g, "Input", "Filter"), 1)
        y = g.add("Add", y, with_trailing_axes(g, bias, 2)) if bias else y
    else:
        y = g.add("Conv", x, as_real(g, w, "Filter"), bias, **_window(g))
    y = _activated(g, y, slopes)
    if second is not None:
        sums = {"elementwise_add": "", "fusion_elementwise_add_activation": "relu"}
        y = activated(g, g.add("Add", y, second), chosen(g, "fuse_elementwise_op_type", sums), 0)
    return as_stored(g, y, "Output")


@op(
    "conv2d_transpose depthwise_conv2d_transpose",
    "Convolution",
    "Input Filter Bias?",
    "Output",
    {**_CONVOLUTION, "output_padding": INTS, "output_size": INTS},
)
def conv2d_transpose(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """A transposed convolution of NCHW data with filters [in, out / groups, height, width]."""
    window, extra = _window(g), g.attrs["output_padding"] or None
    sizes, kernel = numbers(shape_of(x, 4)[2:]), numbers(shape_of(w, 4)[2:])
    is_same, wanted = window.get("auto_pad") == "SAME_UPPER", g.attrs["output_size"]
    if is_same or wanted:
        if sizes is None or kernel is None:
            channels = dims.multiply(shape_of(w, 4)[1], window["group"])
            return Term((shape_of(x, 4)[0], channels, *((None, None) if is_same else wanted)), x.dtype)
        axes = list(zip(sizes, kernel, window["strides"], window["dilations"] or (1, 1), strict=True))
        if is_same:
            # The padding is that of a forward convolution of the input, which is not ONNX's rule.
            window |= {"auto_pad": None, "pads": [same_pads(*axis)[side] for side in (0, 1) for axis in axes]}
        if wanted:
            pads = window.get("pads", (0,) * 4)
            extra = [wanted[at] - extent(*axes[at]) + pads[at] + pads[at + 2] for at in (0, 1)]
    if w.dtype == np.int8 and window["group"] != 1:
        raise UnsupportedError("opscope has no int8 form of it with groups")
    x, w = as_real(g, x, "Input"), as_real(g, w, "Filter", 1)
    y = g.add("ConvTranspose", x, w, bias and flat(g, bias), output_padding=extra, **window)
    return as_stored(g, _activated(g, y, None), "Output")


_POOLING = {
    **_WINDOW,
    "pooling_type": "max",
    "ksize": (1, 1),
    "global_pooling": False,
    "adaptive": False,
    "exclusive": True,
    "ceil_mode": False,
}


@op("pool2d", "Pooling", attributes=_POOLING)
def pool2d(g: Expansion, x: Term) -> Term:
    """The maximum or mean of each window. With `adaptive`, ksize is the size of the output."""
    attrs, padding = g.attrs, _padding(g)
    pool = chosen(g, "pooling_type", {"max": "MaxPool", "avg": "AveragePool"})
    if attrs["global_pooling"] or (attrs["adaptive"] and attrs["ksize"] == (1, 1)):
        return g.add(f"Global{pool}", x)
    if attrs["adaptive"]:
        return _adaptive(g, x, pool)
    counting = {"count_include_pad": 1 - attrs["exclusive"]} if pool == "AveragePool" else {}
    rounds_up = attrs["ceil_mode"] and attrs["padding_algorithm"] != "SAME"
    if rounds_up:
        padding = {"pads": padding.get("pads", (0,) * 4)}
    y = g.add(
        pool, x, kernel_shape=attrs["ksize"], strides=attrs["strides"], ceil_mode=rounds_up, **padding, **counting
    )
    for axis, size in enumerate(shape_of(x, 4)[2:] if rounds_up else ()):
        pads, stride = padding["pads"][axis::2], attrs["strides"][axis]
        if not isinstance(size, int):
            continue
        if shape_of(y)[2 + axis] != window_count(size + sum(pads), attrs["ksize"][axis], stride, ceil=True):
            raise UnsupportedError("ceil_mode puts its last window outside the input, where kernels disagree")
    return _recounted(g, x, y, padding) if counting.get("count_include_pad") else y


def _recounted(g: Expansion, x: Term, means: Term, padding: dict[str, Any]) -> Term:
    """In counting a window's places, the runtime takes the padding after an axis to be that before it."""
    sizes, kernel, strides = numbers(shape_of(x)[2:]), g.attrs["ksize"], g.attrs["strides"]
    if sizes is None or (lengths := numbers(shape_of(means)[2:])) is None:
        return means
    found = windows_over(
        {"auto_pad": "NOTSET", "strides": strides, "ceil_mode": g.attrs["ceil_mode"], **padding}, sizes, kernel
    )
    if found.begin == found.end:
        return means
    check_fits("counts", lengths, np.dtype(np.float64))
    factors = []
    for size, length, span, stride, before, after in zip(
        sizes, lengths, kernel, strides, found.begin, found.end, strict=True
    ):
        room = size + before - np.arange(length) * stride
        factors.append(np.minimum(room + after, span) / np.clip(room + before, 1, span))
    return g.add("Mul", means, np.outer(*factors).astype(np.float32))


def _adaptive(g: Expansion, x: Term, pool: str) -> Term:
    shape, counts = shape_of(x, 4), g.attrs["ksize"]
    if len(counts) != 2 or not all(0 < count <= _MOST_BINS for count in counts):
        raise InvalidError(f"ksize must be two sizes from 1 to {_MOST_BINS:,}, not {list(counts)}")
    height, width = shape[2:]
    if not (isinstance(height, int) and isinstance(width, int)):
        return Term((*shape[:2], *counts), x.dtype)
    if height % counts[0] == width % counts[1] == 0:
        window = (height // counts[0], width // counts[1])
        return g.add(pool, x, kernel_shape=window, strides=window)
    for axis, size, count in ((3, width, counts[1]), (2, height, counts[0])):
        # Bins differ in length. A short one repeats its last element, which a mean then leaves out.
        bins = np.arange(count)[:, None]
        starts, ends = bins * size // count, -(-(bins + 1) * size // count)
        places = g.add("Add", starts, g.add("Range", np.int64(0), int((ends - starts).max()), 1))
        members = g.add("Gather", x, g.add("Min", places, ends - 1), axis=axis)
        if pool == "MaxPool":
            x = g.add("ReduceMax", members, [axis + 1], keepdims=0)
        else:
            is_own = with_trailing_axes(g, g.add("Less", places, ends), 3 - axis)
            sums = g.add("ReduceSum", g.add("Where", is_own, members, 0), [axis + 1], keepdims=0)
            x = g.add("Div", sums, (ends - starts).astype(np.float32).reshape(-1, *[1] * (3 - axis)))
    return x
