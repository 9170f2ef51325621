"""The picture behind the boxes, and the way from the boxes' coordinates to its pixels."""

import os
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from opscope_engine.analysis.nms.inputs import check_choice
from opscope_engine.data.pictures.files import as_plain_picture, decode_picture
from opscope_engine.errors import FormatError, InvalidError, ShapeError
from opscope_engine.files import as_path, read_file
from opscope_engine.tensors import Array, Shape, shape_text

Size: TypeAlias = tuple[float, float]
"""Width, then height."""

LETTERBOXES = ("center", "top_left", "crop")

_CHANNELS = (1, 3, 4)
_LEAST_SIDE = 8


@dataclass(frozen=True)
class Placement:
    """How the picture became the model's input, which is where the boxes' coordinates lie."""

    picture_size: Size | None = None
    normalized: bool = False
    input_size: Size | None = None
    letterbox: str | None = None
    """Where the picture lies in the input if it kept its aspect, or `None` if it was stretched.

    With "crop" its centre fills the input, and the rest lies outside.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.normalized, bool | np.bool_):
            raise InvalidError(f"normalized must be True or False, not {self.normalized!r}")
        if self.letterbox is not None:
            check_choice("letterbox", self.letterbox, LETTERBOXES)
        if self.input_size is not None:
            object.__setattr__(self, "input_size", _checked_size(self.input_size))

    @property
    def model_size(self) -> Size | None:
        """The input's size. If none is stated it is the picture's, or else the square round that, or inside it."""
        if self.input_size or not self.picture_size:
            return self.input_size
        side = min(self.picture_size) if self.letterbox == "crop" else max(self.picture_size)
        return (side, side) if self.letterbox else self.picture_size

    @property
    def frame(self) -> Size | None:
        """The input's size in the boxes' units."""
        return (1, 1) if self.normalized else self.model_size

    def to_picture(self, corners: Array) -> Array:
        scale, shift = self._mapping()
        with np.errstate(over="ignore"):
            return (corners * scale + shift).astype(np.float32)

    def from_picture(self, corners: Array) -> Array:
        scale, shift = self._mapping()
        return (corners - shift) / scale

    def _mapping(self) -> tuple[Array, Array]:
        if self.picture_size is None:
            return np.ones(4), np.zeros(4)
        picture, model = np.array(self.picture_size, float), np.array(self.model_size, float)
        factor = max(model / picture) if self.letterbox == "crop" else min(model / picture)
        shrink = np.full(2, factor) if self.letterbox else model / picture
        padding = (model - picture * shrink) / 2 if self.letterbox in ("center", "crop") else np.zeros(2)
        return np.tile((model if self.normalized else 1) / shrink, 2), np.tile(-padding / shrink, 2)


def _checked_size(given: Any) -> Size:
    sides: Any = [given, given] if np.isscalar(given) else given
    try:
        width, height = map(float, sides)
    except (TypeError, ValueError):
        width = height = 0
    if not (0 < width < 1e9 and 0 < height < 1e9):
        raise InvalidError(f"input_size must be a positive (width, height), not {given!r}")
    return width, height


def as_picture(given: Any) -> Image.Image:
    """An RGB copy of a PIL image, an image file, or an array such as a model is fed."""
    if isinstance(given, Image.Image):
        if 0 in given.size:
            raise InvalidError("the image has no pixels")
        return as_plain_picture(given, "the image").opaque().convert("RGB")
    if isinstance(given, str | os.PathLike):
        try:
            data = read_file(as_path(given, "a picture"), "a picture")
            return decode_picture(data, "it").opaque().convert("RGB")
        except FormatError as error:
            raise FormatError(f"cannot read the image {os.fspath(given)!r}: {error}") from error
    if not hasattr(given, "__array__") or np.asarray(given).dtype.kind not in "biuf":
        raise InvalidError(f"image must be a PIL image, a path or an array of numbers, not this {type(given).__name__}")
    return Image.fromarray(_as_bytes(_channels_last(np.asarray(given)))).convert("RGB")


def is_picture_shape(shape: Shape) -> bool:
    """Whether a model's input is a batch of pictures, NCHW or NHWC."""
    sizes = [size for size in shape if isinstance(size, int)]
    if len(sizes) != 4 or not sizes[0]:
        return False
    return (sizes[1] in _CHANNELS and min(sizes[2:]) >= _LEAST_SIDE) or (
        sizes[3] in _CHANNELS and min(sizes[1:3]) >= _LEAST_SIDE
    )


def _channels_last(array: Array) -> Array:
    pixels = array[0] if array.ndim == 4 and len(array) == 1 else array
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS and len(pixels) in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNELS or not pixels.size:
        raise ShapeError(f"an image must be [H, W], [H, W, 3] or [3, H, W], but this one is {shape_text(array.shape)}")
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]


def _as_bytes(pixels: Array) -> Array:
    """0..1, 0..255 and int8 keep their brightness. Any other range was standardised, and is stretched to fit."""
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    if pixels.dtype == np.int8:
        return np.ascontiguousarray(pixels.astype(np.int16) + 128, np.uint8)
    values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(), values.max()
    if low >= 0 and high <= 255:
        low, high = 0, 1 if high <= 1 else 255
    return np.ascontiguousarray(((values - low) * 255 / ((high - low) or 1)).round().astype(np.uint8))
