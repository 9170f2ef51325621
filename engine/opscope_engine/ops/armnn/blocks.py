"""Layers that change a picture's size: by moving blocks of pixels, or by resampling."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.memory import check_fits
from opscope_engine.ops.armnn.coding import FLOAT32, decoded, encoded, is_quantised, recoded
from opscope_engine.ops.armnn.layouts import channels_first, in_layout, listed, shape_of, sizes_of
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.rules.operands import axis_of
from opscope_engine.tensors import Array


@layer("SpaceToDepth", "DepthToSpace", family="Movement", blockSize=1)
def space_and_depth(g: Expansion, x: Term) -> Term:
    """Moves square blocks of pixels into the channels, or back."""
    y = channels_first(g, recoded(g, x) if g.op == "SpaceToDepth" else x)
    return in_layout(g, g.add(g.op, y, blocksize=g.attrs["blockSize"]))


def _blocks(g: Expansion, margins: str) -> tuple[int, ...]:
    """The block's height and width, then the margins: top, bottom, left, right."""
    block, amounts = listed(g, "blockShape", 2), listed(g, margins, 4)
    if min(block) < 1 or min(amounts) < 0:
        raise InvalidError(f"blockShape {list(block)} must be positive, and {margins} {list(amounts)} not negative")
    return (*block, *amounts)


@layer("SpaceToBatchNd", family="Movement", blockShape=(1, 1), padList=(0, 0, 0, 0))
def space_to_batch(g: Expansion, x: Term) -> Term:
    """Pads with real zeros, and makes a batch item of each position within a block."""
    high, wide, top, bottom, left, right = _blocks(g, "padList")
    pairs = g.stated[0].quantization or x.quantization
    zero = pairs.zero_point[0] if pairs and is_quantised(x.dtype) else 0
    y = g.add("Pad", channels_first(g, recoded(g, x)), [0, 0, top, left, 0, 0, bottom, right], zero)
    batch, channels, rows, columns = sizes_of(y)
    if rows % high or columns % wide:
        raise ShapeError(f"blocks of {high} × {wide} do not tile the padded {rows} × {columns} pixels")
    y = g.add("Reshape", y, [batch, channels, rows // high, high, columns // wide, wide])
    y = g.add("Transpose", y, perm=(3, 5, 0, 1, 2, 4))
    return in_layout(g, g.add("Reshape", y, [-1, channels, rows // high, columns // wide]))


@layer("BatchToSpaceNd", family="Movement", blockShape=(1, 1), crops=(0, 0, 0, 0))
def batch_to_space(g: Expansion, x: Term) -> Term:
    """Interleaves batch items into blocks of pixels, and crops the result."""
    high, wide, top, bottom, left, right = _blocks(g, "crops")
    y = channels_first(g, recoded(g, x))
    batch, channels, rows, columns = sizes_of(y)
    if batch % (high * wide) or top + bottom >= rows * high or left + right >= columns * wide:
        raise ShapeError(f"input {x.name!r} does not fill blocks of {high} × {wide}, or the crops leave nothing")
    y = g.add("Transpose", g.add("Reshape", y, [high, wide, -1, channels, rows, columns]), perm=(2, 3, 4, 0, 5, 1))
    y = g.add("Reshape", y, [-1, channels, rows * high, columns * wide])
    return in_layout(g, g.add("Slice", y, [top, left], [rows * high - bottom, columns * wide - right], [2, 3]))


@layer("ChannelShuffle", family="Movement", numGroups=1)
def channel_shuffle(g: Expansion, x: Term) -> Term:
    """Splits an axis into groups, and takes one value of each group in turn."""
    sizes, groups = sizes_of(x), g.attrs["numGroups"]
    axis = axis_of(g.attrs["axis"], len(sizes))
    if groups < 1 or sizes[axis] % groups:
        raise ShapeError(f"{sizes[axis]} channels do not split into {groups} groups")
    y = g.add("Reshape", recoded(g, x), [*sizes[:axis], groups, sizes[axis] // groups, -1])
    return g.add("Reshape", g.add("Transpose", y, perm=(*range(axis), axis + 1, axis, axis + 2)), sizes)


@layer("Resize", "ResizeBilinear", family="Signal", targetHeight=1, targetWidth=1)
def resize(g: Expansion, x: Term) -> Term:
    """Resamples to the target size, at positions that are worked out in float32."""
    if g.attrs["alignCorners"] and g.attrs["halfPixelCenters"]:
        raise InvalidError("alignCorners and halfPixelCenters exclude each other")
    y, nearest = channels_first(g, decoded(g, x)), g.attrs.get("method") == "NearestNeighbor"
    for axis, target in ((3, g.attrs["targetWidth"]), (2, g.attrs["targetHeight"])):
        size = shape_of(y)[axis]
        if not isinstance(size, int) or min(size, target) < 1:
            raise ShapeError(f"it needs fixed, positive sizes, but would resize {size} to {target}")
        check_fits("positions", (target, 16), FLOAT32)
        positions = _positions(g, size, target, nearest)
        below = np.floor(positions)
        first = g.add("Gather", y, below.astype(np.int64).clip(0, size - 1), axis=axis)
        if nearest:
            y = first
            continue
        second = g.add("Gather", y, (below.astype(np.int64) + 1).clip(0, size - 1), axis=axis)
        share = (positions - below).reshape(-1, *[1] * (3 - axis))
        y = g.add("Add", g.add("Mul", second, share), g.add("Mul", first, 1 - share))
    return encoded(g, in_layout(g, y), x)


def _positions(g: Expansion, size: int, target: int, nearest: bool) -> Array:
    """Where each output pixel lies in the input. For the nearest pixel, rounding down then finds it."""
    corners, half = int(g.attrs["alignCorners"] and target > 1), np.float32(0.5)
    scale, pixels = np.float32(size - corners) / np.float32(target - corners), np.arange(target, dtype=FLOAT32)
    if g.attrs["halfPixelCenters"]:
        return (pixels + half) * scale - (0 if nearest else half)
    return (pixels * scale).astype(np.float64) + 0.5 if nearest and corners else pixels * scale
