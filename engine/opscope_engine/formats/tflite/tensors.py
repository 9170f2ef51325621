"""A tensor's table, given as plain values, to what a net states of it, and back; likewise its contents."""

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.tflite.sparsity import densified
from opscope_engine.graph.structure import unused_name
from opscope_engine.memory import check_fits
from opscope_engine.ops.tflite.options import DTYPES, TYPE_NAMES, enum_of
from opscope_engine.tensors import Array, DType, Quantization, Shape, TensorInfo

Fields: TypeAlias = Mapping[str, Any]
"""A table as `flat.plain` gives it, and as `flat.build` takes it."""

_MOST_DIMS = 32
PACKED_BITS = {DTYPES["INT2"]: 2, DTYPES["INT4"]: 4, DTYPES["UINT4"]: 4}
"""Several values share a byte, the first in its lowest bits."""


def tensor_names(stored: Iterable[str | None]) -> list[str]:
    """The net's name for each tensor of a subgraph. One that has none of its own gets one with its index."""
    stored = list(stored)
    taken, seen, names = set(filter(None, stored)), set(), []
    for index, name in enumerate(stored):
        if not name or name in seen:
            name = unused_name(f"{name or 'tensor'}_{index}", taken)
            taken.add(name)
        seen.add(name)
        names.append(name)
    return names


def dtype_of(tensor: Fields) -> DType | None:
    return DTYPES.get(enum_of("Tensor", "type").name_of(tensor.get("type", 0)) or "")


def stored_shape(tensor: Fields) -> tuple[int, ...]:
    shape = tuple(tensor.get("shape", ()))
    if len(shape) > _MOST_DIMS or min(shape, default=0) < 0 or math.prod(filter(None, shape)) > 2**56:
        raise FormatError(f"no tensor can have the shape {list(shape[: _MOST_DIMS + 1])}")
    return shape


def info_of(tensor: Fields, name: str, is_input: bool) -> TensorInfo:
    return TensorInfo(_shape(tensor, name, is_input), dtype_of(tensor), _quantization(tensor))


def _shape(tensor: Fields, name: str, is_input: bool) -> Shape | None:
    shape, signature = tensor.get("shape", []), tensor.get("shape_signature", [])
    if not shape:
        # Old files give no shape to what only a run can tell, and do not say which tensors are scalars.
        return () if is_input or tensor.get("has_rank") else None
    stored_shape({"shape": [max(size, 0) for size in shape]})
    sizes = []
    for axis, size in enumerate(shape):
        is_open = size < 0 or (len(signature) == len(shape) and signature[axis] < 0)
        symbol = f"{name}:{axis}" if axis else "batch"
        sizes.append(size if not is_open else symbol if is_input else None)
    return tuple(sizes)


def lacks_quantised_axis(tensor: Fields) -> bool:
    """Some old converters gave a bias the axis of its filter."""
    stored = tensor.get("quantization") or {}
    is_vector = len(tensor.get("shape", ())) == 1
    return is_vector and len(stored.get("scale", ())) > 1 and stored.get("quantized_dimension", 0) != 0


def _quantization(tensor: Fields) -> Quantization | None:
    stored, shape = tensor.get("quantization") or {}, tensor.get("shape", [])
    scales, zeros = stored.get("scale", []), stored.get("zero_point") or [0]
    # By the schema, details take the place of all other fields.
    if not scales or stored.get("details_type"):
        return None
    if len(zeros) not in (1, len(scales)):
        raise FormatError(f"it has {len(scales)} scales, but {len(zeros)} zero points")
    if len(scales) == 1:
        return Quantization(scales, zeros)
    axis = 0 if lacks_quantised_axis(tensor) else stored.get("quantized_dimension", 0)
    if not 0 <= axis < len(shape) or shape[axis] != len(scales):
        raise FormatError(f"its {len(scales)} scales along axis {axis} do not fit its shape {shape}")
    return Quantization(scales, zeros[0] if len(zeros) == 1 else zeros, axis)


def fields_of(name: str, info: TensorInfo, old: Fields) -> dict[str, Any]:
    """The table for a tensor, without its contents. `old` is the one that it came from, or empty."""
    tensor = {**old, "name": name}
    if info.dtype is not None:
        if info.dtype not in TYPE_NAMES:
            raise FormatError(f"it is {info.dtype.name}, a type that TFLite lacks")
        tensor["type"] = enum_of("Tensor", "type").numbers[TYPE_NAMES[info.dtype]]
    elif not old:
        raise FormatError("its dtype is not known; state it with net.set_tensor")
    if info.shape is not None:
        tensor |= _shape_fields(info.shape, old)
    if (stored := _quantization_fields(info, old.get("quantization") or {})) or "quantization" in old:
        tensor["quantization"] = stored
    return tensor


