"""Cuts a graph into blocks that Graphviz lays out quickly.

Its time grows steeply with a graph's size and with the rows that edges cross. So the vertices are put in a line,
and the line is cut at vertices that no link jumps over. Links that stand in the way of that are left out, to be
shown as a stub at each end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from opscope.views.graph.layout_dot import Link

SMALLEST_BLOCK = 4
"""Small blocks recur, and one that recurs is laid out once."""

LARGEST_BLOCK = 420
FORCED_BLOCK = range(50, 100)
"""Where to cut when the largest block would hold no free cut."""

HUB_LINKS = 4
HUB_REACH = 16
"""A vertex with `HUB_LINKS` links or more, such as an attention mask, keeps only those that cross this few rows."""

ROWS_PER_VERTEX = 4
SPARE_ROWS = 100
"""The links of a block may cross this many rows in all."""


@dataclass(frozen=True)
class Part:
    """A run of vertices and the links drawn among them. It begins with the last vertex of the part before it."""

    vertices: Sequence[int]
    links: Sequence[Link]


def plan(count: int, links: Sequence[Link]) -> list[Part]:
    """Parts for `count` vertices, numbered so that every link goes to a higher one. No link is given twice."""
    sources, targets = _neighbours(count, links)
    depths = [0] * count
    for vertex in range(count):
        depths[vertex] = max((depths[source] + 1 for source in sources[vertex]), default=0)
    rows = _rows(depths, sources, targets)

    def length(link: Link) -> int:
        return rows[link[1]] - rows[link[0]]

    line = _line(depths, sources, targets)
    place = {vertex: position for position, vertex in enumerate(line)}
    near = [link for link in links if len(targets[link[0]]) < HUB_LINKS or length(link) <= HUB_REACH]
    behind, ahead = _neighbours(count, [(place[tail], place[head]) for tail, head in near])
    line_rows = [rows[vertex] for vertex in line]

    parts: list[Part] = []
    start = 0
    while start < count - 1 or (count and not parts):
        end = _next_cut(start, behind, ahead, line_rows)
        inside = [(line[tail], line[head]) for tail in range(start, end) for head in ahead[tail] if head <= end]
        budget = SPARE_ROWS + ROWS_PER_VERTEX * (end - start)
        kept = []
        for link in sorted(inside, key=length):
            budget -= length(link)
            if budget >= 0:
                kept.append(link)
        parts.append(Part(line[start : end + 1], kept))
        start = end
    return parts


def _neighbours(count: int, links: Sequence[Link]) -> tuple[list[list[int]], list[list[int]]]:
    sources: list[list[int]] = [[] for _ in range(count)]
    targets: list[list[int]] = [[] for _ in range(count)]
    for tail, head in links:
        sources[head].append(tail)
        targets[tail].append(head)
    return sources, targets


def _rows(depths: list[int], sources: list[list[int]], targets: list[list[int]]) -> list[int]:
    """About the rows that Graphviz will choose: a side chain sits just above the vertex that it feeds."""
    rows = list(depths)
    for vertex in reversed(range(len(rows))):
        if targets[vertex] and len(targets[vertex]) >= len(sources[vertex]):
            rows[vertex] = min(rows[target] for target in targets[vertex]) - 1
    return rows


def _line(depths: list[int], sources: list[list[int]], targets: list[list[int]]) -> list[int]:
    """Each vertex after its sources, the deepest first, so that side chains come just before their readers."""
    ends = sorted((vertex for vertex, found in enumerate(targets) if not found), key=depths.__getitem__)
    line, seen = [], set()
    stack = [(vertex, False) for vertex in reversed(ends)]
    while stack:
        vertex, expanded = stack.pop()
        if expanded:
            line.append(vertex)
        elif vertex not in seen:
            seen.add(vertex)
            stack.append((vertex, True))
            stack += [(source, False) for source in sorted(sources[vertex], key=lambda at: (depths[at], -at))]
    return line


def _next_cut(start: int, behind: list[list[int]], ahead: list[list[int]], rows: list[int]) -> int:
    """The place in the line at which the block that begins at `start` ends."""
    last = len(rows) - 1
    harm = {}
    jumping, lowest = 0, rows[start]
    for place in range(start + 1, min(start + LARGEST_BLOCK, last) + 1):
        jumping += len(ahead[place - 1]) - sum(source >= start for source in behind[place])
        # A block ends with its cut alone in the last row, which stretches links unless it belongs there anyway.
        harm[place] = jumping + (rows[place] <= lowest) + (not ahead[place])
        lowest = max(lowest, rows[place])
        if place == last or (not harm[place] and place - start >= SMALLEST_BLOCK):
            return place
    return min((start + size for size in FORCED_BLOCK), key=harm.__getitem__) if harm else last
