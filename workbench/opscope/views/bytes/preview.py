"""Previews of the byte explorer, the round trip and the diff, for readers without a kernel."""

import textwrap
from collections.abc import Sequence

from PIL import Image

from opscope.views.hex.pages import ENDS, KIND_COLOURS, STARTS, window_of
from opscope.views.previews import ACCENT, INK, MARGIN, WIDTH, blank, paled, text_preview
from opscope_engine.formats.byte_map.byte_map import KINDS, ByteMap

COLUMNS, ROWS, CELL, ROW = 16, 14, 24, 20
HEX_LEFT, TEXT_LEFT, LETTER, LEGEND_LEFT = 84, 482, 9, 650
LONGEST_LINE = 112
MUTED = "#757575"
# Pillow's own font, the only one sure to be there, has little beyond ASCII.
_ASCII = str.maketrans({"→": "->", "…": "...", "−": "-", "–": "-", "±": "+-", "›": ">"})


def lines_preview(text: str) -> Image.Image:
    lines = text.translate(_ASCII).encode("ascii", "replace").decode().splitlines()
    wrapped = (textwrap.fill(line, LONGEST_LINE, subsequent_indent=" " * 6, max_lines=3) for line in lines)
    return text_preview("\n".join(wrapped))


def hex_preview(found: ByteMap, cursor: int) -> Image.Image:
    """The rows around the cursor, and the legend."""
    size = len(found.data)
    if not size:
        return Image.new("RGB", (WIDTH, 1), "white")
    rows = -(-size // COLUMNS)
    start = COLUMNS * max(0, min(cursor // COLUMNS - ROWS // 3, rows - ROWS))
    data, styles = window_of(found, start, ROWS * COLUMNS)
    kinds = [kind for kind in KINDS if kind in found.sizes.by_kind]
    picture, draw = blank(ROW * max(min(rows, ROWS), len(kinds)) + MARGIN, font_size=12)
    for position, (byte, style) in enumerate(zip(data, styles, strict=True)):
        row, column = divmod(position, COLUMNS)
        left, top, middle = HEX_LEFT + column * CELL, row * ROW, row * ROW + ROW // 2
        if not column:
            draw.text((HEX_LEFT - 10, middle), f"{start + position:,}", MUTED, anchor="rm")
        cell = (left + bool(style & STARTS), top + 1, left + CELL - 1 - bool(style & ENDS), top + ROW - 2)
        outline = ACCENT if start + position == cursor else None
        draw.rectangle(cell, _tint(KINDS[style & 0x0F]), outline, width=2)
        draw.text((left + CELL // 2, middle), f"{byte:02x}", INK, anchor="mm")
        letter, ink = (chr(byte), INK) if 32 <= byte < 127 else (".", MUTED)
        draw.text((TEXT_LEFT + column * LETTER, middle), letter, ink, anchor="mm")
    for row, kind in enumerate(kinds):
        draw.rectangle((LEGEND_LEFT, row * ROW + 4, LEGEND_LEFT + 11, row * ROW + 15), _tint(kind), KIND_COLOURS[kind])
        draw.text((LEGEND_LEFT + 18, row * ROW + ROW // 2), kind, INK, anchor="lm")
    return picture


def side_by_side(pictures: Sequence[Image.Image]) -> Image.Image:
    """The middle of each picture, in a row."""
    room = WIDTH // len(pictures)
    whole = Image.new("RGB", (WIDTH, max(picture.height for picture in pictures)), "white")
    for slot, picture in enumerate(pictures):
        left = (picture.width - room + MARGIN) // 2
        part = picture.convert("RGB").crop((left, 0, left + room - MARGIN, picture.height))
        whole.paste(part, (slot * room + MARGIN // 2, 0))
    return whole


def _tint(kind: str) -> tuple[int, ...]:
    return paled(KIND_COLOURS[kind], 0.3)