def _shape_fields(shape: Shape, old: Fields) -> dict[str, Any]:
    """An open size is stored with an example beside it: the one that the file had, or 1."""
    examples = old["shape"] if len(old.get("shape", ())) == len(shape) > 0 else [1] * len(shape)
    signature = [size if isinstance(size, int) else -1 for size in shape]
    if max(signature, default=0) >= 2**31:
        raise FormatError("a size of it does not fit 32 bits")
    sizes = [max(example, 1) if size < 0 else size for size, example in zip(signature, examples, strict=True)]
    fields: dict[str, Any] = {"shape": sizes, "has_rank": True}
    if sizes != signature or "shape_signature" in old:
        fields["shape_signature"] = signature
    return fields


def _quantization_fields(info: TensorInfo, old: Fields) -> dict[str, Any]:
    kept = {key: value for key, value in old.items() if key not in ("scale", "zero_point", "quantized_dimension")}
    if info.quantization is None:
        return dict(old) if old.get("details_type") else kept
    kept = {key: value for key, value in kept.items() if key not in ("details", "details_type")}
    with np.errstate(over="ignore"):
        scales = np.array(info.quantization.scale, np.float32).tolist()
    axis = info.quantization.axis or 0
    fields = {"scale": scales, "zero_point": list(info.quantization.zero_point)}
    return {**kept, **fields, "quantized_dimension": axis + len(info.shape or ()) if axis < 0 else axis}


def array_of(tensor: Fields, raw: Array) -> Array:
    """The contents of a tensor of a known type, from its buffer's bytes."""
    dtype, shape = dtype_of(tensor), stored_shape(tensor)
    assert dtype is not None
    count = math.prod(shape)
    if tensor.get("sparsity"):
        if dtype in PACKED_BITS or dtype.kind == "O":
            raise FormatError(f"opscope reads no sparse {TYPE_NAMES[dtype]} tensors")
        check_fits(tensor.get("name", ""), shape, np.dtype(np.int64), len(raw))
        array = densified(_numbers(raw, dtype, len(raw) // dtype.itemsize), shape, tensor["sparsity"])
    else:
        array = (_strings(raw, count) if dtype.kind == "O" else _numbers(raw, dtype, count)).reshape(shape)
    array.flags.writeable = False
    return array


def _numbers(raw: Array, dtype: DType, count: int) -> Array:
    bits = PACKED_BITS.get(dtype, 8 * dtype.itemsize)
    size = (count * bits + 7) // 8
    if len(raw) < size:
        raise FormatError(f"its {count:,} {dtype.name} values take {size:,} bytes, but its buffer has {len(raw):,}")
    if dtype in PACKED_BITS:
        parts = [raw[:size] >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
        return np.stack(parts, axis=1).reshape(-1)[:count].view(dtype)
    # A copy is aligned, and outlives a file that is overwritten.
    return raw[:size] != 0 if dtype.kind == "b" else raw[:size].copy().view(dtype)


def _strings(raw: Array, count: int) -> Array:
    """Their number, where each starts and the last ends, and then their bytes."""
    if not count:
        return np.empty(0, object)
    head, data = _numbers(raw, np.dtype(np.int32), count + 2).tolist(), raw.tobytes()
    ends = [4 * len(head), *head[1:], len(data)]
    if head[0] != count or ends != sorted(ends):
        raise FormatError(f"its buffer does not hold {count:,} strings")
    return np.array([data[start:end].decode("utf-8", "surrogateescape") for start, end in pairwise(head[1:])], object)


def stored_form(array: Array) -> Array:
    """An array whose bytes are those of the buffer."""
    if bits := PACKED_BITS.get(array.dtype):
        parts = np.pad(array.reshape(-1).view(np.uint8) & (1 << bits) - 1, (0, -array.size % (8 // bits)))
        packed: Array = np.bitwise_or.reduce(
            parts.reshape(-1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint8), axis=1
        )
        return packed
    if array.dtype.kind != "O":
        return array
    texts = [text if isinstance(text, bytes) else text.encode("utf-8", "surrogateescape") for text in array.flat]
    starts = np.cumsum([4 * (len(texts) + 2), *map(len, texts)])
    return np.frombuffer(np.array([len(texts), *starts], "<i4").tobytes() + b"".join(texts), np.uint8)


def initial_state(name: str, shape: tuple[int, ...], info: TensorInfo) -> Array:
    """What LiteRT resets a variable tensor to."""
    check_fits(name, shape, info.dtype)
    zero = info.quantization.zero_point[0] if info.quantization and info.dtype == np.int8 else 0
    state = np.full(shape, np.int64(zero).astype(np.int8), info.dtype)
    state.flags.writeable = False
    return state
