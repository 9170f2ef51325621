"""One graph as boxes and links, with some of its scopes folded. Nothing here has a position yet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from opscope.views.graph.folding import Scopes, groups_in_order
from opscope.views.graph.layout_dot import Link
from opscope_engine.graph import Analysis, Node
from opscope_engine.graph.structure import parts_of

BoxKind = Literal["op", "fold", "input", "output", "outer", "constant", "missing"]


@dataclass(frozen=True)
class Box:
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


def tensors_read(analysis: Analysis, node: Node) -> list[str]:
    """A node's inputs and what its subgraphs take from around them, each once."""
    return [name for name in dict.fromkeys((*node.inputs, *analysis.captures.get(node.name, ()))) if name]


def diagram_of(analysis: Analysis, scopes: Sequence[Scopes], folded: Set[str], arranged: bool = False) -> Diagram:
    """If `arranged`, constants that are placed or unread have boxes too, and an output may stand unconnected."""
    net = analysis.net
    nodes, constants, outputs = net.nodes, net.constants, list(dict.fromkeys(parts_of(net).outputs))
    reads = [tensors_read(analysis, node) for node in nodes]

    # A tensor counts as made only from its producer on, so that even a net with a cycle is drawn without one.
    producers: dict[str, int] = {}
    sources: list[dict[str, int]] = []
    for index, node in enumerate(nodes):
        sources.append({name: producers[name] for name in reads[index] if name in producers})
        producers.update((name, index) for name in node.outputs if name)

    given = [name for read, made in zip(reads, sources, strict=True) for name in read if name not in made]
    given = [name for name in given if name not in constants] + [name for name in outputs if name not in producers]
    inputs = net.inputs
    if arranged:
        used, positions = set(chain.from_iterable(reads)), parts_of(net).positions
        given = [name for name in given if name in used or analysis.find(name)]
        given += [name for name in constants if name not in used or ("constant", name) in positions]
    boxes = [Box(_source_kind(analysis, inputs, name), name) for name in dict.fromkeys([*inputs, *given])]
    source_box = {box.name: index for index, box in enumerate(boxes)}

    keys = [next((scope for scope in around if scope in folded), index) for index, around in enumerate(scopes)]
    box_at = {}
    for group in groups_in_order(keys, [list(made.values()) for made in sources]):
        box_at.update(dict.fromkeys(group, len(boxes)))
        if len(group) > 1:
            boxes.append(Box("fold", str(keys[group[0]]), tuple(group)))
        else:
            boxes.append(Box("op", nodes[group[0]].name, tuple(group)))

    box_of_tensor = source_box | {name: box_at[index] for name, index in producers.items()}
    links: dict[Link, dict[str, None]] = defaultdict(dict)
    for index, read in enumerate(reads):
        for name in read:
            box_of_tensor.setdefault(name, box_at[index])
            tail = box_at[sources[index][name]] if name in sources[index] else source_box.get(name)
            if tail is not None and tail != box_at[index]:
                links[tail, box_at[index]][name] = None
    for name in outputs:
        if name in box_of_tensor:
            links[box_of_tensor[name], len(boxes)][name] = None
        box_of_tensor[name] = len(boxes)
        boxes.append(Box("output", name))

    box_of_node = {node.name: box_at[index] for index, node in enumerate(nodes)}
    return Diagram(boxes, {link: tuple(names) for link, names in links.items()}, box_of_node, box_of_tensor)


def _source_kind(analysis: Analysis, inputs: Mapping[str, object], name: str) -> BoxKind:
    if name in inputs:
        return "input"
    if name in analysis.net.constants:
        return "constant"
    return "outer" if name in analysis.outer else "missing"
