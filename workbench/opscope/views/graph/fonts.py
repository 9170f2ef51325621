"""A font that has the letters of a name. Pillow's own, the only one sure to be there, has little beyond ASCII."""

from contextlib import suppress
from functools import cache, lru_cache

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_SYMBOLS = str.maketrans({"µ": "u", "×": "x", "…": "..", "−": "-", "±": "+-"})
_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSans-Regular.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc"),
    *("Arial Unicode.ttf", "Hiragino Sans GB.ttc"),
    *("segoeui.ttf", "msyh.ttc", "YuGothR.ttc", "malgun.ttf"),
)
"""Of Linux, macOS and Windows. Pillow looks for them in the system's folders."""


def legible(text: str, size: int) -> tuple[str, Font]:
    """The text, and the font with most of its letters. Any other letter is written as its code, such as `\\u5c64`."""
    text = text.translate(_SYMBOLS)
    fonts = [_own_font(size), *([] if text.isascii() else _system_fonts(size))]
    font = max(fonts, key=lambda font: sum(_has(font, letter) for letter in text))
    return "".join(letter if _has(font, letter) else ascii(letter)[1:-1] for letter in text), font


@cache
def _own_font(size: int) -> Font:
    return ImageFont.load_default(size)


@cache
def _system_fonts(size: int) -> list[Font]:
    fonts: list[Font] = []
    for name in _SYSTEM_FONTS:
        with suppress(OSError):
            fonts.append(ImageFont.truetype(name, size))
    return fonts


@lru_cache(maxsize=4096)
def _has(font: Font, letter: str) -> bool:
    """A font draws all letters that it lacks alike."""
    if letter.isascii() or not letter.isprintable():
        return letter.isprintable()
    return bytes(font.getmask(letter)) != bytes(font.getmask("\U0010fffd"))
