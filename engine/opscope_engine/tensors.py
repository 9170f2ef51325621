"""What is known of a tensor, apart from its values."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opscope_engine.errors import InvalidError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

Dim: TypeAlias = int | str | None
"""A size: a number, a symbol or a formula of symbols, or `None` where only a run can tell."""

Shape: TypeAlias = tuple[Dim, ...]


@dataclass(frozen=True, init=False)
class Quantization:
    """`real = scale × (stored − zero_point)`: one pair for the tensor, or one for each index along `axis`.

    Single numbers are accepted, and kept as tuples of one.
    """

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int | None

    def __init__(
        self, scale: float | Sequence[float], zero_point: int | Sequence[int] = 0, axis: int | None = None
    ) -> None:
        try:
            scales = tuple(map(float, np.ravel(np.asarray(scale, np.float64))))
            zeros = [zero_point] * len(scales) if np.ndim(zero_point) == 0 else np.ravel(zero_point)
            object.__setattr__(self, "scale", scales)
            object.__setattr__(self, "zero_point", tuple(int(np.int64(operator.index(zero))) for zero in zeros))  # type: ignore[arg-type]
            object.__setattr__(self, "axis", None if axis is None else operator.index(axis))
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidError(
                f"a quantisation takes real scales, whole zero points and a whole axis: {error}"
            ) from None


@dataclass(frozen=True)
class TensorInfo:
    """A tensor's shape, dtype and quantisation. A shape of `None` means that even the rank is unknown.

    An input or output may have a binding id: a number by which it can be fed or fetched.
    """

    shape: Shape | None = None
    dtype: DType | None = None
    quantization: Quantization | None = None
    binding_id: int | None = None

    def __str__(self) -> str:
        return f"{'?' if self.dtype is None else self.dtype.name} {shape_text(self.shape)}"


def shape_text(shape: Sequence[Dim] | None) -> str:
    """A shape as messages show it: `[N, 3, ?]`."""
    if shape is None:
        return "[...]"
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in shape) + "]"


def frozen_copy(array: Array) -> Array:
    """A C-ordered, read-only copy, which the giver of `array` cannot change."""
    copy = np.array(array, dtype=array.dtype.newbyteorder("=") if not array.dtype.isnative else None, order="C")
    copy.flags.writeable = False
    return copy


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """`value` as an array. One that has a dtype keeps it; Python numbers take `dtype`, or float32, int64 or bool."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidError(f"this {type(value).__name__} is no array of numbers: {error}") from None
    if array.dtype.kind == "U":
        return array.astype(object)
    if array.dtype.kind == "O" and not all(isinstance(item, str | bytes) for item in array.flat):
        raise InvalidError(f"this {type(value).__name__} is no array of numbers")
    if hasattr(value, "dtype") or array.dtype.kind not in "biuf":
        return array
    if dtype is None:
        dtype = np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    if dtype.kind in "biu" and not np.array_equal(cast, array):
        raise InvalidError(f"{dtype.name} cannot hold the value {array[cast != array].flat[0]}")
    return cast
