"""Pooling and reductions."""

import numpy as np

from opscope_engine.errors import ShapeError, UnsupportedError
from opscope_engine.ops.armnn.coding import INT32, decoded, encoded
from opscope_engine.ops.armnn.layouts import channels_first, in_layout, pads, shape_of, spatial
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.composites import (
    root_mean_square_pool,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, never_scalar


@layer(
    "Pooling2d", "Pooling3d", family="Pooling", strideX=1, strideY=1, strideZ=1, poolWidth=1, poolHeight=1, poolDepth=1
)
def pooling(g: Expansion, x: Term) -> Term:
    """The maximum, mean or root mean square of each window. IgnoreValue counts the padding, and Exclude does not."""
    rank = 4 if g.op == "Pooling2d" else 5
    real = channels_first(g, decoded(g, x), rank)
    kernel = [g.attrs["pool" + side] for side in ("Depth", "Height", "Width")[5 - rank :]]
    strides, padding = spatial(g, "stride", rank), pads(g, rank)
    if any(pad >= size > 0 for pad, size in zip(padding, kernel * 2, strict=True)):
        raise UnsupportedError(f"the padding {padding} must be smaller than the window {kernel}")
    if not any(strides):
        strides = [2**30] * len(strides)  # Arm NN's "global" pooling: just the first window.
    window = {
        "kernel_shape": kernel,
        "strides": strides,
        "pads": padding,
        "ceil_mode": g.attrs["outputShapeRounding"] == "Ceiling",
    }
    counts_padding = g.attrs["paddingMethod"] == "IgnoreValue"
    if g.attrs["poolType"] == "Max":
        y = g.add("MaxPool", real, **window)
    elif g.attrs["poolType"] == "Average":
        y = g.add("AveragePool", real, count_include_pad=counts_padding, **window)
    else:
        y = root_mean_square_pool(g, real, count_include_pad=counts_padding, **window)
    return encoded(g, in_layout(g, y, rank), x)


@layer("Mean", "Reduce", family="Reduction")
def reduce(g: Expansion, x: Term) -> Term:
    """The mean, or the reduceOperation, over some axes. An empty list stands for all of them."""
    axes = np.array(g.attrs["axis"] or range(len(shape_of(x))), np.int64)
    y = g.add("Reduce" + g.attrs.get("reduceOperation", "Mean"), decoded(g, x), axes, keepdims=g.attrs["keepDims"])
    return encoded(g, never_scalar(g, y), x)


@layer("ArgMinMax", family="Reduction")
def arg_min_max(g: Expansion, x: Term) -> Term:
    """The index of the first least or greatest value along an axis: int32, unless the output is stated as int64."""
    if x.shape == ():
        raise ShapeError(f"input {x.name!r} has no axis")
    y = g.add("Arg" + g.attrs["argMinMaxFunction"], decoded(g, x), axis=g.attrs["axis"], keepdims=0)
    return never_scalar(g, y if g.stated[0].dtype == np.int64 else cast(g, y, INT32))
