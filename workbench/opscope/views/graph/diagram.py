"""One graph as boxes and links, with some of its scopes folded. Nothing here has a position yet."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

from opscope.views.graph.folding import Scopes, depth_first, groups_in_order
from opscope.views.graph.layout_dot import Link
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import parts_of, tensors_read

BoxKind = Literal["op", "fold", "input", "output", "outer", "constant", "missing"]


class Box(NamedTuple):
    """`name` is that of a node, a scope or a tensor. `nodes` are positions in run order.

    An `outer` tensor comes from the graph around a subgraph, and a `missing` one from nowhere. A `constant` has a box
    only if it is an output; otherwise it counts as a part of the node that reads it.
    """

    kind: BoxKind
    name: str
    nodes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Diagram:
    """Every link goes from a box to a later one, and carries one tensor or more."""

    boxes: Sequence[Box]
    links: Mapping[Link, Sequence[str]]
    box_of_node: Mapping[str, int]
    box_of_tensor: Mapping[str, int]
    """Where to look for a tensor: its own box, else its producer's, else its first reader's."""


def diagram_of(analysis: Analysis, scopes: Sequence[Scopes], folded: Set[str], arranged: bool = False) -> Diagram:
    """If `arranged`, constants that are placed or unread have boxes too, and an output may stand unconnected."""
    net = analysis.net
    nodes, constants, outputs = net.nodes, net.constants, list(dict.fromkeys(parts_of(net).outputs))
    reads = list(map(tensors_read, nodes))

    # A tensor counts as made only from its producer on, so that even a net with a cycle is drawn without one.
    producers: dict[str, int] = {}
    sources: list[dict[str, int]] = []
    given = []
    for index, node in enumerate(nodes):
        sources.append(made := {})
        for name in reads[index]:
            if name in producers:
                made[name] = producers[name]
            elif name not in constants:
                given.append(name)
        for name in node.outputs:
            producers[name] = index
    producers.pop("", None)

    given += [name for name in outputs if name not in producers]
    inputs = net.inputs
    if arranged:
        used, positions = set(chain.from_iterable(reads)), parts_of(net).positions
        given = [name for name in given if name in used or analysis.find(name)]
        given += [name for name in constants if name not in used or ("constant", name) in positions]
    boxes = [Box(_source_kind(analysis, inputs, name), name) for name in dict.fromkeys([*inputs, *given])]
    source_box = {box.name: index for index, box in enumerate(boxes)}

    needs = [made.values() for made in sources]
    box_at = [0] * len(nodes)
    keys: Sequence[str | int] = range(len(nodes))
    if folded:
        keys = [next((scope for scope in around if scope in folded), index) for index, around in enumerate(scopes)]
    for group in groups_in_order(keys, needs) if folded else zip(depth_first(needs)):
        for index in group:
            box_at[index] = len(boxes)
        if len(group) > 1:
            boxes.append(Box("fold", str(keys[group[0]]), tuple(group)))
        else:
            boxes.append(Box("op", nodes[group[0]].name, tuple(group)))

    box_of_tensor = source_box | {name: box_at[index] for name, index in producers.items()}
    links: dict[Link, tuple[str, ...]] = {}
    for read, made, head in zip(reads, sources, box_at, strict=True):
        for name in read:
            box_of_tensor.setdefault(name, head)
            tail = box_at[made[name]] if name in made else source_box.get(name)
            if tail is not None and tail != head and name not in (carried := links.get((tail, head), ())):
                links[tail, head] = (*carried, name)
    for name in outputs:
        if name in box_of_tensor:
            links[box_of_tensor[name], len(boxes)] = (name,)
        box_of_tensor[name] = len(boxes)
        boxes.append(Box("output", name))

    box_of_node = {node.name: box_at[index] for index, node in enumerate(nodes)}
    return Diagram(boxes, links, box_of_node, box_of_tensor)


def _source_kind(analysis: Analysis, inputs: Mapping[str, object], name: str) -> BoxKind:
    if name in inputs:
        return "input"
    if name in analysis.net.constants:
        return "constant"
    return "outer" if name in analysis.outer else "missing"
