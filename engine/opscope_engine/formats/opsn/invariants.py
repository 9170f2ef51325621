"""What the rest of the engine takes for granted of a graph. The reader and the writer both refuse one that lacks it."""

import math
from collections.abc import Iterator, Mapping

from opscope_engine.graph.structure import Parts
from opscope_engine.tensors import TensorInfo

Flaw = tuple[str, int, str]
"""The graph's field, the index in it, and the cause."""


def first_flaw(parts: Parts) -> Flaw | None:
    return next(_flaws(parts), None)


def _flaws(parts: Parts) -> Iterator[Flaw]:
    for index, name in enumerate(parts.inputs):
        if not name or name in parts.constants:
            yield "inputs", index, f"an input has no name of its own: {name!r}"
    defined, named = {*parts.inputs, *parts.constants}, {""}
    for index, node in enumerate(parts.nodes):
        if node.name in named:
            yield "nodes", index, f"a node has no name of its own: {node.name!r}"
        named.add(node.name)
        for name in filter(None, node.outputs):
            if name in defined:
                yield "nodes", index, f"node {node.name!r} ({node.op}) writes tensor {name!r}, which already exists"
            defined.add(name)
    for index, name in enumerate(parts.overridable):
        if name not in parts.constants:
            yield "overridable", index, f"{name!r} is no constant, so no feed can stand in for it"
    for index, (place, point) in enumerate(parts.positions.items()):
        if not all(map(math.isfinite, point)):
            yield "positions", index, f"{place[0]} {place[1]!r} cannot lie at {point}"
    yield from _info_flaws("inputs", parts.inputs, set(parts.inputs))
    yield from _info_flaws("declared", parts.declared, set(parts.outputs))


def _info_flaws(field: str, infos: Mapping[str, TensorInfo], interface: set[str]) -> Iterator[Flaw]:
    bound: dict[int, str] = {}
    for index, (name, info) in enumerate(infos.items()):
        if any(dim == "" or (isinstance(dim, int) and dim < 0) for dim in info.shape or ()):
            yield field, index, f"a size of tensor {name!r} is negative, or a symbol without a name: {info.shape}"
        if (pairs := info.quantization) and not 0 < len(pairs.scale) == len(pairs.zero_point):
            yield field, index, f"tensor {name!r} has {len(pairs.scale)} scales and {len(pairs.zero_point)} zero points"
        if info.binding_id is not None and name in interface and bound.setdefault(info.binding_id, name) != name:
            yield field, index, f"{bound[info.binding_id]!r} and {name!r} both have the binding id {info.binding_id}"
