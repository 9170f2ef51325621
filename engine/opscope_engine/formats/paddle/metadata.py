"""What a net has and the format has no field for. It goes into string attributes, which the runtime ignores."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError, OpscopeError
from opscope_engine.formats.paddle.program import Attr, Op
from opscope_engine.formats.positions import position_rows, positions_from
from opscope_engine.graph import arguments
from opscope_engine.graph.structure import Parts
from opscope_engine.ops.paddle.terms import DTYPES
from opscope_engine.tensors import Quantization, TensorInfo

NODE_NAME, DEFAULTED, NET = "opscope.name", "opscope.defaulted", "opscope.net"
"""A node's own name; the attributes that only the runtime wants spelled out; and the JSON of this module."""

_DTYPES_BY_NAME = {dtype.name: dtype for dtype in DTYPES.values()}


def _fields(info: TensorInfo) -> dict[str, Any]:
    quantization = info.quantization and [info.quantization.scale, info.quantization.zero_point, info.quantization.axis]
    dtype = None if info.dtype is None else info.dtype.name
    return {"shape": info.shape, "dtype": dtype, "quantization": quantization, "binding_id": info.binding_id}


def note_on(parts: Parts, stated: Mapping[str, TensorInfo], read_back: Parts) -> dict[str, Attr]:
    """The attribute that makes up for what a reader would get wrong, if there is any such thing."""
    tensors = {}
    for name, info in stated.items():
        got = _fields(read_back.inputs.get(name) or read_back.declared.get(name, TensorInfo()))
        keys = got if name in parts.inputs or name in parts.outputs else ("quantization",)
        if wrong := {key: value for key, value in _fields(info).items() if key in keys and value != got[key]}:
            tensors[name] = wrong
    note = {
        "name": parts.name if parts.name != read_back.name else None,
        "metadata": parts.metadata,
        "tensors": tensors,
        "overridable": parts.overridable,
        "positions": position_rows(parts.positions),
    }
    note = {key: value for key, value in note.items() if value}
    return {NET: Attr("STRING", json.dumps(note))} if note else {}


def apply_note(op: Op, parts: Parts) -> None:
    if (text := op.value(NET, "STRING")) is None:
        return
    try:
        note = json.loads(text)
        parts.name = str(note.get("name", parts.name))
        parts.metadata = {key: str(value) for key, value in note.get("metadata", {}).items()}
        parts.overridable = [name for name in note.get("overridable", ()) if name in parts.constants]
        parts.positions = positions_from(note.get("positions", ()))
        for name, changes in note.get("tensors", {}).items():
            infos = parts.inputs if name in parts.inputs else parts.declared
            infos[name] = _info(**(_fields(infos.get(name, TensorInfo())) | changes))
    except (OpscopeError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise FormatError(f"the attribute {NET!r} of its {op.type} op is damaged: {error}") from None


def _info(shape: Any, dtype: Any, quantization: Any, binding_id: Any) -> TensorInfo:
    return TensorInfo(
        arguments.checked_shape(shape),
        None if dtype is None else _DTYPES_BY_NAME[dtype],
        None if quantization is None else Quantization(*quantization),
        None if binding_id is None else int(np.int64(binding_id)),
    )
