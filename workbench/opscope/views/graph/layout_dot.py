"""Graphviz's layout of one block. It sees only numbers, so no name from a model can break the DOT."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import graphviz
import pygraphviz

Point: TypeAlias = tuple[float, float]
Size: TypeAlias = tuple[int, int]
Link: TypeAlias = tuple[int, int]

POINTS_PER_INCH = 72
ROW_GAP = 34
COLUMN_GAP = 22

# Graphviz keeps its state in globals.
_GRAPHVIZ = threading.Lock()


@dataclass(frozen=True)
class Block:
    """Vertices, each after those that link to it. `top` and `bottom` are the ones shared with the next blocks."""

    sizes: tuple[Size, ...]
    links: tuple[Link, ...]
    top: int | None
    bottom: int | None


@dataclass(frozen=True)
class BlockLayout:
    """A centre for each vertex and a cubic Bézier spline for each link, with y growing downwards."""

    centres: tuple[Point, ...]
    splines: tuple[tuple[Point, ...], ...]


@lru_cache(maxsize=2048)
def lay_out_block(block: Block) -> BlockLayout:
    source = _dot_source(block)
    with _GRAPHVIZ:
        graph = pygraphviz.AGraph(string=source)
        plain = graph.draw(format="plain", prog="dot").decode("ascii")
        graph.close()

    centres, splines = {}, {}
    for kind, *fields in map(str.split, plain.replace("\\\n", "").splitlines()):
        if kind == "node":
            [centres[int(fields[0])]] = _points(fields[1:3])
        elif kind == "edge":
            splines[int(fields[0]), int(fields[1])] = _points(fields[3 : 3 + 2 * int(fields[2])])
    return BlockLayout(
        tuple(centres[vertex] for vertex in range(len(block.sizes))),
        # Graphviz gives up on a spline now and then.
        tuple(splines.get(link) or _plain_curve(block, centres, link) for link in block.links),
    )


def _points(inches: list[str]) -> tuple[Point, ...]:
    numbers = [float(text) * POINTS_PER_INCH for text in inches]
    return tuple((x, -y) for x, y in zip(numbers[::2], numbers[1::2], strict=True))


def _plain_curve(block: Block, centres: dict[int, Point], link: Link) -> tuple[Point, ...]:
    (x0, y0), (x1, y1) = centres[link[0]], centres[link[1]]
    y0, y1 = y0 + block.sizes[link[0]][1] / 2, y1 - block.sizes[link[1]][1] / 2
    return (x0, y0), (x0, (y0 + y1) / 2), (x1, (y0 + y1) / 2), (x1, y1)


def _inches(points: float) -> str:
    return f"{points / POINTS_PER_INCH:.4f}"


def _dot_source(block: Block) -> str:
    dot = graphviz.Digraph(
        # The two limits cap the passes that refine positions and untangle edges.
        graph_attr={"ranksep": _inches(ROW_GAP), "nodesep": _inches(COLUMN_GAP), "nslimit": "4", "mclimit": "0.5"},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"dir": "none"},
    )
    # `Digraph.node` and `.edge` spend more time on quoting than Graphviz does on the layout, and numbers need none.
    dot.body += [f"{vertex} [width={_inches(w)} height={_inches(h)}]\n" for vertex, (w, h) in enumerate(block.sizes)]
    spine = _spine(block)
    dot.body += [f"{tail} -> {head} [weight={12 if (tail, head) in spine else 1}]\n" for tail, head in block.links]
    ends = ((block.top, "min"), (block.bottom, "sink"))
    dot.body += [f"{{rank={rank} {vertex}}}\n" for vertex, rank in ends if vertex is not None]
    return str(dot.source)


def _spine(block: Block) -> set[Link]:
    """The longest path from top to bottom. Drawn straight, it keeps a deep net from drifting sideways."""
    lengths = [0] * len(block.sizes)
    if block.top is not None:
        lengths[block.top] = len(lengths)
    previous: dict[int, int] = {}
    for tail, head in sorted(block.links):
        if lengths[tail] + 1 > lengths[head]:
            lengths[head], previous[head] = lengths[tail] + 1, tail
    vertex = lengths.index(max(lengths)) if block.bottom is None else block.bottom
    spine = set()
    while vertex in previous:
        spine.add((previous[vertex], vertex))
        vertex = previous[vertex]
    return spine
