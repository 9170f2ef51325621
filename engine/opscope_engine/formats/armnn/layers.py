"""A file's layers, with their wiring checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from opscope_engine import flat
from opscope_engine.flat.schema import TableType

Place: TypeAlias = tuple[int, str]
"""Where a tensor is in a file: a layer's index, and the number of an output slot or the field that holds it."""

UNKNOWN_PREFIX = "UnknownLayer"
"""With its tag, the op of a layer that the schema lacks."""

PARAMS = "inputParams"
"""The table in which a recurrent layer keeps its weights."""


@dataclass(frozen=True)
class Layer:
    op: str
    table: flat.Table
    base: flat.Table
    binding_id: int | None
    inputs: tuple[flat.Table, ...]
    """The input slots, in the order of their numbers."""
    outputs: tuple[flat.Table, ...]
    """The TensorInfo of each output slot."""
    inline: Mapping[str, flat.Table]
    """The tensors that lie in the layer, by field."""

    @property
    def index(self) -> int:
        return int(self.base["index"])

    @property
    def name(self) -> str:
        return self.base["layerName"] or ""

    @property
    def sources(self) -> list[Place]:
        connections = [slot["connection"] for slot in self.inputs]
        return [(source["sourceLayerIndex"], str(source["outputSlotIndex"])) for source in connections]


def tensor_fields(table: TableType) -> list[str]:
    return [name for name, field in table.fields.items() if getattr(field.type, "name", "").endswith("ConstTensor")]


def required(table: flat.Table, name: str) -> flat.Table:
    inner: flat.Table | None = table[name]
    if inner is None:
        raise table.refusal(name, "it is missing")
    return inner


def read_layers(root: flat.Table) -> list[Layer]:
    layers = [_layer(entry) for entry in root.listed("layers")]
    seen = set[int]()
    for layer in layers:
        if layer.index in seen:
            raise layer.base.refusal("index", f"two layers have the index {layer.index}")
        seen.add(layer.index)
    places = {(layer.index, str(slot)) for layer in layers for slot in range(len(layer.outputs))}
    for layer in layers:
        for slot, (index, number) in zip(layer.inputs, layer.sources, strict=True):
            if (index, number) not in places:
                raise slot.refusal("connection", f"no layer with the index {index} has an output {number}")
    return layers


def _layer(entry: flat.Table) -> Layer:
    table = required(entry, "layer")
    op = entry.enum_name("layer_type") or f"{UNKNOWN_PREFIX}{entry['layer_type']}"
    base, binding_id = required(table, "base"), None
    if op in ("Input", "Output"):
        base, binding_id = required(base, "base"), base["layerBindingId"]
    inputs, outputs = _slots(base, "inputSlots"), _slots(base, "outputSlots")
    counts = {"Input": (0, 1), "Constant": (0, 1), "Output": (1, 0)}.get(op, (len(inputs), len(outputs)))
    if counts != (len(inputs), len(outputs)):
        raise base.refusal("inputSlots", f"a layer of the kind {op} has {counts[0]} inputs and {counts[1]} outputs")
    for slot in inputs:
        required(slot, "connection")
    holder = required(table, PARAMS) if PARAMS in table.type.fields else table
    inline = {name: holder[name] for name in tensor_fields(holder.type) if holder[name] is not None}
    return Layer(op, table, base, binding_id, inputs, tuple(required(slot, "tensorInfo") for slot in outputs), inline)


def _slots(base: flat.Table, name: str) -> tuple[flat.Table, ...]:
    slots = sorted(base.listed(name), key=lambda slot: slot["index"])
    if [slot["index"] for slot in slots] != list(range(len(slots))):
        raise base.refusal(name, f"the slots are not numbered from 0 to {len(slots) - 1}")
    return tuple(slots)


def binding_layers(root: flat.Table, layers: list[Layer], op: str, by_binding_id: bool) -> list[Layer]:
    """The Input or the Output layers, in the order of the root's list of them."""
    field, bound = f"{op.lower()}Ids", [layer for layer in layers if layer.op == op]
    if len({layer.binding_id for layer in bound}) < len(bound):
        raise root.refusal(field, f"two {op} layers have the same binding id")
    by_id = {layer.binding_id if by_binding_id else layer.index: layer for layer in bound}
    ids = root.listed(field)
    if len(ids) != len(by_id) or set(ids) != by_id.keys():
        raise root.refusal(field, f"it must list the {op} layers {list(by_id)[:8]}, but lists {ids[:8]}")
    return [by_id[number] for number in ids]
