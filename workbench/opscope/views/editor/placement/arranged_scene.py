"""The scene of a net that is being edited: boxes stay where they are, and each wire joins two ports."""

from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cache
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from opscope.views.editor.placement.arrangement import Arrangement, place_of
from opscope.views.editor.placement.routing import bent_to, curve, extent, route
from opscope.views.editor.ports import Port, drawn_ports, input_ports, output_ports, ports_at_fault
from opscope.views.graph.diagram import Box, Diagram, diagram_of
from opscope.views.graph.layout import STUB_SIZE, Stub
from opscope.views.graph.layout_dot import Point, Size
from opscope.views.graph.scene import Json, Scene, box_size, drawn_boxes, label_edges, legend_of, stub_box
from opscope_engine.graph import Analysis, Node
from opscope_engine.graph.structure import Place, parts_of
from opscope_engine.tensors import Array


class _Wire(NamedTuple):
    """From an output port to an input port. A tensor that a subgraph captures arrives at no `slot`."""

    tail: int
    head: int
    slot: int | None
    tensor: str
    start: Point
    end: Point
    at_fault: bool


class _Drawn(NamedTuple):
    """A box with its ports, but no place yet. The offsets are from its left edge."""

    box: Json
    size: Size
    sources: list[tuple[str, int]]
    sinks: list[tuple[int | None, str, int, bool]]
    """The slot, tensor and offset of each input, and whether it is at fault."""


class _Memory(NamedTuple):
    """An edit leaves nearly all nodes as they were, so their drawings are kept, by node."""

    settled: Mapping[Node, object]
    weights: Set[str]
    drawn: dict[Node, _Drawn]


_MEMORIES: WeakKeyDictionary[Arrangement, _Memory] = WeakKeyDictionary()


def arranged_scene(analysis: Analysis, arrangement: Arrangement) -> Scene:
    diagram, unplaced = _unplaced(analysis, arrangement)
    centres = arrangement.centres(diagram, [each.size for each in unplaced], parts_of(analysis.net).positions)
    boxes: list[Json] = []
    sources: dict[str, tuple[int, Point]] = {}
    for index, (box, (drawn, (width, height), outs, _), (x, y)) in enumerate(
        zip(diagram.boxes, unplaced, centres, strict=True)
    ):
        left, top = round(x - width / 2), round(y - height / 2)
        boxes.append(drawn := drawn.copy())
        drawn["x"], drawn["y"] = left, top
        if box.nodes:
            drawn["first"] = drawn["last"] = box.nodes[0]
        for tensor, offset in outs:
            sources[tensor] = index, (left + offset, top + height)

    extents = cache(lambda: _extents(centres, [each.size for each in unplaced]))
    edges: list[Json] = []
    far: dict[tuple[int, bool, Point], list[_Wire]] = {}
    for wire in _wires(unplaced, boxes, sources):
        tail, head, _, _, start, end, _ = wire
        ends = centres[tail], centres[head]
        if spline := arrangement.splines.get(ends):
            edges.append(_edge(wire, tail, head, bent_to(spline, start, end)))
        elif stubs := arrangement.stubs.get(ends) or arrangement.stubs.get(
            (place_of(diagram.boxes[tail]), place_of(diagram.boxes[head]))
        ):
            for incoming, shift in stubs.items():
                far.setdefault((head if incoming else tail, incoming, shift), []).append(wire)
        else:
            edges.append(_edge(wire, tail, head, route(start, end, extents())))
    for (owner, incoming, (dx, dy)), bundle in far.items():
        edges += _stub_edges(bundle, owner, incoming, (centres[owner][0] + dx, centres[owner][1] + dy), boxes)
    label_edges(analysis, edges, boxes)
    return Scene(diagram, boxes, edges, legend_of(analysis), arrangement.layouts)


def tidy_centres(analysis: Analysis, arrangement: Arrangement, keep_pinned: bool = False) -> dict[Place, Point]:
    """A fresh layout of the whole graph."""
    diagram, unplaced = _unplaced(analysis, arrangement)
    pinned = parts_of(analysis.net).positions if keep_pinned else {}
    return arrangement.lay_out(diagram, [each.size for each in unplaced], pinned) | pinned


