"""The values of a `Const` op."""

import math

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.mnn.passthrough import Fields
from opscope_engine.ops.mnn.parameters import DTYPES, dtype_named
from opscope_engine.tensors import Array, DType, frozen_copy, shape_text

MOST_AXES = 32
_STORAGE = {
    "DT_FLOAT": ("float32s", "<f4"),
    "DT_INT32": ("int32s", "<i4"),
    "DT_INT8": ("int8s", "i1"),
    **dict.fromkeys(("DT_UINT8", "DT_QUINT8", "DT_HALF", "DT_BFLOAT16"), ("uint8s", "u1")),
    "DT_BOOL": ("int32s", "<i4"),
    "DT_INT64": ("int64s", "<i8"),
}


def type_name(dtype: DType | None, what: str) -> str:
    for name, known in DTYPES.items():
        if dtype is not None and known == dtype:
            return name
    raise FormatError(f"{what} is {dtype}, but MNN holds only float32, int32, uint8 and int8. Cast it.")


def storage_of(blob: Fields) -> tuple[str, str]:
    """The field that holds a blob's values, and that field's dtype."""
    if (kind := blob.get("dataType", "DT_FLOAT")) not in _STORAGE:
        raise FormatError(f"opscope knows no constant of the type {kind}")
    return _STORAGE[kind]


def take_array(blob: Fields) -> Array:
    """Leaves the blob without its values."""
    kind, (field, stored) = blob.get("dataType", "DT_FLOAT"), storage_of(blob)
    values, shape = blob.pop(field, np.empty(0, stored)), tuple(np.asarray(blob.pop("dims", ())).tolist())
    if len(shape) > MOST_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**48:
        raise FormatError(f"no constant can have the shape {shape_text(shape[: MOST_AXES + 1])}")
    if kind in ("DT_HALF", "DT_BFLOAT16"):
        halves = np.frombuffer(values.tobytes(), "<u2", len(values) // 2)
        values = halves.view("<f2") if kind == "DT_HALF" else (halves.astype(np.uint32) << 16).view(np.float32)
    is_grouped = _is_grouped(blob, shape)
    stored_shape = (-(-shape[1] // 4), shape[0], *shape[2:], 4) if is_grouped else shape
    if len(values) != (needed := math.prod(stored_shape)):
        raise FormatError(f"the shape {shape_text(shape)} takes {needed:,} values, but there are {len(values):,}")
    array = values.reshape(stored_shape)
    if is_grouped:
        array = np.moveaxis(array, (0, -1), (1, 2)).reshape(shape[0], 4 * len(array), *shape[2:])[:, : shape[1]]
    return frozen_copy(array.astype(dtype_named(kind), copy=False))


def _is_grouped(blob: Fields, shape: tuple[int, ...]) -> bool:
    """NC4HW4 is stored as `[channels / 4, batch, ..., 4]`."""
    return blob.get("dataFormat") == "NC4HW4" and len(shape) > 1


def blob_of(array: Array, old: Fields, layout: str, name: str) -> Fields:
    """A constant that was stored in half precision still is, if that holds its values exactly."""
    if array.dtype == np.int64 and np.array_equal(narrow := array.astype(np.int32), array):
        array = narrow
    blob = {"dims": array.shape or None, "dataFormat": layout, "dataType": type_name(array.dtype, f"constant {name!r}")}
    if _is_grouped(blob, array.shape):
        padded = np.pad(array, [(0, 0), (0, -array.shape[1] % 4)] + [(0, 0)] * (array.ndim - 2))
        array = np.moveaxis(padded.reshape(len(array), padded.shape[1] // 4, 4, *array.shape[2:]), (1, 2), (0, -1))
    if old.get("dataType") == "DT_HALF" and array.dtype == np.float32:
        with np.errstate(all="ignore"):
            halves = array.astype("<f2")
        if halves.astype(np.float32).tobytes() == array.tobytes():
            return {**blob, "dataType": "DT_HALF", "uint8s": halves.tobytes()}
    return {**blob, storage_of(blob)[0]: np.ravel(array)}
