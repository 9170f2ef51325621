"""An op's table as a node, and a node as an op's table. Tensors go by name here; the reader and writer number them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.flat.schema import Scalar
from opscope_engine.formats.metadata import NodeMetadata
from opscope_engine.formats.mnn import weights
from opscope_engine.formats.mnn.passthrough import DOMAIN, EXTRA, UNKNOWN, Fields, opened, packed, put, table_at, take
from opscope_engine.graph.structure import Node
from opscope_engine.ops.attributes import field_value
from opscope_engine.ops.mnn.parameters import attribute_fields, op_table, weight_fields
from opscope_engine.ops.mnn.table import TABLES
from opscope_engine.tensors import Array

_DERIVED = ("inputFormat", "int8Range")
_SHAPE_ORDER = "defaultDimentionFormat"
_STRANGE_PACKING, _STRANGE_FIELD = "unknownPacking", "unknownField"
_NUMBERED = "OpType "
_WEIGHTS_AS_INPUTS = ("Convolution", "ConvolutionDepthwise", "Deconvolution", "DeconvolutionDepthwise")


@dataclass(frozen=True, eq=False)
class Read:
    node: Node
    weights: list[tuple[str, Array | None]]
    """With their fields' names. They go after the node's first input, and are not yet among its inputs."""
    is_packed: bool


def op_name(op: Fields) -> str:
    kind = op.get("type", "AbsVal")
    return kind if isinstance(kind, str) else f"{_NUMBERED}{kind}"


def _take_attrs(op: Fields) -> dict[str, Any]:
    """Every scalar is shown, also one that is left at its default."""
    name, main = op_name(op), op.get("main", {})
    attrs = {_SHAPE_ORDER: op.pop(_SHAPE_ORDER, "NHWC")} if name == "Shape" else {}
    for attribute, (path, field) in attribute_fields(name, op.get("main_type", "NONE")).items():
        if table_at(main, path) is not None:
            value = take(main, path)
            if value is not None or isinstance(field.type, Scalar):
                attrs[attribute] = field_value(field, field.default if value is None else value)
    return attrs


def read_node(op: Fields, inputs: Sequence[str], outputs: Sequence[str], unknown: Sequence[str]) -> Read:
    name, kind, table = op.pop("name", ""), op_name(op), op.get("main_type", "NONE")
    attrs, main = _take_attrs(op), op.get("main", {})
    found = []
    op.pop("outputIndexes", None)
    # An op that has more inputs takes its weights from those.
    if not weight_fields(kind, table) or len(inputs) == 1 + attrs.get("hasOutputShape", 0):
        op.pop("inputIndexes", None)
        try:
            found = weights.take_weights(kind, table, main, attrs)
        except UnsupportedError as error:
            attrs[_STRANGE_PACKING] = str(error)
    elif attrs.get("hasOutputShape") and len(inputs) == 3:
        inputs = [*inputs[:2], "", inputs[2]]
    extras = {EXTRA: packed(op_table(), op)}
    if unknown:
        attrs[_STRANGE_FIELD], extras[UNKNOWN] = unknown[0].partition(".")[2], unknown[0].encode()
    node = Node(name, kind, tuple(inputs), tuple(outputs), attrs, DOMAIN, _extras=extras)
    return Read(node, found, weights.is_packed(table, main))


def usual_weight_name(node: str, field: str) -> str:
    return f"{node}/{field}"


@dataclass(frozen=True, eq=False)
class Written:
    op: Fields
    """Without its tensors' indices."""
    inputs: tuple[str, ...]
    metadata: NodeMetadata
    is_packed: bool


