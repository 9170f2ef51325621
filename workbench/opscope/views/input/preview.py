"""What an input is about to get, drawn from the very array."""

from typing import Any

import numpy as np
from PIL import Image

from opscope.views.boxes.picture import as_picture, is_picture_shape
from opscope.views.previews import png_bytes
from opscope_engine.data.inputs.reading import Reading
from opscope_engine.tensors import Array, TensorInfo, is_floating, is_integral

_LONGEST_SIDE = 640
_PLANE_SIDE = 96
_COLUMNS = 300
_FIRST_VALUES = 24


def preview(reading: Reading) -> dict[str, Any]:
    array = reading.array
    shown: dict[str, Any] = {"type": str(TensorInfo(array.shape, array.dtype)), "range": "", "planes": []}
    shown |= {"picture": None, "envelope": None, "values": ""}
    is_real = array.size and (is_floating(array.dtype) or is_integral(array.dtype))
    if is_real:
        shown["range"] = _range_text(array)
    if reading.source.kind == "picture":
        shown |= _of_picture(reading)
    elif is_real and is_picture_shape(array.shape):
        shown["picture"] = _png(as_picture(array[0].astype(np.float32)), _LONGEST_SIDE)
    elif is_real and array.size > _FIRST_VALUES:
        shown["envelope"] = _envelope(array)
    else:
        first = array.ravel()[:_FIRST_VALUES].tolist()
        words = [f"{value:.6g}" if isinstance(value, float) else repr(value)[:60] for value in first]
        shown["values"] = ", ".join(words + ["…"] * (array.size > _FIRST_VALUES))
    return shown


def _of_picture(reading: Reading) -> dict[str, Any]:
    """The way back from the array to pixels, so that what a quantisation clips is seen to be lost."""
    made, array = reading.made, reading.array
    assert made.size is not None
    real = array.astype(np.float32)
    if quantization := made.quantization:
        along = [-1] + [1] * (array.ndim - 1 - (quantization.axis or 0) % array.ndim)
        real = (real - np.reshape(quantization.zero_point, along)) * np.reshape(quantization.scale, along)
    stored, real = (_channels_last(values, str(made.layout), made.size) for values in (array, real))
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(real / np.array(made.scale) + np.array(made.mean))
    pixels = np.clip(np.rint(levels), 0, 255).astype(np.uint8)
    names = {"RGB": "RGBA", "BGR": "BGRA"}.get(str(made.channels), ("grey", "grey", "grey", "A"))
    planes = [
        {
            "name": f"{index}: {names[index]}",
            "range": _range_text(stored[..., index]),
            "picture": _png(Image.fromarray(pixels[..., index]), _PLANE_SIDE),
        }
        for index in range(pixels.shape[2] if pixels.shape[2] > 1 else 0)
    ]
    colours = pixels[..., 2::-1] if made.channels == "BGR" else pixels
    return {"picture": _png(as_picture(colours), _LONGEST_SIDE), "planes": planes}


def _channels_last(array: Array, layout: str, size: tuple[int, int]) -> Array:
    """The first picture of the batch, also where the input takes it as one row."""
    first = array[0] if layout.startswith("N") and array.ndim == len(layout) else array
    width, height = size
    if layout.endswith("C"):
        return first.reshape(height, width, -1)
    return first.reshape(-1, height, width).transpose(1, 2, 0)


def _png(picture: Image.Image, longest: int) -> bytes:
    picture.thumbnail((longest, longest))
    return png_bytes(picture, compress_level=1)


def _range_text(array: Array) -> str:
    finite = array[np.isfinite(array)]
    if not finite.size:
        return "no finite values"
    low, high = (f"{float(end):.{3 if abs(float(end)) < 1000 else 6}g}" for end in (finite.min(), finite.max()))
    return f"{low} to {high}".replace("-", "−") + ("" if finite.size == array.size else ", and NaN or Inf")


def _envelope(array: Array) -> list[list[float]]:
    """The least and the greatest value in each stretch of the flattened array, from 0 to 1."""
    values = np.nan_to_num(array.astype(np.float64).ravel(), posinf=0, neginf=0) / 2
    starts = np.linspace(0, values.size, min(values.size, _COLUMNS), endpoint=False).astype(np.int64)
    ends = np.stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)], axis=1)
    span = values.max() - values.min()
    return np.round((ends - values.min()) / span if span else np.full_like(ends, 0.5), 3).tolist()
