"""The ways in which real numbers get rounded."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from opscope_engine.tensors import Array, DType, Quantization

HALF_MAX = 65504.0


@dataclass(frozen=True, eq=False)
class Grid:
    """`real = scale × (stored − zero)`. Both are single numbers, or vectors along `axis`."""

    scale: Array
    zero: Array
    dtype: DType
    axis: int | None = None
    clamp: tuple[int, int] | None = None
    """The least and the greatest integer, where the file allows fewer than the type holds."""

    @property
    def limits(self) -> tuple[int, int]:
        if self.clamp:
            return self.clamp
        bits = self.bits
        return (0, 2**bits - 1) if self.dtype.name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    @property
    def bits(self) -> int:
        return int(self.dtype.name.lstrip("uint"))

    @property
    def range(self) -> tuple[float, float]:
        scale, (least, most) = self.scale.astype(np.float64), self.limits
        return float(np.min((least - self.zero) * scale)), float(np.max((most - self.zero) * scale))

    @property
    def quantization(self) -> Quantization:
        return Quantization(self.scale.tolist(), self.zero.tolist(), self.axis)

    def stored(self, real: Array) -> Array:
        scale, zero = self._along(real.ndim)
        steps = np.rint(real.astype(np.float64 if self.bits > 16 else np.float32) / scale)
        return np.asarray(np.clip(steps + zero, *self.limits)).astype(np.int64).astype(self.dtype)

    def real(self, stored: Array) -> Array:
        scale, zero = self._along(stored.ndim)
        return np.asarray((stored.astype(np.float32) - zero) * scale, np.float32)

    def round(self, real: Array) -> Array:
        (scale, zero), (least, most) = self._along(real.ndim), self.limits
        steps = np.asarray(real / scale)
        np.rint(steps, out=steps)
        np.clip(steps, least - zero, most - zero, out=steps)
        return np.multiply(steps, scale, out=steps)

    def same(self, other: "Rounding") -> bool:
        if not isinstance(other, Grid) or self.dtype != other.dtype:
            return False
        return np.array_equal(self.scale, other.scale) and np.array_equal(self.zero, other.zero)

    def _along(self, rank: int) -> tuple[Array, Array]:
        shape = [-1 if self.axis is not None and axis == self.axis % rank else 1 for axis in range(rank)]
        return self.scale.reshape(shape), self.zero.astype(np.float32).reshape(shape)


@dataclass(frozen=True)
class Dynamic:
    """8 bits over the range of the values themselves: of the whole tensor, or of each row of `row` elements."""

    is_symmetric: bool = False
    row: int | None = None

    def round(self, real: Array) -> Array:
        rows = real.reshape(-1, self.row or max(real.size, 1))
        low, high = rows.min(1, initial=0), rows.max(1, initial=0)
        return spanning(low, high, np.dtype(np.int8), self.is_symmetric, 0).round(rows).reshape(real.shape)


@dataclass(frozen=True)
class Half:
    def round(self, real: Array) -> Array:
        return np.asarray(real.astype(np.float16).astype(np.float32))


Rounding: TypeAlias = Grid | Dynamic | Half


def grid_of(scale: object, zero: object, dtype: DType, axis: int | None = None) -> Grid:
    scales, zeros = np.asarray(scale).astype(np.float32).ravel(), np.asarray(zero).astype(np.int64).ravel()
    if scales.size == 1:
        return Grid(scales.reshape(()), zeros[:1].reshape(()), dtype)
    return Grid(scales, np.broadcast_to(zeros, scales.shape), dtype, axis or 0)


def spanning(
    low: Array | float, high: Array | float, dtype: DType, is_symmetric: bool, axis: int | None = None
) -> Grid:
    """The finest grid that holds zero and these bounds."""
    low, high = np.minimum(np.asarray(low, np.float64), 0), np.maximum(np.asarray(high, np.float64), 0)
    least, most = grid_of(1, 0, dtype).limits
    middle = (least + most + 1) // 2
    scale = np.maximum(-low, high) / (most - middle) if is_symmetric else (high - low) / (most - least)
    scale = np.where(scale > 1e-30, scale, np.max(scale) if np.max(scale) > 1e-30 else 1.0)
    zero = np.full(scale.shape, middle) if is_symmetric else np.rint(least - low / scale)
    return grid_of(scale, zero, dtype, axis)


def bias_grid(source: Grid, weights: Grid, dtype: DType) -> Grid:
    """The one in which integer kernels add a bias, whatever the file states."""
    return replace(grid_of(source.scale * weights.scale, 0, dtype), axis=None if weights.axis is None else 0)


def channel_bounds(values: Array, axis: int) -> tuple[Array, Array]:
    others = tuple(each for each in range(values.ndim) if each != axis % values.ndim)
    return values.min(others), values.max(others)