def write_node(node: Node, constants: Mapping[str, Array]) -> Written:
    if UNKNOWN in node._extras:
        raise FormatError(f"{node._extras[UNKNOWN].decode(errors='replace')} is from a newer MNN, and would be lost")
    op = opened(op_table(), node._extras.get(EXTRA))
    if EXTRA in node._extras and op_name(op) == node.op:
        tables = [op.get("main_type", "NONE"), *TABLES.get(node.op, ())]
    else:
        op, tables = {"type": _op_type(node.op)}, list(TABLES.get(node.op, ["NONE"]))
    attrs = {name: value for name, value in node.attrs.items() if name not in (*_DERIVED, _STRANGE_PACKING)}
    if node.op == "Shape":
        op[_SHAPE_ORDER] = attrs.pop(_SHAPE_ORDER, None)
    table = op["main_type"] = _table_for(node.op, tables, attrs.keys())
    if table != tables[0]:
        op.pop("main", None)
    main = op.setdefault("main", {}) if table != "NONE" else {}
    if table == "Convolution2D":
        main.setdefault("common", {})
    for name, value in attrs.items():
        put(main, attribute_fields(node.op, table)[name][0], value)
    inputs, held = _put_weights(node, table, main, constants, as_inputs="inputIndexes" in op)
    spare = {key: dict(value) if isinstance(value, dict) else value for key, value in main.items()}
    as_read = _take_attrs({**op, "main": spare})
    stated = NodeMetadata(weights=held or (), unset=tuple(sorted(as_read.keys() - node.attrs.keys())))
    return Written({**op, "name": node.name}, inputs, stated, weights.is_packed(table, main))


def with_defaults(op: str, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A new node's attributes, as they will be read back."""
    table = _table_for(op, TABLES[op], attrs.keys() - {_SHAPE_ORDER})
    return {**_take_attrs({"type": op, "main_type": table, "main": {"common": {}}}), **attrs}


def _op_type(name: str) -> str | int:
    kinds = op_table().fields["type"].type
    assert isinstance(kinds, Scalar)
    assert kinds.enum
    if name in kinds.enum.numbers and name not in ("Input", "Const", "TrainableParam"):
        return name
    if (number := name.removeprefix(_NUMBERED)) != name and number.lstrip("-").isdecimal():
        return int(number)
    raise FormatError("MNN has no such op")


def _table_for(op: str, tables: Sequence[str], attrs: Set[str]) -> str:
    """The first that holds its attributes."""
    for table in tables:
        if attrs <= attribute_fields(op, table).keys():
            return table
    strange = attrs - attribute_fields(op, tables[-1]).keys()
    raise FormatError(f"MNN has no field for its attribute {min(strange)!r}")


def _put_weights(
    node: Node, table: str, main: Fields, constants: Mapping[str, Array], as_inputs: bool
) -> tuple[tuple[str, ...], tuple[str, ...] | None]:
    """The op's inputs, and the names of the weights that it holds if the reader would name them otherwise."""
    fields, inputs = weight_fields(node.op, table), node.inputs
    if not fields or _STRANGE_PACKING in node.attrs:
        return inputs, None
    shape = inputs[3:] if node.attrs.get("hasOutputShape") else ()
    names = inputs[1 : 3 if shape else None]
    arrays = [constants.get(name) for name in names]
    computed = next((name for name in names if name and name not in constants), None)
    reason = weights.misfit(node.op, table, main, node.attrs, arrays)
    if as_inputs or computed or reason:
        if not as_inputs and node.op not in _WEIGHTS_AS_INPUTS:
            raise FormatError(reason or f"its weight {computed!r} is no constant, but MNN keeps it inside the op")
        if not as_inputs:
            main.pop("quanParameter", None)
        return tuple(filter(None, inputs)), None
    weights.put_weights(node.op, table, main, arrays)
    usual = [usual_weight_name(node.name, path[-1]) for path in fields]
    has_spare_bias = table == "Convolution2D" and not any(names[1:2]) and np.size(main.get("bias", ())) > 0
    is_usual = all(name in ("", wish) for name, wish in zip(names, usual, strict=False)) and not has_spare_bias
    return (*inputs[:1], *shape), None if is_usual else names
