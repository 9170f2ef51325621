"""A diagram with positions, texts and colours: all that is needed to paint it. `graph/scene.ts` has its types."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from opscope.views.graph.diagram import Box, Diagram
from opscope.views.graph.layout import Stub, lay_out
from opscope.views.graph.layout_dot import Size
from opscope.views.graph.palette import TINTS, tint_of
from opscope_engine.graph import Analysis, Node
from opscope_engine.tensors import DType, Shape, TensorInfo
from opscope_engine.units import counted

Json = dict[str, Any]

OP_SIZE = (132, 38)
FOLD_SIZE = (180, 38)
TENSOR_SIZE = (116, 24)
WIDEST_BOX = 240
TITLE_LETTER = 7.6
CAPITAL_LETTER = 9
LABEL_LETTER = 6
LABEL_HEIGHT = 13
LONGEST_LABEL = 24


@dataclass(frozen=True)
class Scene:
    """`boxes` has the diagram's boxes in their order, and then the stubs."""

    diagram: Diagram
    boxes: list[Json]
    edges: list[Json]
    legend: list[Json]
    arrangement: int = 0
    """In scenes that have the same number here, other than 0, a box moves only if the user has moved it."""


def cause_of(analysis: Analysis, node: Node) -> str | None:
    """Why a node cannot work, without the words that say which node it is."""
    problem = analysis.problems.get(node.name)
    return None if problem is None else str(problem).removeprefix(f"node {node.name!r} ({node.op}): ")


def info_of(analysis: Analysis, tensor: str) -> TensorInfo:
    if info := analysis.tensors.get(tensor):
        return info
    value = analysis.find(tensor)
    return TensorInfo(value.shape, value.dtype) if value else TensorInfo()


def scene_of(analysis: Analysis, diagram: Diagram) -> Scene:
    """Positions depend on no shape, so a graph stands still when a run gives it real sizes."""
    boxes = drawn_boxes(analysis, diagram.boxes)
    layout = lay_out([box_size(box) for box in boxes], list(diagram.links))
    carried = dict(diagram.links)
    for vertex, stub in enumerate(layout.stubs, len(boxes)):
        tensors = list(dict.fromkeys(name for link in stub.links for name in diagram.links[link]))
        boxes.append(stub_box(stub, tensors, boxes))
        carried[(vertex, stub.vertex) if stub.incoming else (stub.vertex, vertex)] = tensors
    for box, rect in zip(boxes, layout.rects, strict=True):
        box.update(rect._asdict())

    edges: list[Json] = [
        {"from": link[0], "to": link[1], "tensors": carried[link], "path": spline}
        for link, spline in layout.splines.items()
    ]
    label_edges(analysis, edges, boxes)
    return Scene(diagram, boxes, edges, legend_of(analysis))


def drawn_boxes(analysis: Analysis, boxes: Sequence[Box]) -> list[Json]:
    """With their texts and colours, but no positions yet."""
    nodes = analysis.net.nodes
    openable = dict(reversed(analysis.bodies.keys()))
    holders = {path[0][0] for path, inner in analysis.everywhere() if path and inner.problems}
    return [_box(analysis, box, [nodes[index] for index in box.nodes], openable, holders) for box in boxes]


def legend_of(analysis: Analysis) -> list[Json]:
    present = {tint_of(family) for family in set(analysis.families.values())}
    return [
        {"label": tint.label, "colour": tint.colour, "families": tint.families} for tint in TINTS if tint in present
    ]


def _box(analysis: Analysis, box: Box, nodes: Sequence[Node], openable: dict[str, str], holders: set[str]) -> Json:
    drawn: Json = {"kind": box.kind, "name": box.name, "title": box.name}
    if not nodes:
        return drawn
    drawn |= {"first": box.nodes[0], "last": box.nodes[-1]}
    if box.kind == "op":
        [node] = nodes
        drawn |= {"title": node.op, "note": node.name, "colour": tint_of(analysis.families[node.name]).colour}
        if node.name in openable:
            drawn["opens"] = openable[node.name]
    else:
        shares = Counter(tint_of(analysis.families[node.name]) for node in nodes)
        drawn["note"] = counted(len(nodes), "node")
        drawn["shares"] = [(tint.colour, shares[tint] / len(nodes)) for tint in TINTS if tint in shares]
    for node in nodes:
        cause = cause_of(analysis, node) or (node.name in holders and "a node inside it cannot work")
        if cause:
            return drawn | {"problem": cause if box.kind == "op" else f"{node.name}: {cause}"}
    return drawn


