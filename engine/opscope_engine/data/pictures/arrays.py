"""A picture as the array that an input takes."""

from dataclasses import replace

import numpy as np
from PIL import Image

from opscope_engine.data.inputs.quantizing import quantization_for, quantized
from opscope_engine.data.inputs.settings import PRESETS, Assumptions, Settings
from opscope_engine.data.pictures.files import Picture
from opscope_engine.data.pictures.shapes import Frame, Size, frame_for
from opscope_engine.errors import FeedError
from opscope_engine.graph.structure import Graph
from opscope_engine.memory import check_fits, check_room
from opscope_engine.tensors import Array, DType, Quantization, TensorInfo, is_integral

GREY_FILL = 114
"""What the YOLO family is trained with."""


def picture_array(
    picture: Picture, net: Graph, name: str, info: TensorInfo, given: Settings, assumed: Assumptions
) -> tuple[Array, Settings]:
    """The values, and each setting as it was used."""
    assumed += [("", remark) for remark in picture.remarks]
    own, dtype = picture.image.size, np.dtype(np.float32) if info.dtype is None else info.dtype
    frame = frame_for(net, name, info, own, given, assumed)
    if frame.batch > 1:
        assumed.append(("", f"The picture is repeated for each of the batch's {frame.batch} items."))
    check_room(check_fits(name, frame.shape, np.dtype(np.float64)))
    settings = replace(
        given,
        size=frame.size,
        layout=frame.layout,
        fit=given.fit or "stretch",
        fill=GREY_FILL if given.fill is None else given.fill,
        channels="gray" if frame.channels == 1 else given.channels or "RGB",
    )
    if given.fit is None and own != frame.size:
        verb = "Resized" if abs(own[0] * frame.size[1] / (own[1] * frame.size[0]) - 1) < 0.01 else "Stretched"
        assumed.append(("fit", f"{verb} from {own[0]} × {own[1]} to {frame.size[0]} × {frame.size[1]}."))
    if given.fill is None and str(given.fit).startswith("letterbox"):
        assumed.append(("fill", f"The bars are grey, {GREY_FILL}."))
    pixels = _pixels(picture, frame, settings, assumed)
    if given.channels is None and frame.channels > 1:
        assumed.append(("channels", "Colours are in RGB order."))

    quantization = quantization_for(name, info, given)
    settings = _with_mean_and_scale(settings, frame.channels, dtype, quantization, assumed)
    assert settings.mean is not None
    assert settings.scale is not None
    real = _laid_out((pixels - np.array(settings.mean)) * np.array(settings.scale), frame, info)
    if quantization:
        array = quantized(real, dtype, quantization, given, assumed)
    elif is_integral(dtype):
        _check_whole(name, info, settings.mean, settings.scale)
        array = np.rint(real)
    else:
        array = real
    return array, replace(settings, quantization=quantization)


def _pixels(picture: Picture, frame: Frame, settings: Settings, assumed: Assumptions) -> Array:
    """`[height, width, channels]`, from 0 to 255."""
    image = picture.image if frame.channels == 4 else picture.opaque()
    if image is not picture.image:
        assumed.append(("", "Its transparent parts are laid on white."))
    if settings.channels == "gray" and image.mode in ("RGB", "RGBA"):
        if frame.channels == 1:
            assumed.append(("", "Turned grey, since the input has one channel."))
        image = image.convert("L") if image.mode == "RGB" else image.convert("LA").convert("RGBA")
    pixels = np.atleast_3d(_fitted(image, frame.size, str(settings.fit), settings.fill or 0))
    if pixels.shape[2] == 1 and frame.channels > 1:
        pixels = np.repeat(pixels, 3, axis=2)
    if pixels.shape[2] < frame.channels:
        assumed.append(("", "The fourth channel is alpha, and all is opaque."))
        pixels = np.pad(pixels, ((0, 0), (0, 0), (0, 1)), constant_values=255)
    return pixels[..., [2, 1, 0, 3][: frame.channels]] if settings.channels == "BGR" else pixels


def _fitted(image: Image.Image, size: Size, fit: str, fill: int) -> Array:
    factors = size[0] / image.width, size[1] / image.height
    if fit == "crop":
        width, height = (max(round(side / max(factors)), 1) for side in size)
        left, top = (image.width - width) // 2, (image.height - height) // 2
        image = image.crop((left, top, left + width, top + height))
    if fit in ("stretch", "crop"):
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR))
    width, height = (max(round(side * min(factors)), 1) for side in image.size)
    inner = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    left, top = ((size[0] - width) // 2, (size[1] - height) // 2) if fit == "letterbox" else (0, 0)
    pixels = np.full((size[1], size[0], *inner.shape[2:]), fill, inner.dtype)
    pixels[top : top + height, left : left + width] = inner
    return pixels


def _with_mean_and_scale(
    settings: Settings, channels: int, dtype: DType, quantization: Quantization | None, assumed: Assumptions
) -> Settings:
    if settings.mean or settings.scale:
        if settings.scale is None:
            assumed.append(("scale", "Pixels run from 0 to 255, and are not scaled."))
        settings = replace(settings, mean=settings.mean or (0.0,), scale=settings.scale or (1.0,))
    elif settings.values is None and quantization and len(quantization.scale) == 1:
        # A converter chooses the quantisation so that the range of real inputs fills that of the dtype.
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        step = (most - least) / 255
        mean, scale = (quantization.zero_point[0] - least) / step, quantization.scale[0] * step
        ends = f"{0 - mean * scale:.3g} to {(255 - mean) * scale:.3g}".replace("-", "−")
        assumed.append(("values", f"Black to white fills the input's quantised range, {ends}."))
        settings = replace(settings, mean=(mean,), scale=(scale,))
    elif settings.values is None and dtype == np.int8 and not quantization:
        assumed.append(("values", "Values run from −128 to 127."))
        settings = replace(settings, mean=(128.0,), scale=(1.0,))
    else:
        values = settings.values or ("0..255" if is_integral(dtype) and not quantization else "0..1")
        if settings.values is None:
            assumed.append(("values", f"Values run from {values.replace('..', ' to ')}."))
        order = -1 if settings.channels == "BGR" else 1
        means, scales = PRESETS[values]
        settings = replace(settings, values=values, mean=means[::order], scale=scales[::order])
    for numbers in (settings.mean or (), settings.scale or ()):
        if len(numbers) not in (1, channels):
            raise FeedError(f"the mean and scale are for {len(numbers)} channels, but the input has {channels}")
    return settings


def _check_whole(name: str, info: TensorInfo, mean: tuple[float, ...], scale: tuple[float, ...]) -> None:
    levels = (np.arange(256)[:, None] - np.array(mean)) * np.array(scale)
    if not np.allclose(levels, np.rint(levels), rtol=0, atol=1e-6):
        raise FeedError(
            f"input {name!r} is {info} and has no quantisation, so it cannot hold the fractions that this mean and "
            "scale give. Choose the values 0..255, or give a quantisation"
        )


def _laid_out(pixels: Array, frame: Frame, info: TensorInfo) -> Array:
    batch = np.broadcast_to(pixels, (frame.batch, *pixels.shape))
    if frame.layout in ("NCHW", "CHW"):
        batch = batch.transpose(0, 3, 1, 2)
    return batch.reshape((1, -1)[-len(info.shape or ()) :] if frame.is_flat else frame.shape)
