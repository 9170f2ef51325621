"""Where the boxes of a net lie while it is edited. Whatever an edit does not touch stays where it is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from opscope.views.editor.placement.routing import extent, free_spot
from opscope.views.graph.diagram import Box, Diagram
from opscope.views.graph.layout import Rect, lay_out
from opscope.views.graph.layout_dot import ROW_GAP, Point, Size
from opscope_engine.graph.structure import Place

MANY_NEWCOMERS = 8
"""With more new boxes than this, and more than there are old ones, the graph is laid out afresh."""

Ends: TypeAlias = tuple[Point, Point] | tuple[Place, Place]


def place_of(box: Box) -> Place:
    return "node" if box.kind == "op" else box.kind, box.name


class Arrangement:
    """Remembers what the layout chose, for the boxes that have no position in the net. Positions are centres."""

    def __init__(self) -> None:
        self.layouts = 0
        """How often the whole graph was laid out. A view holds its camera still for as long as this stays."""
        self.splines: dict[Ends, list[int]] = {}
        self.stubs: dict[Ends, dict[bool, Point]] = {}
        """For a link too long to draw: how far its stubs lie from their boxes, by whether they are incoming."""
        self._chosen: dict[Place, Point] = {}
        self._shown: dict[Place, Point] = {}

    def centres(self, diagram: Diagram, sizes: Sequence[Size], pinned: Mapping[Place, Point]) -> list[Point]:
        places = [place_of(box) for box in diagram.boxes]
        self._follow_rename(places, pinned)
        new = [index for index, place in enumerate(places) if place not in pinned and place not in self._chosen]
        if not self.layouts or len(new) > max(MANY_NEWCOMERS, len(places) - len(new)):
            self._chosen = self.lay_out(diagram, sizes, pinned)
        else:
            self._fit_in(new, diagram, sizes, {**self._chosen, **pinned})
        self._shown = {place: pinned.get(place) or self._chosen[place] for place in places}
        return list(self._shown.values())

    def lay_out(self, diagram: Diagram, sizes: Sequence[Size], pinned: Mapping[Place, Point]) -> dict[Place, Point]:
        """Graphviz's centres for all boxes. Its routes are kept where `pinned` has moved both ends alike."""
        self.layouts += 1
        layout, places = lay_out(sizes, list(diagram.links)), [place_of(box) for box in diagram.boxes]
        laid = [_centre(rect) for rect in layout.rects]
        at = [pinned.get(place, centre) for place, centre in zip(places, laid, strict=False)]
        for (tail, head), spline in layout.splines.items():
            if max(tail, head) < len(at) and (shift := _minus(at[tail], laid[tail])) == _minus(at[head], laid[head]):
                self.splines[at[tail], at[head]] = [round(value + shift[axis % 2]) for axis, value in enumerate(spline)]
        for vertex, stub in enumerate(layout.stubs, len(places)):
            for tail, head in stub.links:
                # A move changes the first key, and a rename the second.
                for ends in ((at[tail], at[head]), (places[tail], places[head])):
                    self.stubs.setdefault(ends, {})[stub.incoming] = _minus(laid[vertex], laid[stub.vertex])
        return dict(zip(places, laid, strict=False))

    def _follow_rename(self, places: Sequence[Place], pinned: Mapping[Place, Point]) -> None:
        gone = self._shown.keys() - set(places)
        new = [place for place in places if place not in self._shown and place not in pinned]
        if len(gone) == len(new) == 1 and (old := gone.pop())[0] == new[0][0]:
            self._chosen.setdefault(new[0], self._shown[old])

    def _fit_in(self, new: list[int], diagram: Diagram, sizes: Sequence[Size], known: Mapping[Place, Point]) -> None:
        """Each new box goes under what it reads, or else over what reads it, or else beside the top row."""
        if not new:
            return
        at = {index: known[place] for index, box in enumerate(diagram.boxes) if (place := place_of(box)) in known}
        taken = np.full((len(sizes), 4), np.nan)
        for index, centre in at.items():
            taken[index] = extent(centre, sizes[index])
        sources, readers = defaultdict(list), defaultdict(list)
        for tail, head in diagram.links:
            sources[head].append(tail)
            readers[tail].append(head)
        for index in new:
            step = ROW_GAP + sizes[index][1] / 2
            if above := [source for source in sources[index] if source in at]:
                lowest = max(above, key=lambda source: at[source][1])
                wish = at[lowest][0], taken[lowest, 3] + step
            elif below := [reader for reader in readers[index] if reader in at]:
                wish = at[below[0]][0], taken[below[0], 1] - step
            else:
                wish = min(at.values(), key=lambda centre: centre[1], default=(0, 0))
            x, y = free_spot(wish, sizes[index], taken)
            at[index] = self._chosen[place_of(diagram.boxes[index])] = float(x), float(y)
            taken[index] = extent(at[index], sizes[index])


def _centre(rect: Rect) -> Point:
    return rect.x + rect.width / 2, rect.y + rect.height / 2


def _minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1]
