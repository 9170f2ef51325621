"""What is known of a tensor, apart from its values."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from opscope_engine.errors import InvalidError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

Dim: TypeAlias = int | str | None
"""A size: a number, a symbol or a formula of symbols, or `None` where only a run can tell."""

Shape: TypeAlias = tuple[Dim, ...]

MAX_RANK = 64
"""NumPy's limit."""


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
        return f"{'?' if self.dtype is None else dtype_text(self.dtype)} {shape_text(self.shape)}"


def dtype_text(dtype: DType) -> str:
    """A sequence or an optional goes by the name of its one field: see `containers`."""
    return dtype.names[0] if dtype.names and dtype.hasobject else dtype.name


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
    array = natural_array(value)
    if hasattr(value, "dtype") or hasattr(value, "__dlpack__") or array.dtype.kind not in "biuf":
        return array
    if dtype is None:
        dtype = np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype
    if dtype.kind in "biu":
        return converted(array, dtype)
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def natural_array(value: Any) -> Array:
    """A list, or anything with `__array__` or DLPack, in the dtype that NumPy gives it. Text becomes objects."""
    try:
        only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
        array = np.from_dlpack(value) if only_dlpack else np.asarray(value)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise InvalidError(f"this {type(value).__name__} is no array of numbers: {error}") from None
    if array.dtype.kind == "U":
        return array.astype(object)
    if array.dtype.kind == "O" and not all(isinstance(item, str | bytes) for item in array.flat):
        raise InvalidError(f"this {type(value).__name__} is no array of numbers")
    return array


@cache
def is_floating(dtype: DType) -> bool:
    """By name, since NumPy gives bfloat16 and the 8-bit floats no kind of their own."""
    return dtype.name.startswith(("float", "bfloat"))


def is_integral(dtype: DType) -> bool:
    return dtype.name.startswith(("bool", "int", "uint"))


def converted(array: Array, dtype: DType) -> Array:
    """Floats may round to other floats. A cast that changes an integer, drops a fraction or overflows is refused."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "S" and dtype.kind == "O":
        return array.astype(object)
    is_real = is_floating(array.dtype) or is_integral(array.dtype)
    if dtype.kind == "c" and (is_real or array.dtype.kind == "c"):
        return array.astype(dtype)
    if not is_real or not (is_floating(dtype) or is_integral(dtype)):
        raise InvalidError(f"it is {'text' if array.dtype.kind in 'OS' else array.dtype.name}")
    with np.errstate(all="ignore"):
        # ml_dtypes' types cannot all be cast to one another.
        wide = array if array.dtype.type.__module__ == "numpy" else array.astype(np.float64)
        cast = wide.astype(dtype)
        if is_floating(array.dtype) and is_floating(dtype):
            changed = np.isfinite(wide) != np.isfinite(cast)
        else:
            # The way back shows what float64 cannot, past 2**53; float64 shows a sign that wraps round and back.
            changed = (cast.astype(wide.dtype) != wide) | (cast.astype(np.float64) != wide.astype(np.float64))
    if changed.any():
        raise InvalidError(f"{dtype.name} cannot hold the value {array[changed].flat[0]}")
    return cast
