"""Resizing. Where each output pixel looks is worked out in float32, as MNN does, so that nearest picks agree."""

from functools import reduce
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.memory import check_fits
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import rounded
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import cast, chosen, rank_of, shape_of
from opscope_engine.tensors import Array

_NEAREST, _LINEAR, _CUBIC, _NEAREST_ROUNDED = 1, 2, 3, 4
_METHODS = {method: method for method in (_NEAREST, _LINEAR, _CUBIC, _NEAREST_ROUNDED)}
ROUNDING = np.float32(0.499)
_HALF, _ONE = np.float32(0.5), np.float32(1)
_CUBIC_A = np.float32(-0.75)


def positions_of(mode: str, size: int, length: int, factor: Any) -> Array:
    """`factor` is a scale that was given as a tensor, and then takes the place of `length / size`."""
    check_fits("positions", (length, 8), np.dtype(np.int64))
    step = np.float32(size) / np.float32(length) if factor is None else _ONE / np.float32(factor)
    if mode == "AlignCorners":
        step = np.float32(size - 1) / np.float32(length - 1) if length > 1 else np.float32(0)
    offset = np.float32(0)
    if mode == "HalfPixels" or (mode == "PytorchHalfPixels" and length > 1):
        offset = _HALF * step - _HALF
    elif mode == "TensorflowHalfPixels":
        offset = _HALF * step
    return np.arange(length, dtype=np.float32) * step + offset


def _cubic_weight(distance: Array) -> Array:
    near = ((_CUBIC_A + 2) * distance - (_CUBIC_A + 3)) * distance**2 + 1
    far = ((distance - 5) * distance + 8) * distance * _CUBIC_A - 4 * _CUBIC_A
    return np.where(distance <= 1, near, far)


def _resized(g: Expansion, x: Term, axis: int, positions: Array, method: int) -> Term:
    def taps(indices: Array) -> Term:
        return g.add("Gather", x, np.clip(indices, 0, shape_of(x)[axis] - 1).astype(np.int64), axis=axis)  # type: ignore[operator]

    below = np.floor(positions)
    if method == _NEAREST:
        return taps(below)
    if method == _NEAREST_ROUNDED:
        return taps(np.floor(positions + ROUNDING))
    fraction = (positions - below).reshape(-1, *[1] * (rank_of(x) - 1 - axis))
    if method == _LINEAR:
        weighted = [(below, 1 - fraction), (below + 1, fraction)]
    else:
        # MNN truncates here, so left of the first pixel its taps lie one further right than their weights.
        weighted = [(np.trunc(positions) + tap, _cubic_weight(np.abs(fraction - tap))) for tap in (-1, 0, 1, 2)]
    terms = [g.add("Mul", taps(indices), weights) for indices, weights in weighted]
    return reduce(lambda a, b: g.add("Add", a, b), terms)


def _resize(g: Expansion, x: Term, wishes: dict[int, Any], mode: str, method: int, exact_scales: bool) -> Term:
    """A wish is an axis's length, or a float32 scale."""
    shape = shape_of(x)
    if not all(isinstance(shape[axis], int) for axis in wishes):
        return Term(tuple(None if axis in wishes else size for axis, size in enumerate(shape)), x.dtype)
    dtype = x.dtype
    if method in (_LINEAR, _CUBIC):
        x = cast(g, x, np.float32)
    for axis, wish in reversed(wishes.items()):
        size: Any = shape[axis]
        is_scale = isinstance(wish, np.floating)
        with np.errstate(all="ignore"):
            length = wish * np.float32(size) if is_scale else wish
        if not 1 <= length < 2**31 or size < 1:
            raise ShapeError(f"axis {axis} cannot be resized from {size} to {length}")
        positions = positions_of(mode, size, int(length), wish if is_scale and exact_scales else None)
        if not np.array_equal(positions, np.arange(size)):
            x = _resized(g, x, axis, positions, method)
    if dtype is None or x.dtype == dtype:
        return g.add("Identity", x)
    limits = np.iinfo(dtype)
    return cast(g, g.add("Clip", rounded(g, x), float(limits.min), float(limits.max)), dtype)


def _mode(g: Expansion) -> str:
    old = "AlignCorners" if g.attrs["alignCorners"] else "Asymmetric"
    if g.attrs["halfPixelCenters"] and g.attrs["resizeType"] != _NEAREST:
        old = "HalfPixels"
    named = ("AlignCorners", "HalfPixels", "PytorchHalfPixels", "Asymmetric", "TensorflowHalfPixels")
    return chosen(g, "ctm", {"NotSet": old} | {name: name for name in named})


@mnn_op("Interp", family="Signal", inputs="input size?", tables="Interp", reads="size", image=True, int8=True)
def interp(g: Expansion, x: Term, size: Term | None) -> Term:
    """Resizes. `resizeType` is 1 for nearest, 2 linear, 3 cubic and 4 nearest with rounding.

    `size` holds the height and width, or for every axis a length or a scale. Without it, the attributes decide.
    """
    mode, method, rank = _mode(g), chosen(g, "resizeType", _METHODS), rank_of(x)
    if size is None:
        shape_of(x, 4)
        lengths = g.attrs["outputHeight"], g.attrs["outputWidth"]
        scales = np.float32(g.attrs["heightScale"]), np.float32(g.attrs["widthScale"])
        return _resize(g, x, dict(enumerate(lengths if all(lengths) else scales, 2)), mode, method, False)
    if size.data is None or size.data.dtype == object:
        return Term((None,) * rank, x.dtype)
    values = size.data.reshape(-1)
    if len(values) == rank:
        wishes = list(values) if values.dtype.kind == "f" else values.tolist()
        if g.attrs["inputFormat"] == "NHWC":
            wishes.insert(1, wishes.pop())
        return _resize(g, x, dict(enumerate(wishes)), mode, method, True)
    if len(values) != 2 or rank != 4:
        raise InvalidError(f"size must have 2 values for an image, or one for each of {rank} axes, not {len(values)}")
    if values.dtype.kind == "f":
        raise UnsupportedError("a height and width must be integers")
    return _resize(g, x, dict(enumerate(values.tolist(), 2)), mode, method, False)


@mnn_op("Resize", family="Signal", tables="Resize", image=True)
def resize(g: Expansion, x: Term) -> Term:
    """Resizes linearly, by `yScale` and `xScale`."""
    shape_of(x, 4)
    scales = {2: np.float32(g.attrs["yScale"]), 3: np.float32(g.attrs["xScale"])}
    return _resize(g, x, scales, "Asymmetric", _LINEAR, False)


@mnn_op("GridSample", family="Signal", inputs="input grid", tables="GridSample")
def grid_sample(g: Expansion, x: Term, grid: Term) -> Term:
    """Samples the input at the grid's places, which run from −1 to 1."""
    chosen(g, "backward", {0: None})
    return g.add(
        "GridSample",
        x,
        grid,
        mode=chosen(g, "mode", {"BILINEAR": "linear", "NEAREST": "nearest"}),
        padding_mode=chosen(g, "paddingMode", {"ZEROS": "zeros", "CLAMP": "border"}),
        align_corners=g.attrs["alignCorners"],
    )
