"""The scene of a net that is being edited: boxes stay where they are, and each wire joins two ports."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opscope.views.editor.placement.arrangement import Arrangement, place_of
from opscope.views.editor.placement.routing import bent_to, curve, extent, route
from opscope.views.editor.ports import Port, drawn_ports, input_ports, output_ports, ports_at_fault
from opscope.views.graph.diagram import Diagram, diagram_of
from opscope.views.graph.layout import STUB_SIZE, Stub
from opscope.views.graph.layout_dot import Point, Size
from opscope.views.graph.scene import Json, Scene, box_size, drawn_boxes, label_edges, legend_of, stub_box
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import Place, parts_of


class _Wire(NamedTuple):
    """From an output port to an input port. A tensor that a subgraph captures arrives at no `slot`."""

    tail: int
    head: int
    slot: int | None
    tensor: str
    start: Point
    end: Point
    at_fault: bool


def arranged_scene(analysis: Analysis, arrangement: Arrangement) -> Scene:
    diagram, boxes, sizes = _unplaced(analysis)
    centres = arrangement.centres(diagram, sizes, parts_of(analysis.net).positions)
    for box, centre, size in zip(boxes, centres, sizes, strict=True):
        _put(box, centre, size)
    wires = list(_wires(analysis, diagram, boxes))
    extents = np.array([extent(centre, size) for centre, size in zip(centres, sizes, strict=True)]).reshape(-1, 4)

    places = [place_of(box) for box in diagram.boxes]
    edges: list[Json] = []
    far: dict[tuple[int, bool, Point], list[_Wire]] = {}
    for wire in wires:
        ends = centres[wire.tail], centres[wire.head]
        if spline := arrangement.splines.get(ends):
            edges.append(_edge(wire, wire.tail, wire.head, bent_to(spline, wire.start, wire.end)))
        elif stubs := arrangement.stubs.get(ends) or arrangement.stubs.get((places[wire.tail], places[wire.head])):
            for incoming, offset in stubs.items():
                far.setdefault((wire.head if incoming else wire.tail, incoming, offset), []).append(wire)
        else:
            edges.append(_edge(wire, wire.tail, wire.head, route(wire.start, wire.end, extents)))
    for (owner, incoming, (dx, dy)), bundle in far.items():
        edges += _stub_edges(bundle, owner, incoming, (centres[owner][0] + dx, centres[owner][1] + dy), boxes)
    label_edges(analysis, edges, boxes)
    return Scene(diagram, boxes, edges, legend_of(analysis), arrangement.layouts)


def tidy_centres(analysis: Analysis, arrangement: Arrangement, keep_pinned: bool = False) -> dict[Place, Point]:
    """A fresh layout of the whole graph."""
    diagram, _, sizes = _unplaced(analysis)
    pinned = parts_of(analysis.net).positions if keep_pinned else {}
    return arrangement.lay_out(diagram, sizes, pinned) | pinned


def _unplaced(analysis: Analysis) -> tuple[Diagram, list[Json], list[Size]]:
    diagram = diagram_of(analysis, [()] * len(analysis.net.nodes), frozenset(), arranged=True)
    boxes = drawn_boxes(analysis, diagram)
    return diagram, boxes, [box_size(box) for box in boxes]


def _put(box: Json, centre: Point, size: Size) -> None:
    left, top, _, _ = extent(centre, size)
    box.update(x=round(left), y=round(top), width=size[0], height=size[1])


def _wires(analysis: Analysis, diagram: Diagram, boxes: Sequence[Json]) -> Iterator[_Wire]:
    """Gives the boxes their ports, as `ins` and `outs`, and yields the wires between them."""
    nodes = analysis.net.nodes
    sources: dict[str, tuple[int, Point]] = {}
    for index, (box, drawn) in enumerate(zip(diagram.boxes, boxes, strict=True)):
        if box.kind != "output":
            ports = output_ports(analysis, nodes[box.nodes[0]]) if box.nodes else (Port(box.name, box.name, "wired"),)
            drawn["outs"] = drawn_ports(ports, drawn["width"])
            for port, (_, offset, _) in zip(ports, drawn["outs"], strict=True):
                sources[port.tensor] = index, (drawn["x"] + offset, drawn["y"] + drawn["height"])
    sources.pop("", None)
    weights = analysis.net.constants.keys() - sources.keys()

    for index, (box, drawn) in enumerate(zip(diagram.boxes, boxes, strict=True)):
        if box.kind == "output":
            ports = (Port(box.name, box.name, "wired") if box.name in sources else Port(box.name, "", "needed"),)
        elif box.kind == "op":
            ports = input_ports(analysis, nodes[box.nodes[0]], weights)
        else:
            continue
        drawn["ins"] = drawn_ports(ports, drawn["width"])
        if "problem" in drawn:
            _place_problem(drawn, ports)
        for slot, port in enumerate(ports):
            if port.tensor in sources:
                (tail, start), end = sources[port.tensor], (drawn["x"] + drawn["ins"][slot][1], drawn["y"])
                yield _Wire(tail, index, slot, port.tensor, start, end, slot in drawn.get("faults", ()))
        for tensor in analysis.captures[box.name] if box.nodes else ():
            if tensor in sources:
                tail, start = sources[tensor]
                yield _Wire(tail, index, None, tensor, start, (drawn["x"] + 6, drawn["y"]), False)


def _place_problem(box: Json, ports: Sequence[Port]) -> None:
    if faults := ports_at_fault(ports, box["problem"]):
        box["faults"] = faults
    elif needed := [port.name for port in ports if port.state == "needed"]:
        box["problem"] = f"needs {', '.join(needed)}"


def _edge(wire: _Wire, tail: int, head: int, path: list[int]) -> Json:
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
