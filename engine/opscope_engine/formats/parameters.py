"""Named tensors in one FlatBuffer, in the layout of Paddle-Lite's CombinedParamsDesc."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.decoding import Elements
from opscope_engine.flat.schema import TableType, Vector
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.content import Content
from opscope_engine.formats.descriptor import Format
from opscope_engine.tensors import MAX_RANK, Array, shape_text

_TYPE_NAMES = {
    name.lower(): name for name in ("Bool", "Int8", "UInt8", "Int16", "Int32", "Int64", "Float16", "Float32", "Float64")
}
_ONE_FIELD_VTABLE, _NEAR_THE_START = 6, 256


def schema() -> flat.Schema:
    return flat.bundled_schema("paddle_params")


def single_schema() -> flat.Schema:
    """For a FlatBuffer of one parameter."""
    params = schema().root.fields["params"].type
    assert isinstance(params, Vector)
    assert isinstance(params.element, TableType)
    return flat.Schema(params.element)


def recognises(data: flat.Buffer) -> bool:
    """For want of an identifier: a root table near the start, of one field at most. The rest may be damaged."""
    try:
        root = flat.verify(data, flat.Schema(TableType("root")))
    except flat.DamageError:
        return False
    vtable = root - int.from_bytes(data[root : root + 4], "little", signed=True)
    return root < _NEAR_THE_START and int.from_bytes(data[vtable : vtable + 2], "little") <= _ONE_FIELD_VTABLE


def described(name: str, array: Array) -> dict[str, Any]:
    """A ParamDesc, for `flat.build`."""
    if array.dtype.name not in _TYPE_NAMES:
        raise FormatError(
            f"parameter {name!r} is {array.dtype.name}, but the layout holds only {', '.join(_TYPE_NAMES)}. "
            "Cast it, or leave it out with names="
        )
    tensor = {"dim": array.shape, "data_type": _TYPE_NAMES[array.dtype.name], "data": flat.Blob(array)}
    return {"name": name, "variable_type": "LoDTensorDesc", "variable": tensor}


def to_bytes(arrays: Mapping[str, Array]) -> bytes:
    return bytes(flat.build(schema(), {"params": [described(name, array) for name, array in arrays.items()]}))


def read(data: flat.Buffer) -> dict[str, Array]:
    """Views of `data`."""
    return arrays_of(flat.view(data, schema()).listed("params"))


def arrays_of(params: Iterable[flat.Table]) -> dict[str, Array]:
    arrays = {}
    for param in params:
        if param["name"] in arrays:
            raise param.refusal("name", f"the parameter {param['name']!r} is listed twice")
        arrays[param["name"]] = array_of(param)
    return arrays


def array_of(param: flat.Table) -> Array:
    tensor = param["variable"]
    if tensor is None:
        raise param.refusal("variable_type", f"parameter {param['name']!r} holds no tensor")
    type_name, sizes, raw = tensor.enum_name("data_type"), tensor["dim"], tensor["data"]
    if type_name is None:
        raise tensor.refusal("data_type", f"{tensor['data_type']} is not the number of a tensor's dtype")
    if tensor["lod"] is not None and tensor["lod"].size:
        raise tensor.refusal("lod", f"parameter {param['name']!r} is a ragged batch, which an array cannot hold")
    if sizes is not None and (len(sizes) > MAX_RANK or sizes.min(initial=0) < 0):
        raise tensor.refusal("dim", f"a size is negative, or there are more than {MAX_RANK}")
    dtype, shape = np.dtype(type_name.lower()).newbyteorder("<"), tuple(tensor.listed("dim"))
    raw = np.empty(0, np.int8) if raw is None else raw
    if len(raw) != (needed := math.prod(shape) * dtype.itemsize):
        cause = f"{dtype.name} {shape_text(shape)} takes {needed:,} bytes, but the tensor has {len(raw):,}"
        raise tensor.refusal("dim", cause)
    if dtype.kind == "b" and raw.view(np.uint8).max(initial=0) > 1:
        raise tensor.refusal("data", "a bool is neither 0 nor 1")
    try:
        return raw.view(dtype).reshape(shape)
    except ValueError as error:
        raise tensor.refusal("dim", f"no array can have the shape {shape_text(shape)}: {error}") from None


def annotate(annotations: Annotations) -> None:
    flat.annotate_and_read(annotations, schema(), lambda root: arrays_of(root.listed("params")))
    annotate_weights(annotations)


def annotate_weights(annotations: Annotations) -> None:
    for _, keys in annotations.tables("LoDTensorDesc"):
        if isinstance(type_name := annotations.value((*keys, "data_type"), str | int, "Bool"), str):
            dtype = np.dtype(type_name.lower()).newbyteorder("<")
            annotations.set_weights((*keys, "data"), Elements(dtype, shape=annotations.shape((*keys, "dim"))))


def owners(annotations: Annotations) -> Owners:
    found = Owners()
    for _, keys in annotations.tables("ParamDesc"):
        found.add_mention(keys, "tensor", annotations.text((*keys, "name")))
    return found


def _refuse(content: Content) -> NoReturn:
    raise FormatError("it seems to hold parameters, which opscope.Scope.from_bytes reads, but no net")


FORMAT = Format(
    name="scope",
    label="Scope",
    menu_label="Scope",
    recognises=recognises,
    rank=1,
    read=_refuse,
    annotate=annotate,
    owners=owners,
    is_model=False,
)
