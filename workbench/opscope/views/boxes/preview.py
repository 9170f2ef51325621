"""A case as a picture, for files and for readers without a kernel."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from opscope.views.boxes.case import Case, described
from opscope.views.boxes.messages import colour_number
from opscope.views.previews import INK, MUTED
from opscope_engine.analysis.nms.explanation import KEPT, fate_codes, rival, tally
from opscope_engine.tensors import Array

# The colours of `frontend/src/boxes/paint.ts`.
COLOURS = ("#14b8e6", "#ff9224", "#3ecf5e", "#ff5a52", "#a585ff", "#f2c511", "#19d3b5", "#c98f5e", "#6f9bff", "#a8d129")
DIFFERENT = "#ff2bd1"
RULE = "#e6e6e6"

WIDTH, HEIGHT, GAP, CAPTION = 760, 440, 8, 40
_MOST_LABELS = 300


@dataclass(frozen=True)
class _Window:
    """The part of the picture's plane that a pane shows."""

    origin: Array
    scale: float
    size: tuple[int, int]

    def place(self, corners: Array) -> Array:
        placed = (corners.astype(float) - np.tile(self.origin, 2)) * self.scale
        ordered = np.hstack([np.minimum(placed[:, :2], placed[:, 2:]), np.maximum(placed[:, :2], placed[:, 2:])])
        return np.clip(ordered, -4, max(self.size) + 4).round()


def preview(
    case: Case, picture: Image.Image | None, selected: int | None, visible: Collection[int], zoom: int = 1
) -> Image.Image:
    """Each side under its caption. `visible` holds the fates to draw."""
    count = len(case.sides)
    window = _window(case, zoom * (WIDTH - GAP * (count - 1)) // count, zoom * HEIGHT)
    font = ImageFont.load_default(11 * zoom)
    captions = [
        (described(settings), tally(told)) for settings, told in zip(case.sides, case.explanations, strict=True)
    ]
    column = max(window.size[0], *(math.ceil(font.getlength(line)) + 8 * zoom for lines in captions for line in lines))
    whole = Image.new("RGB", (count * (column + GAP) - GAP, window.size[1] + CAPTION * zoom), "white")
    for side, (heading, counts) in enumerate(captions):
        pane = _backdrop(picture, window, font)
        _draw_boxes(pane, case, side, window, selected, visible, zoom)
        left = side * (column + GAP)
        whole.paste(pane, (left, CAPTION * zoom))
        draw = ImageDraw.Draw(whole)
        draw.text((left + 4 * zoom, 4 * zoom), heading, INK, font)
        draw.text((left + 4 * zoom, 20 * zoom), counts, MUTED, font)
    return whole


def _window(case: Case, width: int, height: int) -> _Window:
    if case.placement.picture_size:
        low, span = np.zeros(2), np.array(case.placement.picture_size, float)
    else:
        points = case.picture_boxes[np.isfinite(case.picture_boxes).all(axis=1)].reshape(-1, 2).astype(float)
        low, high = (points.min(axis=0), points.max(axis=0)) if len(points) else (np.zeros(2), np.full(2, 100.0))
        margin = (max(high - low) or 1) * 0.12
        low, span = low - margin, high - low + 2 * margin
        height = height * 3 // 4
    scale = float(min(width / span[0], height / span[1]))
    return _Window(low, scale, (max(round(span[0] * scale), 1), max(round(span[1] * scale), 1)))


def _backdrop(
    picture: Image.Image | None, window: _Window, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> Image.Image:
    if picture is not None:
        return picture.resize(window.size, Image.Resampling.NEAREST if window.scale >= 3 else Image.Resampling.LANCZOS)
    pane = Image.new("RGB", window.size, "#fafafa")
    draw = ImageDraw.Draw(pane)
    wish = max(window.size) / 8 / window.scale
    decade = 10.0 ** math.floor(math.log10(wish))
    step = next(decade * times for times in (1, 2, 5, 10) if decade * times >= wish)
    for axis in (0, 1):
        first = math.ceil(window.origin[axis] / step)
        for tick in range(first, first + 9):
            at = (tick * step - window.origin[axis]) * window.scale
            draw.line((0, at, pane.width, at) if axis else (at, 0, at, pane.height), RULE)
            if at > 16:
                draw.text((2, at + 1) if axis else (at + 3, 1), f"{tick * step:g}", MUTED, font)
    return pane


def _draw_boxes(
    pane: Image.Image,
    case: Case,
    side: int,
    window: _Window,
    selected: int | None,
    visible: Collection[int],
    zoom: int,
) -> None:
    explanation, classes = case.explanations[side], case.candidates.classes
    finite = np.asarray(np.isfinite(case.picture_boxes).all(axis=1))
    placed = window.place(np.nan_to_num(case.picture_boxes))
    codes, font = fate_codes(explanation), ImageFont.load_default(10 * zoom)

    def colour(box: int) -> str:
        return COLOURS[0 if classes is None else colour_number(int(classes[box]))]

    # On a layer of their own, the many faint boxes of one cluster do not add up to a solid one.
    faint = Image.new("RGBA", pane.size)
    draw = ImageDraw.Draw(faint)
    for box in np.flatnonzero(finite & (codes != KEPT) & np.isin(codes, list(visible))).tolist():
        draw.rectangle(placed[box].tolist(), outline=(*ImageColor.getrgb(colour(box)), 100), width=zoom)
    pane.paste(faint, mask=faint)
    draw = ImageDraw.Draw(pane, "RGBA")
    kept = explanation.kept[finite[explanation.kept]].tolist() if KEPT in visible else []
    for box in reversed(kept):
        draw.rectangle(placed[box].tolist(), outline=colour(box), width=2 * zoom)
    for box in case.differences[finite[case.differences]].tolist():
        opacity, line = (255, 2) if codes[box] == KEPT else (110, 1)
        draw.rectangle(placed[box].tolist(), outline=(*ImageColor.getrgb(DIFFERENT), opacity), width=line * zoom)
    if selected is not None and finite[selected]:
        if (nearest := rival(explanation, selected)) and finite[nearest[0]]:
            pair = placed[[selected, nearest[0]]]
            low, high = pair[:, :2].max(axis=0), pair[:, 2:].min(axis=0)
            if (low < high).all():
                draw.rectangle([*low, *high], fill=(*ImageColor.getrgb(colour(selected)), 70))
        corner = (placed[selected, 0], placed[selected, 3] + 4 * zoom)
        draw.text(corner, f"box {selected}", INK, font, stroke_width=2 * zoom, stroke_fill="white")

    # A label may lie on a large box, but would hide a small one.
    taken = placed[kept] + np.array([2, 2, -2, -2]) * zoom
    taken = taken[taken[:, 3] - taken[:, 1] < 32 * zoom]
    for box in kept[:_MOST_LABELS]:
        name = "" if classes is None else case.class_name(int(classes[box]))[:30] + ": "
        text = f"{name}{explanation.scores[box]:.2f}".replace("\n", " ")
        width, height = font.getlength(text) + 5 * zoom, 13 * zoom
        left, top = max(min(placed[box, 0], window.size[0] - width), 0), max(placed[box, 1] - height, 0)
        chip = np.array([left, top, left + width, top + height])
        if not ((taken[:, :2] < chip[2:]) & (taken[:, 2:] > chip[:2])).all(axis=1).any():
            taken = np.vstack([taken, chip])
            draw.rectangle(chip.tolist(), fill=colour(box))
            draw.text((left + 3 * zoom, top + zoom), text, "#111111", font)
