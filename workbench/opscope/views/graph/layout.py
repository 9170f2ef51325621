"""Places boxes and routes the links between them, from top to bottom, one block at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opscope.views.graph.layout_dot import Block, Link, Point, Size, lay_out_block
from opscope.views.graph.layout_plan import Part, plan

STUB_SIZE = (116, 20)
SEPARATE_STUBS = 2
"""A vertex with more links than this that come from afar has one stub for them all."""


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Stub:
    """A tag beside `vertex` that stands for the far end of links too long to draw."""

    vertex: int
    incoming: bool
    links: tuple[Link, ...]


@dataclass(frozen=True)
class Layout:
    """`rects` has the given vertices, then one for each stub. `splines` has the links drawn, the stubs' included."""

    rects: list[Rect]
    stubs: list[Stub]
    splines: dict[Link, list[int]]
    """Cubic Béziers, as x, y, x, y…"""


def lay_out(sizes: Sequence[Size], links: Sequence[Link]) -> Layout:
    """Vertices are numbered so that every link goes to a higher one, and no link is given twice."""
    parts = plan(len(sizes), links)
    drawn = {link for part in parts for link in part.links}
    stubs = _stubs([link for link in links if link not in drawn])
    beside: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for vertex, stub in enumerate(stubs, len(sizes)):
        beside[stub.vertex, stub.incoming].append(vertex)
    all_sizes = [*sizes, *[STUB_SIZE] * len(stubs)]

    centres: dict[int, Point] = {}
    splines = {}
    for part in parts:
        top = None if part is parts[0] else part.vertices[0]
        bottom = None if part is parts[-1] else part.vertices[-1]
        whole = _with_stubs(part, beside, top, bottom)
        number = {vertex: index for index, vertex in enumerate(whole.vertices)}
        placed = lay_out_block(
            Block(
                tuple(all_sizes[vertex] for vertex in whole.vertices),
                tuple((number[tail], number[head]) for tail, head in whole.links),
                None if top is None else number[top],
                None if bottom is None else number[bottom],
            )
        )
        dx, dy = (0.0, 0.0) if top is None else _offset(placed.centres[number[top]], centres[top])
        for vertex, (x, y) in zip(whole.vertices, placed.centres, strict=True):
            centres[vertex] = (x + dx, y + dy)
        for link, spline in zip(whole.links, placed.splines, strict=True):
            splines[link] = [round(value) for x, y in spline for value in (x + dx, y + dy)]
    return Layout([_rect(centres[vertex], size) for vertex, size in enumerate(all_sizes)], stubs, splines)


def _offset(start: Point, end: Point) -> Point:
    return end[0] - start[0], end[1] - start[1]


def _rect(centre: Point, size: Size) -> Rect:
    return Rect(round(centre[0] - size[0] / 2), round(centre[1] - size[1] / 2), *size)


def _stubs(left_out: Sequence[Link]) -> list[Stub]:
    leaving, arriving = defaultdict(list), defaultdict(list)
    for link in left_out:
        leaving[link[0]].append(link)
        arriving[link[1]].append(link)
    stubs = [Stub(vertex, False, tuple(links)) for vertex, links in leaving.items()]
    for vertex, links in arriving.items():
        groups = [links] if len(links) > SEPARATE_STUBS else [[link] for link in links]
        stubs += [Stub(vertex, True, tuple(group)) for group in groups]
    return stubs


def _with_stubs(part: Part, beside: dict[tuple[int, bool], list[int]], top: int | None, bottom: int | None) -> Part:
    """A shared vertex has its incoming stubs in the block above it, and its outgoing one in the block below."""
    vertices, links = [], list(part.links)
    for vertex in part.vertices:
        above = [] if vertex == top else beside.get((vertex, True), [])
        below = [] if vertex == bottom else beside.get((vertex, False), [])
        vertices += [*above, vertex, *below]
        links += [(stub, vertex) for stub in above] + [(vertex, stub) for stub in below]
    return Part(vertices, links)
