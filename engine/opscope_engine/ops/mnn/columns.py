"""A picture's windows as columns, and back. The converter makes a 3-D convolution of these and 2-D ones."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.composites import window_places
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.convolution import pair, stated_pads
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import chosen, described, dtype_of, flat, integers, reshaped, sizes_of


def _windows(g: Expansion, sizes: Sequence[int]) -> tuple[Term, int, int]:
    """As `window_places`, and the padded picture's height and width."""
    chosen(g, "padMode", {"CAFFE": None})
    top, left, bottom, right = pads = stated_pads(g)
    if min(*pads, *sizes) < 0:
        raise ShapeError(f"neither its pads {list(pads)} nor its sizes {list(sizes)} may be negative")
    padded = sizes[0] + top + bottom, sizes[1] + left + right
    return window_places(g, padded, pair(g, "kernel"), pair(g, "stride"), pair(g, "dilate")), *padded


@mnn_op("Im2Col", family="Movement", tables="Convolution2D")
def to_columns(g: Expansion, x: Term) -> Term:
    """`[channels × kernelY × kernelX, batch × windows]`, of an NCHW picture."""
    (batch, channels, *sizes), (top, left, bottom, right) = sizes_of(x, 4), stated_pads(g)
    places, height, width = _windows(g, sizes)
    taps, rows, columns = sizes_of(places, 3)
    padded = reshaped(g, g.add("Pad", x, [0, 0, top, left, 0, 0, bottom, right]), batch, channels, height * width)
    windows = g.add("Transpose", g.add("Gather", padded, places, axis=2), perm=(1, 2, 0, 3, 4))
    return reshaped(g, windows, channels * taps, batch * rows * columns)


@mnn_op("Col2Im", family="Movement", inputs="input size", tables="Convolution2D", reads="size")
def from_columns(g: Expansion, x: Term, size: Term) -> Term:
    """Adds up the windows `[batch, channels × kernelY × kernelX, windows]`, into a picture of `size`."""
    *outer, depth, count = sizes_of(x, 2, 3)
    batch, sizes, (top, left, _, _) = outer[0] if outer else 1, integers(size, 2), stated_pads(g)
    places, height, width = _windows(g, sizes)
    taps, rows, columns = sizes_of(places, 3)
    if depth % taps or count != rows * columns:
        raise ShapeError(f"input {described(x)} must hold {rows * columns} windows, of {taps} places for each channel")
    planes = batch * depth // taps
    zeros = g.add("Expand", np.zeros((), dtype_of(x)), [planes, height * width])
    indices, values = g.add("Expand", flat(g, places), [planes, 1]), reshaped(g, x, planes, taps * count)
    sums = g.add("ScatterElements", zeros, indices, values, axis=1, reduction="add")
    padded = reshaped(g, sums, batch, depth // taps, height, width)
    return g.add("Slice", padded, [top, left], [top + sizes[0], left + sizes[1]], [2, 3])
