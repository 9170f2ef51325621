"""The commands of the canvas. Each is one step to undo, and works whole or not at all."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar

import numpy as np

from opscope.views.editor import clipboard, wiring
from opscope.views.editor.catalogue import TENSOR_ENTRIES
from opscope.views.editor.fitting import follow_sources, sources_of
from opscope.views.editor.placement.arranged_scene import tidy_centres
from opscope.views.editor.placement.arrangement import Arrangement, place_of
from opscope.views.editor.placement.routing import free_spot
from opscope.views.editor.undo import UndoStack
from opscope.views.editor.wiring import End
from opscope.views.graph.layout_dot import ROW_GAP, Point
from opscope.views.graph.scene import OP_SIZE, TENSOR_SIZE, Scene
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.graph.editing import current_analysis, one_change, place, restore, snapshot
from opscope_engine.graph.structure import Place, parts_of

SNAP = 14
"""A box that lands this near the column of another lines up with it."""
PASTE_GAP = 30
FARTHEST = 1e7


class Editor:
    """`scene` gives the net's outermost graph as it is drawn now."""

    _clipping: ClassVar[clipboard.Clipping | None] = None
    """All canvases of a kernel share it, so that parts can be copied from one net to another."""

    def __init__(self, net: Net, history: UndoStack, scene: Callable[[], Scene]) -> None:
        self.net = net
        self.history = history
        self.arrangement = Arrangement()
        self.recipes: dict[str, tuple[str, int]] = {}
        """The initialiser and the seed last chosen for a constant."""
        self._scene = scene
        self._centres: tuple[Scene | None, dict[Place, Point]] = None, {}

    @property
    def centres(self) -> Mapping[Place, Point]:
        if (scene := self._scene()) is not self._centres[0]:
            pairs = zip(scene.diagram.boxes, scene.boxes, strict=False)
            centres = {place_of(box): (at["x"] + at["width"] / 2, at["y"] + at["height"] / 2) for box, at in pairs}
            self._centres = scene, centres
        return self._centres[1]

    def pin(self) -> None:
        """Write the layout's positions into the net, so that undo and a saved file have them. Nothing moves."""
        positions = parts_of(self.net).positions
        positions |= {at: centre for at, centre in self.centres.items() if at not in positions and at[0] != "missing"}
        self.history.amend()

    @contextmanager
    def change(self) -> Iterator[Net]:
        """Edits made inside are one step. Afterwards, untrained layers follow inputs whose shapes have changed."""
        self.pin()
        before = sources_of(self.net)
        with one_change(self.net):
            yield self.net
            follow_sources(self.net, before)

    def add(self, op: str, domain: str | None, at: Point, after: str | None = None) -> Place:
        """Add an op, or with no `domain` one of the palette's tensors. It may read the tensor `after`, from below."""
        if domain is None and op not in TENSOR_ENTRIES:
            raise InvalidError(f"the palette has no {op!r}; its tensors are {', '.join(TENSOR_ENTRIES)}")
        size, scene = TENSOR_SIZE if domain is None else OP_SIZE, self._scene()
        after = after if domain is not None or op == "Output" else None
        if after and after in scene.diagram.box_of_tensor:
            above = scene.boxes[scene.diagram.box_of_tensor[after]]
            at = above["x"] + above["width"] / 2, above["y"] + above["height"] + ROW_GAP + size[1] / 2
        spot = self._room_for(at, size)
        with self.change() as net:
            if domain is None:
                added = wiring.add_tensor(net, op.lower(), after)
            else:
                added = wiring.add_node(net, op, domain, after)
            place(net, {added: spot})
        return added

    def insert(self, op: str, domain: str, at: Point, tensor: str, into: End | None) -> Place:
        spot = self._room_for(at, OP_SIZE)
        with self.change() as net:
            added = wiring.insert_node(net, op, domain, tensor, into)
            place(net, {added: spot})
        return added

    def connect(self, source: End, target: End) -> None:
        with self.change() as net:
            wiring.connect(net, wiring.tensor_at(net, source), target)

    def move_wire(self, old: End, new: End) -> None:
        with self.change() as net:
            tensor = wiring.tensor_into(net, old)
            writers = [End(("node", n.name), n.outputs.index(tensor)) for n in net.nodes if tensor in n.outputs]
            if old.place[0] == "output":
                # That gives the tensor another name.
                wiring.disconnect(net, old)
            wiring.connect(net, wiring.tensor_at(net, writers[0]) if writers else tensor, new)
            if old.place[0] != "output":
                wiring.disconnect(net, old)

    def disconnect(self, target: End) -> None:
        with self.change() as net:
            wiring.disconnect(net, target)

    def delete(self, places: Collection[Place]) -> None:
        with self.change() as net:
            wiring.delete(net, places)

    def move(self, places: Collection[Place], by: Point, snap: bool = False) -> None:
        centres = self.centres
        moved = {at: _checked((centres[at][0] + by[0], centres[at][1] + by[1])) for at in places if at[0] != "missing"}
        if snap and len(moved) == 1:
            others = [centre for at, centre in centres.items() if at not in moved]
            moved = {at: _snapped(centre, others) for at, centre in moved.items()}
        self.pin()
        place(self.net, moved)

    def tidy(self) -> None:
        self.pin()
        centres = tidy_centres(current_analysis(self.net), self.arrangement)
        place(self.net, {at: centre for at, centre in centres.items() if at[0] != "missing"})

    def copy(self, places: Collection[Place]) -> None:
        Editor._clipping = clipboard.clip(self.net, places, self.centres)

    def paste(self, at: Point | None) -> list[Place]:
        """With its top at `at`, or else beside the originals."""
        clipping = Editor._clipping
        if clipping is None or not clipping.centres:
            raise InvalidError("nothing has been copied yet")
        points = np.array(list(clipping.centres.values()))
        low, high = points.min(axis=0), points.max(axis=0)
        middle, (width, height) = (low + high) / 2, high - low + OP_SIZE
        wish = _checked(tuple(middle) if at is None else (at[0], at[1] + middle[1] - low[1]))
        dx, dy = np.subtract(free_spot(wish, (width + PASTE_GAP, height), self._extents()), middle).round()
        with self.change() as net:
            pasted = clipboard.paste(net, clipping)
            place(net, {copy: (x + dx, y + dy) for copy, (x, y) in pasted.items()})
        return list(pasted)

    def cut(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Keep only the part between these tensors."""
        self.pin()
        restore(self.net, snapshot(self.net.cut(inputs or None, outputs or None)))

    def become(self, other: Net) -> None:
        """Take on another net's contents. The `Net` object stays, so variables that hold it go on being live."""
        self.pin()
        centres = tidy_centres(current_analysis(other), self.arrangement, keep_pinned=True)
        place(other, {at: centre for at, centre in centres.items() if at[0] != "missing"})
        restore(self.net, snapshot(other))

    def _extents(self) -> np.ndarray:
        boxes = self._scene().boxes
        corners = [(box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]) for box in boxes]
        return np.array(corners, float).reshape(-1, 4)

    def _room_for(self, at: Point, size: tuple[int, int]) -> Point:
        return free_spot(_snapped(_checked(at), list(self.centres.values())), size, self._extents())


def _checked(point: Sequence[float]) -> Point:
    if not all(abs(value) < FARTHEST for value in point):
        raise InvalidError(f"{tuple(point)} is off the canvas")
    return round(point[0]), round(point[1])


def _snapped(point: Point, others: Sequence[Point]) -> Point:
    column = [other for other in others if abs(other[0] - point[0]) <= SNAP]
    return min(column, key=lambda other: abs(other[1] - point[1]), default=point)[0], point[1]
