"""The graph view without a browser: as text for nbval, and as a picture for readers without a kernel."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from opscope.state.document import Selection
from opscope.views.graph.fonts import legible
from opscope.views.graph.scene import Json, Scene
from opscope.views.graph.viewpoint import Viewpoint
from opscope.views.previews import ACCENT, INK, MUTED, WIDTH, paled
from opscope_engine.units import counted

TALLEST, MARGIN = 480, 20
OVERSAMPLING = 2
FILL_STRENGTH = 0.18
PAPER, LINE, DANGER = "#fafafa", "#9e9e9e", "#d32f2f"


def graph_text(viewpoint: Viewpoint, selection: Selection | None) -> str:
    """Where the view is, and what its panel says."""
    place = "".join(f" › {node!r} {body}" for node, body in viewpoint.path)
    folds = sum(box.kind == "fold" for box in viewpoint.scene.diagram.boxes)
    size = counted(len(viewpoint.graph.net.nodes), "node") + (f", {counted(folds, 'fold')}" if folds else "")
    lines = [f"GraphView of {viewpoint.root.net.name!r}{place}: {size}"]
    details = viewpoint.details(selection)
    if details.kind != "graph":
        lines.append(f"Selected: {details.title} {details.name!r}")
    if details.problem:
        lines.append(f"Fault: {details.problem}")
    for section in details.sections:
        rows = (" ".join(filter(None, (row.label, row.text, *row.notes))) for row in section.rows)
        lines.append(f"{section.title}: {'; '.join(rows)}")
    return "\n".join(lines)


def graph_picture(scene: Scene, marks: Json) -> Image.Image:
    """The view's first screen, or the one around its focus."""
    if not scene.boxes:
        return Image.new("RGB", (WIDTH, 2 * MARGIN), PAPER)
    first = min(scene.boxes, key=lambda box: (box["kind"] not in ("op", "fold"), box["y"]))
    focus = first if marks["focus"] is None else scene.boxes[marks["focus"]]
    top = min(box["y"] for box in scene.boxes) - MARGIN
    bottom = max(box["y"] + box["height"] for box in scene.boxes) + MARGIN
    height = min(bottom - top, TALLEST)
    y = max(top, min(focus["y"] - height // 2, bottom - height))
    rows = [box for box in scene.boxes if y - box["height"] < box["y"] < y + height]
    left, right = min(box["x"] for box in rows), max(box["x"] + box["width"] for box in rows)
    middle = (left + right) // 2 if right - left < WIDTH else focus["x"] + focus["width"] // 2

    sheet = Sheet(middle - WIDTH // 2, y, height)
    edges = [edge for edge in scene.edges if edge["path"][1] < y + height and edge["path"][-1] > y]
    for edge in edges:
        sheet.edge(edge["path"], ACCENT if marks["tensor"] in edge["tensors"] else LINE)
    sheet.labels(edges)
    marked = [scene.boxes[box] for box in (marks["selected"], marks["run"] and marks["run"]["box"]) if box is not None]
    for box in rows:
        sheet.box(box, marked=box in marked)
    return sheet.image.reduce(OVERSAMPLING).quantize(128, Image.Quantize.FASTOCTREE)


class Sheet:
    """Paints in the scene's coordinates."""

    def __init__(self, left: int, top: int, height: int) -> None:
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLING, height * OVERSAMPLING), PAPER)
        self._draw = ImageDraw.Draw(self.image)
        self._corner = np.array([left, top])

    def edge(self, path: Sequence[int], colour: str) -> None:
        points = np.concatenate(list(_flattened(path)))
        self._draw.line(self._pixels(points), fill=colour, width=OVERSAMPLING)
        along = points[-1] - points[-3]
        along = along / (np.hypot(*along) or 1)
        across = np.array([-along[1], along[0]])
        tip = points[-1]
        self._draw.polygon(self._pixels([tip, tip - 7 * along + 3 * across, tip - 7 * along - 3 * across]), colour)

    def labels(self, edges: Sequence[Json]) -> None:
        for text, x, y in (edge["label"] for edge in edges if "label" in edge):
            self.text(text, x, y, size=10, colour=MUTED, room=WIDTH, backed=True)

    def box(self, box: Json, marked: bool) -> None:
        x, y, width, height = box["x"], box["y"], box["width"], box["height"]
        colour = box.get("colour", LINE)
        outline = DANGER if "problem" in box else ACCENT if marked else colour
        self._draw.rounded_rectangle(
            self._pixels([(x, y), (x + width, y + height)]),
            radius=(5 if "note" in box else height // 2 - 1) * OVERSAMPLING,
            fill=paled(colour, FILL_STRENGTH) if "colour" in box else "white",
            outline=outline,
            width=OVERSAMPLING * (1 if outline == colour and not marked else 3),
        )
        middle, room = x + width // 2, width - 14
        if "note" in box:
            self.text(box["title"], middle, y + 13, size=13, colour=INK, room=room)
            self.text(box["note"], middle, y + 28, size=10, colour=MUTED, room=room)
        else:
            self.text(box["title"], middle, y + height // 2, size=10, colour=INK, room=room)
        if "highlight" in box:
            self.text(box["highlight"]["tag"], x + 20, y - 5, size=10, colour=INK, room=room, backed=True)

    def text(self, text: str, x: int, y: int, size: int, colour: str, room: int, backed: bool = False) -> None:
        """One centred line, cut short at its start if it is wider than `room`."""
        kept, font = legible(text[-100:], size * OVERSAMPLING)
        shown = kept
        while kept and font.getlength(shown) > room * OVERSAMPLING:
            kept = kept[1:]
            shown = f"..{kept}"
        [centre] = self._pixels([(x, y)])
        if backed:
            left, top, right, bottom = self._draw.textbbox(centre, shown, font, anchor="mm")
            self._draw.rectangle((left - 4, top - 4, right + 4, bottom + 4), PAPER)
        self._draw.text(centre, shown, colour, font, anchor="mm")

    def _pixels(self, points: object) -> list[tuple[float, float]]:
        return [(x, y) for x, y in ((np.asarray(points) - self._corner) * OVERSAMPLING).tolist()]


def _flattened(path: Sequence[int]) -> Iterator[np.ndarray]:
    """Points along each Bézier of a spline."""
    controls = np.reshape(path, (-1, 2))
    t = np.linspace(0, 1, 16)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    for start in range(0, len(controls) - 3, 3):
        yield weights @ controls[start : start + 4]
