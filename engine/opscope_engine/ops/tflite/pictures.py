"""Ops that resize a channels-last picture, or trade its pixels for channels or batch items."""

import math

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.composites import AFTER_ALL
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import (
    as_indices,
    cast,
    channels_first,
    channels_last,
    described,
    integers,
    reshaped,
    shape_of,
    sizes_from,
)
from opscope_engine.ops.tflite.movement import checked_pairs, padded
from opscope_engine.ops.tflite.table import op


def _new_size(g: Expansion, size: Term) -> Term:
    sizes = reshaped(g, as_indices(g, size), 2)
    if sizes.data is not None and any(isinstance(length, int) and length < 1 for length in sizes.data.tolist()):
        raise InvalidError(f"the new height and width must be at least 1, not {sizes.data.tolist()}")
    return sizes


@op("RESIZE_BILINEAR", family="Signal", inputs="input size", reads="size", int32="size")
def resize_bilinear(g: Expansion, x: Term, size: Term) -> Term:
    """Resizes `[N, H, W, C]` to a new height and width, between the four nearest pixels."""
    if g.attrs["align_corners"] and g.attrs["half_pixel_centers"]:
        raise InvalidError("align_corners and half_pixel_centers exclude each other")
    mode = "align_corners" if g.attrs["align_corners"] else "half_pixel" if g.attrs["half_pixel_centers"] else None
    y = g.add(
        "Resize",
        *(channels_first(g, x), None, None, _new_size(g, size)),
        axes=(2, 3),
        mode="linear",
        coordinate_transformation_mode=mode or "asymmetric",
    )
    return channels_last(g, y)


@op("RESIZE_NEAREST_NEIGHBOR", family="Signal", inputs="input size", reads="size", int32="size")
def resize_nearest_neighbor(g: Expansion, x: Term, size: Term) -> Term:
    """Resizes `[N, H, W, C]` to a new height and width, from the nearest pixel."""
    shape_of(x, 4)
    sizes = _new_size(g, size)
    # Widening first leaves whole rows for the larger, second copy.
    for axis in (2, 1):
        old, new = g.add("Gather", g.add("Shape", x), axis), g.add("Gather", sizes, axis - 1)
        x = g.add("Gather", x, _nearest(g, old, new), axis=axis)
    return x


def _nearest(g: Expansion, old: Term, new: Term) -> Term:
    """The source of each new row or column. ONNX's Resize would differ where LiteRT's float32 lands beside a tie."""
    corners = g.attrs["align_corners"]
    spans = [cast(g, g.add("Max", g.add("Sub", size, corners), 1), np.float32) for size in (old, new)]
    centres = g.add("Add", cast(g, g.add("Range", 0, new, 1), np.float32), 0.5 * g.attrs["half_pixel_centers"])
    places = cast(g, g.add("Mul", centres, g.add("Div", *spans)), np.float64)
    return g.add("Min", cast(g, g.add("Add", places, 0.5 * corners), np.int64), g.add("Sub", old, 1))


@op("SPACE_TO_DEPTH", "DEPTH_TO_SPACE", family="Movement", inputs="input", defaults={"block_size": 2})
def trade_with_depth(g: Expansion, x: Term) -> Term:
    """Turns squares of `block_size` pixels into channels, or back."""
    core_op = "SpaceToDepth" if g.op == "SPACE_TO_DEPTH" else "DepthToSpace"
    return channels_last(g, g.add(core_op, channels_first(g, x), blocksize=g.attrs["block_size"]))


def _blocks(x: Term, block_shape: Term) -> list[int]:
    blocks = integers(block_shape, len(shape_of(x, 3, 4)) - 2)
    if min(blocks) < 1:
        raise InvalidError(f"the sizes of a block must be at least 1, not {blocks}")
    return blocks


def _divided(g: Expansion, x: Term, axis: int, divisor: int) -> Term:
    if isinstance(size := shape_of(x)[axis], int) and size % divisor:
        raise ShapeError(f"axis {axis} of {described(x)} does not divide by {divisor}")
    return g.add("Div", sizes_from(g, x, axis, axis + 1), divisor)


@op(
    "SPACE_TO_BATCH_ND",
    family="Movement",
    inputs="input block_shape paddings",
    reads="block_shape paddings",
    int32="block_shape paddings",
)
def space_to_batch(g: Expansion, x: Term, block_shape: Term, paddings: Term) -> Term:
    """Pads the picture, and makes a batch item of each position within a block."""
    blocks = _blocks(x, block_shape)
    count = len(blocks)
    x = padded(g, x, [(0, 0), *checked_pairs(paddings, count), (0, 0)])
    batch, channels = sizes_from(g, x, 0, 1), sizes_from(g, x, -1)
    grid = [_divided(g, x, axis + 1, block) for axis, block in enumerate(blocks)]
    split = reshaped(g, x, batch, *(size for pair in zip(grid, blocks, strict=True) for size in pair), channels)
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    return reshaped(g, g.add("Transpose", split, perm=order), g.add("Mul", batch, math.prod(blocks)), *grid, channels)


@op(
    "BATCH_TO_SPACE_ND",
    family="Movement",
    inputs="input block_shape crops",
    reads="block_shape crops",
    int32="block_shape crops",
)
def batch_to_space(g: Expansion, x: Term, block_shape: Term, crops: Term) -> Term:
    """The inverse of SPACE_TO_BATCH_ND."""
    blocks = _blocks(x, block_shape)
    count = len(blocks)
    batch, channels = _divided(g, x, 0, math.prod(blocks)), sizes_from(g, x, -1)
    split = reshaped(g, x, *blocks, batch, sizes_from(g, x, 1))
    order = (count, *(axis for block in range(count) for axis in (count + 1 + block, block)), 2 * count + 1)
    y = reshaped(
        g, g.add("Transpose", split, perm=order), batch, g.add("Mul", sizes_from(g, x, 1, -1), blocks), channels
    )
    starts, cuts = zip(*checked_pairs(crops, count), strict=True)
    return g.add("Slice", y, list(starts), [-cut or AFTER_ALL for cut in cuts], list(range(1, count + 1)))