def _unplaced(analysis: Analysis, arrangement: Arrangement) -> tuple[Diagram, list[_Drawn]]:
    nodes, settled = analysis.net.nodes, analysis.settled
    diagram = diagram_of(analysis, [()] * len(nodes), frozenset(), arranged=True)
    boxed = {box.name for box in diagram.boxes if not box.nodes and box.kind != "output"}
    boxed.update(name for node in nodes for name in node.outputs)
    weights = analysis.net.constants.keys() - boxed

    memory = _MEMORIES.get(arrangement) or _Memory({}, set(), {})
    changed = weights ^ memory.weights
    kept = {
        node: drawn
        for node, drawn in memory.drawn.items()
        if settled.get(node, False) is memory.settled.get(node) and changed.isdisjoint(node.inputs)
    }
    new = [box for box in diagram.boxes if not box.nodes or nodes[box.nodes[0]] not in kept]
    tensors: dict[Box, _Drawn] = {}
    for box, drawn in zip(new, drawn_boxes(analysis, new), strict=True):
        if box.nodes:
            node = nodes[box.nodes[0]]
            ins, outs = input_ports(analysis, node, weights), output_ports(analysis, node)
            kept[node] = _with_ports(drawn, ins, outs, analysis.captures[node.name])
        elif box.kind == "output":
            port = Port(box.name, box.name, "wired") if box.name in boxed else Port(box.name, "", "needed")
            tensors[box] = _with_ports(drawn, (port,), None)
        else:
            tensors[box] = _with_ports(drawn, None, (Port(box.name, box.name, "wired"),))
    _MEMORIES[arrangement] = _Memory(dict(settled), weights, kept)
    return diagram, [kept[nodes[box.nodes[0]]] if box.nodes else tensors[box] for box in diagram.boxes]


def _with_ports(
    box: Json, ins: tuple[Port, ...] | None, outs: tuple[Port, ...] | None, captured: Sequence[str] = ()
) -> _Drawn:
    box["width"], box["height"] = size = box_size(box)
    drawn = _Drawn(box, size, [], [])
    if outs is not None:
        box["outs"] = drawn_ports(outs, size[0])
        drawn.sources.extend((port.tensor, box["outs"][slot][1]) for slot, port in enumerate(outs) if port.tensor)
    if ins is not None:
        box["ins"] = drawn_ports(ins, size[0])
        if "problem" in box:
            _place_problem(box, ins)
        wired = ((slot, port.tensor) for slot, port in enumerate(ins) if port.state == "wired")
        drawn.sinks.extend((slot, name, box["ins"][slot][1], slot in box.get("faults", ())) for slot, name in wired)
    drawn.sinks.extend((None, name, 6, False) for name in captured)
    return drawn


def _extents(centres: Sequence[Point], sizes: Sequence[Size]) -> Array:
    middle, size = (np.fromiter(chain.from_iterable(pairs), float).reshape(-1, 2) for pairs in (centres, sizes))
    return np.hstack([middle - size / 2, middle + size / 2])


def _put(box: Json, centre: Point, size: Size) -> None:
    left, top, _, _ = extent(centre, size)
    box.update(x=round(left), y=round(top), width=size[0], height=size[1])


def _wires(
    unplaced: Sequence[_Drawn], boxes: Sequence[Json], sources: Mapping[str, tuple[int, Point]]
) -> Iterator[_Wire]:
    for head, (drawn, box) in enumerate(zip(unplaced, boxes, strict=True)):
        for slot, tensor, offset, at_fault in drawn.sinks:
            if tensor in sources:
                tail, start = sources[tensor]
                yield _Wire(tail, head, slot, tensor, start, (box["x"] + offset, box["y"]), at_fault)


def _place_problem(box: Json, ports: Sequence[Port]) -> None:
    if faults := ports_at_fault(ports, box["problem"]):
        box["faults"] = faults
    elif needed := [port.name for port in ports if port.state == "needed"]:
        box["problem"] = f"needs {', '.join(needed)}"


def _edge(wire: _Wire, tail: int, head: int, path: Sequence[int]) -> Json:
    edge: Json = {"from": tail, "to": head, "tensors": (wire.tensor,), "path": path}
    if wire.slot is not None and head == wire.head:
        edge["slot"] = wire.slot
    if wire.at_fault:
        edge["fault"] = True
    return edge


def _stub_edges(wires: Sequence[_Wire], owner: int, incoming: bool, centre: Point, boxes: list[Json]) -> list[Json]:
    """Adds the stub that stands for the far ends of these wires."""
    links = tuple(dict.fromkeys((wire.tail, wire.head) for wire in wires))
    box = stub_box(Stub(owner, incoming, links), list(dict.fromkeys(wire.tensor for wire in wires)), boxes)
    _put(box, centre, STUB_SIZE)
    boxes.append(box)
    stub, top, bottom = len(boxes) - 1, (centre[0], box["y"]), (centre[0], box["y"] + box["height"])
    if incoming:
        return [_edge(wire, stub, owner, curve(bottom, wire.end)) for wire in wires]
    leaving = {wire.tensor: wire for wire in wires}
    return [_edge(wire, owner, stub, curve(wire.start, top)) for wire in leaving.values()]
