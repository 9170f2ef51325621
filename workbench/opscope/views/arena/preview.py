"""A preview of an arena's grid, for readers without a kernel. It shows no times, so it is the same each run."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from opscope.views.arena.grid import Grid
from opscope.views.previews import INK, MARGIN, MUTED, WIDTH, blank, captioned

ROW, MOST_ROWS, MOST_COLUMNS, WIDEST = 20, 32, 32, 120
FONT_SIZE = 11

# Fill and ink, as in `frontend/src/arena/arena.css`, and the strokes of a mark around its middle.
STYLES = {
    "passed": ("#e0eef6", "#0072b2", [(-4, 0, -1, 3), (-1, 3, 4, -3)]),
    "wrong": ("#c24a00", "white", [(-3, -3, 3, 3), (-3, 3, 3, -3)]),
    "crashed": ("#7b3294", "white", [(0, -5, 0, 1), (0, 4, 0, 5)]),
    "untested": ("#dcdcdc", INK, [(-4, 0, 4, 0)]),
    "": ("#f5f5f5", INK, []),
}


def arena_preview(text: str, grid: Grid, outcomes: Sequence[str]) -> Image.Image:
    """`outcomes` has an empty string for a case that has not run. A large grid is shown from its first failure."""
    font = ImageFont.load_default(FONT_SIZE)
    failure = next((at for at, outcome in enumerate(outcomes) if outcome not in ("passed", "")), 0)
    rows = _part(failure // grid.columns, math.ceil(len(outcomes) / grid.columns), MOST_ROWS)
    columns = _part(failure % grid.columns, grid.columns, MOST_COLUMNS)
    labels = [*grid.rows[rows.start : rows.stop], *(heading.name for heading in grid.headings)]
    left = MARGIN + min(max((font.getlength(label) + 8 for label in labels), default=0), WIDTH / 3)
    width = min((WIDTH - MARGIN - left) / len(columns), WIDTH if grid.labels else WIDEST)
    picture, draw = blank(ROW * (len(grid.headings) + len(rows)) + MARGIN, FONT_SIZE)

    for line, heading in enumerate(grid.headings):
        draw.text((left - 8, (line + 0.5) * ROW), heading.name, MUTED, anchor="rm")
        first = 0
        for label, count in heading.spans:
            start, stop = (
                left + width * (min(max(at, columns.start), columns.stop) - columns.start)
                for at in (first, first + count)
            )
            if font.getlength(label) < stop - start:
                draw.text(((start + stop) / 2, (line + 0.5) * ROW), label, MUTED, anchor="mm")
            first += count
    for line, row in enumerate(rows, len(grid.headings)):
        if grid.rows:
            draw.text((left - 8, (line + 0.5) * ROW), grid.rows[row], INK, anchor="rm")
        for slot, column in enumerate(columns):
            if (at := row * grid.columns + column) < len(outcomes):
                label = grid.labels[at] if grid.labels else ""
                _draw_case(draw, round(left + slot * width), line * ROW, int(width), outcomes[at], label)
    return captioned(text.splitlines(), picture)


def _part(index: int, size: int, most: int) -> range:
    start = max(0, min(index, size - most)) if index >= most else 0
    return range(start, min(size, start + most))


def _draw_case(draw: ImageDraw.ImageDraw, left: int, top: int, width: int, outcome: str, label: str) -> None:
    fill, ink, strokes = STYLES[outcome]
    draw.rounded_rectangle((left, top, left + width - 3, top + ROW - 3), 2, fill)
    x, y = left + (width - 14 if label else width // 2 - 1), top + ROW // 2 - 1
    for x0, y0, x1, y1 in strokes:
        draw.line((x + x0, y + y0, x + x1, y + y1), ink, 2)
    draw.text((left + 6, y), label, "white" if ink == "white" else INK, anchor="lm")
