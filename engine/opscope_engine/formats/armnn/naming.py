"""Arm NN names only layers. So tensors are named after layers, unless our metadata in the file says otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass

from opscope_engine.formats.armnn.layers import Layer, Place
from opscope_engine.graph.structure import unused_name


@dataclass(frozen=True)
class Names:
    tensors: Mapping[Place, str]
    outputs: Mapping[int, str]
    """By the index of each Output layer. Where that is not its source's name, the net has an Identity between them."""


def usual_name(layer: str, place: str) -> str:
    if place == "0":
        return layer
    return f"{layer}:{place}" if place.isdecimal() else f"{layer}/{place}"


def name_tensors(layers: list[Layer], inputs: list[Layer], outputs: list[Layer], stated: Mapping[Place, str]) -> Names:
    """Stated names come first, then those of the inputs, then those of the outputs."""
    names = _stated_names(layers, stated)
    taken = set(names.values())

    def fresh(layer: Layer, place: str = "0") -> str:
        name = unused_name(usual_name(layer.name or f"{layer.op}_{layer.index}", place), taken, start=layer.index)
        taken.add(name)
        return name

    for layer in inputs:
        names[layer.index, "0"] = names.get((layer.index, "0")) or fresh(layer)
    input_ids = {(layer.index, "0"): layer.binding_id for layer in inputs}
    output_names: dict[int, str] = {}
    returned = set[str]()
    for layer in outputs:
        [source] = layer.sources
        if source not in names:
            names[source] = name = fresh(layer)
        else:
            is_itself = names[source] == layer.name and input_ids.get(source, layer.binding_id) == layer.binding_id
            name = layer.name if is_itself and layer.name not in returned else fresh(layer)
        output_names[layer.index] = name
        returned.add(name)
    for layer in layers:
        for place in places_of(layer):
            names[layer.index, place] = names.get((layer.index, place)) or fresh(layer, place)
    return Names(names, output_names)


def places_of(layer: Layer) -> list[str]:
    return ["0"] if layer.op == "Constant" else [*map(str, range(len(layer.outputs))), *layer.inline]


def _stated_names(layers: list[Layer], stated: Mapping[Place, str]) -> dict[Place, str]:
    """Only constants may share a name: one that several layers read is written into each of them."""
    names: dict[Place, str] = {}
    is_shareable: dict[str, bool] = {}
    for layer in layers:
        for place in places_of(layer):
            name, is_constant = stated.get((layer.index, place)), layer.op == "Constant" or place in layer.inline
            if name and (name not in is_shareable or (is_constant and is_shareable[name])):
                names[layer.index, place], is_shareable[name] = name, is_constant
    return names
