"""Pooling, with MNN's own rules for the output's size and for what an average counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.convolution import pair, stated_pads
from opscope_engine.ops.mnn.operands import rounded
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import cast, chosen, rank_of, shape_of
from opscope_engine.ops.windows import extent, window_count
from opscope_engine.tensors import Array

_IS_MAX = {"MAXPOOL": True, "AVEPOOL": False}
_PAD_TYPES = {name: name for name in ("CAFFE", "VALID", "SAME")}
_MOST_WINDOWS = 1 << 24


@dataclass(frozen=True)
class _Axis:
    size: int
    kernel: int
    stride: int
    before: int
    count: int
    """Of windows."""

    @property
    def after(self) -> int:
        return max(extent(self.count, self.kernel, self.stride) - self.size - self.before, 0)

    def divisors(self, with_padding: bool) -> Array:
        """Padding counts only as far as `before` reaches, at either end."""
        starts = np.arange(self.count) * self.stride - self.before
        margin = self.before if with_padding else 0
        return np.maximum(np.minimum(starts + self.kernel, self.size + margin) - np.maximum(starts, -margin), 0)


def _axis(g: Expansion, size: int, kernel: int, stride: int, pads: tuple[int, int], ceil: bool) -> _Axis:
    if min(kernel, stride) < 1 or min(pads) < 0:
        raise InvalidError("kernels and strides must be positive, and pads not negative")
    pad_type, padded = chosen(g, "padType", _PAD_TYPES), size + sum(pads)
    if pad_type == "SAME":
        count = -(-padded // stride)
        before = max(extent(count, kernel, stride) - size, 0) // 2
    elif pad_type == "VALID":
        count, before = window_count(padded, min(kernel, padded), stride), 0
    else:
        count, before = window_count(padded, min(kernel, padded), stride, ceil=ceil), pads[0]
    if size < 1 or count > _MOST_WINDOWS:
        raise ShapeError(f"it cannot pool an axis of {size:,} into {count:,} windows")
    return _Axis(size, kernel, stride, before, count)


def _pooled(g: Expansion, x: Term, axes: list[_Axis], with_padding: bool) -> Term:
    before, after = [axis.before for axis in axes], [axis.after for axis in axes]
    window: dict[str, Any] = {"kernel_shape": [axis.kernel for axis in axes], "strides": [axis.stride for axis in axes]}
    every_window_has_input = all(max(axis.before, axis.after) < axis.kernel for axis in axes)
    pads = [0, 0, *before, 0, 0, *after]
    if chosen(g, "type", _IS_MAX):
        if every_window_has_input:
            return g.add("MaxPool", x, pads=before + after, **window)
        return g.add("MaxPool", g.add("Pad", x, pads, mode="edge"), **window)
    if every_window_has_input and not (with_padding and any(axis.after > axis.before for axis in axes)):
        return g.add("AveragePool", x, pads=before + after, count_include_pad=int(with_padding), **window)
    y = g.add("AveragePool", g.add("Pad", x, pads), **window)
    for position, axis in enumerate(axes):
        factors = (axis.kernel / np.maximum(axis.divisors(with_padding), 1)).astype(np.float32)
        y = g.add("Mul", y, factors.reshape(-1, *[1] * (len(axes) - 1 - position)))
    return y


def _pool(g: Expansion, x: Term, kernels: Any, strides: Any, pads: Any, ceil: bool, with_padding: bool) -> Term:
    batch, channels, *sizes = shape_of(x)
    real = cast(g, x, np.float32) if x.dtype == np.int8 else x
    if g.attrs["isGlobal"]:
        y = g.add("GlobalMaxPool" if chosen(g, "type", _IS_MAX) else "GlobalAveragePool", real)
    elif len(known := [size for size in sizes if isinstance(size, int)]) == len(sizes):
        pairs = zip(pads[: len(sizes)], pads[len(sizes) :], strict=True)
        along = zip(known, kernels, strides, pairs, strict=True)
        axes = [_axis(g, size, kernel, stride, margins, ceil) for size, kernel, stride, margins in along]
        y = _pooled(g, real, axes, with_padding)
    else:
        return Term((batch, channels, *[None] * len(sizes)), x.dtype)
    return y if real is x else cast(g, rounded(g, y), np.int8)


@mnn_op("Pooling", family="Pooling", tables="Pool", image=True, windowed=True, int8=True)
def pooling(g: Expansion, x: Term) -> Term:
    """The maximum or mean of each window. By default a mean counts the padding of `padX` and `padY`, and no other."""
    if g.attrs["isGlobal"]:
        return _pool(g, x, (), (), (), False, False)
    shape_of(x, 4)
    given = g.attrs.get("pads", ())
    pads = (given[0], 0, given[1], 0) if len(given) == 2 else stated_pads(g)
    by_default = g.attrs["padType"] == "CAFFE" and not given
    with_padding = chosen(g, "countType", {"DEFAULT": by_default, "INCLUDE_PADDING": True, "EXCLUDE_PADDING": False})
    return _pool(g, x, pair(g, "kernel"), pair(g, "stride"), pads, g.attrs["ceilModel"], with_padding)


@mnn_op("Pooling3D", family="Pooling", tables="Pool3D", image=True)
def pooling_3d(g: Expansion, x: Term) -> Term:
    """Pooling over three axes, or with `isGlobal` over all that follow the channels."""
    kernels, strides, pads = (g.attrs.get(name, ()) for name in ("kernels", "strides", "pads"))
    if not g.attrs["isGlobal"]:
        if rank_of(x) != 5 or min(map(len, (kernels, strides, pads))) < 3:
            raise ShapeError("it needs an input of 5 axes, and three each of kernels, strides and pads")
        if g.attrs["type"] == "AVEPOOL" and any(pads):
            raise UnsupportedError("opscope has no padded mean over three axes")
    return _pool(g, x, kernels[:3], strides[:3], pads[:3] * 2, False, False)
