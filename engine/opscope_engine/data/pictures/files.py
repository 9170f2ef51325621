"""Picture files, upright and in plain colours."""

import io
import re
import struct
import warnings
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps

from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.memory import check_room

MOST_PIXELS = 120_000_000

# Pillow knows many more, and reads some of them by running other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "GIF", "TIFF", "PPM")
_MAGIC = re.compile(
    rb"\xff\xd8\xff[\xc0-\xfe]|\x89PNG|BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0|RIFF....WEBP|GIF8[79]a"
    rb"|II\*\0|MM\0\*|II\+\0\x08\0|P[2356]\s+(?:#|\d+\s+\d+\s)",
    re.DOTALL,
)
_PNG_DEPTH = 24
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError, IndexError, OverflowError, struct.error)


@dataclass(frozen=True, eq=False)
class Picture:
    """`image` is RGB, RGBA, L, or F for greys finer than a byte. In each, white is 255."""

    image: Image.Image
    remarks: tuple[str, ...]

    def opaque(self) -> Image.Image:
        if self.image.mode != "RGBA":
            return self.image
        return Image.alpha_composite(Image.new("RGBA", self.image.size, "white"), self.image).convert("RGB")


def is_picture(data: bytes) -> bool:
    return _MAGIC.match(data) is not None


def decode_picture(data: bytes, label: str) -> Picture:
    if not is_picture(data):
        raise FormatError(f"{label} is no JPEG, PNG, BMP, WebP, GIF, TIFF or PPM file")
    try:
        # Our own limit stands in for Pillow's warning.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
            is_deep = image.format == "PNG" and data[_PNG_DEPTH] == 16 and not image.mode.startswith("I")
            return as_plain_picture(image, label, ("Its 16-bit colours are read to 8 bits.",) * is_deep)
    except Image.DecompressionBombError:
        raise _too_large(label, "more") from None
    except _DAMAGE as error:
        cause = "its header cannot be read" if isinstance(error, Image.UnidentifiedImageError) else error
        raise FormatError(f"{label} is a picture, but cut off or damaged: {cause}") from error


def as_plain_picture(image: Image.Image, label: str, remarks: tuple[str, ...] = ()) -> Picture:
    """A copy. The size is checked before a picture that is only opened gets decoded."""
    if 0 in image.size:
        raise FormatError(f"{label} has no pixels")
    if image.width * image.height > MOST_PIXELS:
        raise _too_large(label, f"{image.width:,} × {image.height:,}")
    check_room(image.width * image.height * 4)
    said = list(remarks)
    try:
        if getattr(image, "is_animated", False) and image.format != "MPO":
            said.append("Only one of its frames is used.")
        if image.getexif().get(ExifTags.Base.Orientation) in range(2, 9):
            said.append("Turned upright, as its EXIF data says.")
        plain = _in_plain_mode(ImageOps.exif_transpose(image), image.format, said)
    except (*_DAMAGE, AssertionError) as error:
        raise FormatError(f"{label} is a picture, but cut off or damaged: {error}") from error
    return Picture(plain, tuple(said))


def _too_large(label: str, pixels: str) -> UnsupportedError:
    return UnsupportedError(
        f"{label} is too large: a picture may have {MOST_PIXELS:,} pixels, and it has {pixels}. Shrink it first"
    )


def _in_plain_mode(image: Image.Image, format: str | None, said: list[str]) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion would turn all but the darkest greys white.
        greys = np.nan_to_num(np.asarray(image, np.float32))
        brightest = greys.max()
        is_deep = "16" in image.mode or (format, image.mode) == ("PPM", "I")
        white = 65535 if is_deep or brightest > 255 else 1 if image.mode == "F" and brightest <= 1 else 255
        said.append(f"Its greys are taken to run from 0 to {white:,}.")
        return Image.fromarray(greys / np.float32(white / 255))
    if image.mode == "CMYK":
        said.append("Converted from CMYK, without a colour profile.")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema() != (255, 255):
            return image
    mode = "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)
