"""Previews of text and tensors, for readers without a kernel."""

import base64
import io
import math
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageColor, ImageDraw, ImageFont

from opscope.state.statistics import Statistics, is_real
from opscope.views.inspector.planes import Cursor, heat_map, plane_of
from opscope_engine.data.pictures.heat import heat_colours
from opscope_engine.tensors import Array

WIDTH = 760
MARGIN = 12
LINE = 20
TILE = 112
TILES = 4
LINE_LETTERS = 118
INK, MUTED, ACCENT, RULE = "#212121", "#616161", "#1976d2", "#e0e0e0"


def png_bytes(picture: Image.Image, **options: int) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", **options)
    return file.getvalue()


def png_text(picture: Image.Image) -> str:
    """A picture as a mime bundle holds it."""
    return base64.b64encode(png_bytes(picture)).decode("ascii")


def blank(height: int, font_size: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """A white preview, and the means to draw and write on it."""
    picture = Image.new("RGB", (WIDTH, height), "white")
    draw = ImageDraw.Draw(picture)
    draw.font = ImageFont.load_default(font_size)
    return picture, draw


def paled(colour: str, strength: float) -> tuple[int, ...]:
    """The colour laid over white."""
    return tuple(round(255 - (255 - part) * strength) for part in ImageColor.getrgb(colour))


def captioned(sentences: Sequence[str], picture: Image.Image) -> Image.Image:
    lines = [line for sentence in sentences for line in textwrap.wrap(sentence, LINE_LETTERS)]
    return stacked([text_preview("\n".join(lines)), picture])


def text_preview(text: str, progress: float | None = None) -> Image.Image:
    lines = text.splitlines()
    picture, draw = blank(2 * MARGIN + LINE * len(lines), font_size=13)
    for row, line in enumerate(lines):
        draw.text((MARGIN, MARGIN + LINE * row), line[:200], INK)
    if progress is not None:
        draw.rectangle((0, 0, WIDTH, 2), RULE)
        draw.rectangle((0, 0, round(WIDTH * progress), 2), ACCENT)
    return picture


def tensor_preview(summary: str, array: Array | None, cursor: Cursor, statistics: Statistics | None) -> Image.Image:
    """The summary, over the histogram and the heat maps of a few channels."""
    if array is None or statistics is None or array.size < 2 or not is_real(array.dtype):
        return text_preview(summary)
    picture = Image.new("RGB", (WIDTH, TILE + MARGIN), "white")
    left = WIDTH - TILES * (TILE + MARGIN)
    _draw_histogram(picture, statistics.histogram, left - 2 * MARGIN)
    channels = range(cursor.at("channels"), cursor.size("channels", array.shape))[:TILES]
    for slot, channel in enumerate(channels):
        cells = heat_map(plane_of(array, cursor.moved(channels=channel)), TILE).cells
        picture.paste(heat_tile(cells), (left + slot * (TILE + MARGIN), 0))
    return stacked([text_preview(summary), picture])


def stacked(pictures: Sequence[Image.Image]) -> Image.Image:
    size = max(picture.width for picture in pictures), sum(picture.height for picture in pictures)
    whole = Image.new("RGB", size, "white")
    top = 0
    for picture in pictures:
        whole.paste(picture, (0, top))
        top += picture.height
    return whole


def _draw_histogram(picture: Image.Image, counts: Sequence[int], width: int) -> None:
    draw = ImageDraw.Draw(picture)
    for position, count in enumerate(counts):
        if count:
            left = MARGIN + width * position / len(counts)
            height = TILE * math.sqrt(count / max(counts))
            draw.rectangle((left, TILE - height, left + width / len(counts) - 1, TILE), ACCENT)


def heat_tile(cells: Array) -> Image.Image:
    return Image.fromarray(heat_colours(cells)).resize((TILE, TILE), Image.Resampling.NEAREST)
