"""A descriptor as a node's attributes, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat.schema import Scalar, TableType, Vector
from opscope_engine.graph import Node
from opscope_engine.ops.armnn import OPS
from opscope_engine.ops.armnn.descriptors import descriptor_fields, descriptor_table
from opscope_engine.ops.armnn.movement import origins_along
from opscope_engine.ops.attributes import field_value
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Shape


def read_attributes(descriptor: flat.Table | None) -> dict[str, Any]:
    attrs: dict[str, Any] = {}
    if descriptor is None:
        return attrs
    for name, field in descriptor.type.fields.items():
        if isinstance(field.type, Scalar):
            attrs[name] = field_value(field, descriptor[name])
        elif isinstance(field.type, TableType):
            attrs |= read_attributes(descriptor[name])
        elif isinstance(field.type, Vector) and isinstance(field.type.element, TableType):
            attrs[name] = tuple(number for view in descriptor.listed(name) for number in view.listed("data"))
        else:
            attrs[name] = tuple(descriptor.listed(name))
    return attrs


def completed_attributes(node: Node, shapes: Sequence[Shape | None]) -> dict[str, Any]:
    """A value for every field of the descriptor. `shapes` are those of the node's connected inputs."""
    names = [field.name for field in descriptor_fields(descriptor_table(node.op))]
    if strangers := [name for name in node.attrs if name not in names]:
        raise FormatError(f"Arm NN has no field for its attribute {strangers[0]!r}")
    declared = OPS.declarations[node.op].attributes if node.op in OPS.declarations else {}
    attrs = {name: attribute.default for name, attribute in declared.items()} | dict(node.attrs)
    for name in names:
        if name in declared and attrs[name] is None:
            attrs[name] = _derived(name, node, attrs, shapes)
    return attrs


def _derived(name: str, node: Node, attrs: Mapping[str, Any], shapes: Sequence[Shape | None]) -> Any:
    """The attributes that a node may leave out because they only repeat what its tensors say."""
    if name == "biasEnabled":
        return len(shapes) > 2
    if name in ("numViews", "numInputs"):
        return len(node.outputs if node.op == "Splitter" else shapes)
    sizes = [known for shape in shapes if (known := numbers(shape)) is not None]
    if not sizes or len(sizes) < len(shapes):
        raise FormatError(f"its {name} cannot be worked out, since the sizes of its inputs are not fixed")
    if name == "viewOrigins":
        axis = attrs["concatAxis"]
        if not all(axis in range(len(shape)) for shape in sizes):
            raise FormatError(f"concatAxis {axis!r} is not the number of an axis of its inputs")
        return origins_along(axis, sizes)
    return len(sizes[0]) if name == "numDimensions" else sizes[0]


def descriptor_values(table: TableType, attrs: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, field in table.fields.items():
        if isinstance(field.type, TableType):
            values[name] = descriptor_values(field.type, attrs)
        elif isinstance(field.type, Vector) and isinstance(field.type.element, TableType):
            values[name] = _views(name, attrs[name], attrs["numDimensions"])
        else:
            values[name] = attrs.get(name)
    return values


def _views(name: str, entries: Any, rank: Any) -> list[dict[str, Any]]:
    if not isinstance(entries, tuple) or not isinstance(rank, int) or rank < 1 or len(entries) % rank:
        raise FormatError(f"its {name} are no list of numDimensions numbers for each view")
    return [{"data": entries[start : start + rank]} for start in range(0, len(entries), rank)]