def box_size(box: Json) -> Size:
    width, height = {"op": OP_SIZE, "fold": FOLD_SIZE}.get(box["kind"], TENSOR_SIZE)
    # Widths come in steps, so that like blocks find each other in the layout's cache.
    letter = CAPITAL_LETTER if box["kind"] == "op" and box["title"].isupper() else TITLE_LETTER
    needed = 12 * round((len(box["title"]) * letter + 36) / 12)
    return width if box["kind"] == "fold" else min(max(width, needed), WIDEST_BOX), height


def stub_box(stub: Stub, tensors: Sequence[str], boxes: Sequence[Json]) -> Json:
    far = [link[0] if stub.incoming else link[1] for link in stub.links]
    if stub.incoming:
        title = tensors[0] if len(tensors) == 1 else counted(len(tensors), "tensor")
    else:
        title = boxes[far[0]]["name"] if len(far) == 1 else counted(len(far), "reader")
    return {"kind": "from" if stub.incoming else "to", "name": tensors[0], "title": title, "far": far[0]}


def shape_label(info: TensorInfo) -> str:
    """A shape in few letters, such as `batch×3×?`. Long symbols are cut short before any number is."""
    if info.shape is None:
        return ""
    dims = ["?" if dim is None else dim for dim in info.shape]
    for room in (LONGEST_LABEL, 9, 7, 5, 3, 2):
        short = [f"{dim[: room - 1]}…" if isinstance(dim, str) and len(dim) > room else str(dim) for dim in dims]
        label = "×".join(short) or "scalar"
        if len(label) <= LONGEST_LABEL:
            return label
    return f"{label[: LONGEST_LABEL - 1]}…"


@lru_cache(maxsize=4096, typed=True)
def _edge_texts(shape: Shape | None, dtype: DType | None) -> tuple[str, str]:
    return str(TensorInfo(shape, dtype)), shape_label(TensorInfo(shape, dtype))


def label_edges(analysis: Analysis, edges: list[Json], boxes: Sequence[Json]) -> None:
    """Give each tensor's shape to one of its edges, at a spot that no other label has taken."""
    first: dict[int, Sequence[str]] = {}
    mixed = {edge["from"] for edge in edges if first.setdefault(edge["from"], edge["tensors"]) != edge["tensors"]}
    # By band of rows. A label is listed in its own band and both neighbours.
    taken: dict[int, list[tuple[int, int, float]]] = defaultdict(list)
    labelled = set()
    for edge in edges:
        tail, tensors = edge["from"], edge["tensors"]
        info = info_of(analysis, tensors[0])
        edge["about"], text = _edge_texts(info.shape, info.dtype)
        if len(tensors) > 1:
            text += f" +{len(tensors) - 1}"
        if not text or (key := (tail, *tensors)) in labelled:
            continue
        reach = len(text) * LABEL_LETTER / 2
        for x, y in _spots(edge["path"], boxes[tail], alone=tail not in mixed):
            band = y // LABEL_HEIGHT
            for other_x, other_y, other_reach in taken[band]:
                if abs(x - other_x) < reach + other_reach and abs(y - other_y) < LABEL_HEIGHT:
                    break
            else:
                for row in (band - 1, band, band + 1):
                    taken[row].append((x, y, reach))
                labelled.add(key)
                edge["label"] = (text, x, y)
                break


def _spots(path: Sequence[int], source: Json, alone: bool) -> Iterator[tuple[int, int]]:
    """Under a box with one output; else where the edge nears its end, since edges start close together."""
    if alone:
        yield source["x"] + source["width"] // 2, source["y"] + source["height"] + LABEL_HEIGHT
    for t in (0.6, 0.3):
        weights = ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3)
        x, y = (sum(w * value for w, value in zip(weights, path[axis::2][-4:], strict=True)) for axis in (0, 1))
        yield round(x), round(y)
