"""The user's own picture behind a run's boxes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from opscope.state.stepping.run import Run
from opscope.views.boxes.picking import Pickers
from opscope.views.boxes.picture import Placement, as_picture, is_picture_shape
from opscope_engine.data.inputs.assigning import readings_in
from opscope_engine.data.inputs.reading import Reading
from opscope_engine.data.inputs.settings import Settings
from opscope_engine.data.inputs.sources import Source, open_source
from opscope_engine.data.pictures.files import Picture
from opscope_engine.tensors import Array

_LETTERBOXES = {"letterbox": "center", "letterbox_top_left": "top_left", "crop": "crop"}


def picture_reading(run: Run, given: Mapping[Any, Any]) -> Reading | None:
    """The first input that came from a picture, and has not been replaced in the run since."""
    for name, reading in readings_in(run.net, given).items():
        fed = run.tensor(name, ())[0] if reading.source.kind == "picture" else None
        if fed is not None and np.array_equal(fed, reading.array):
            return reading
    return None


def fed_picture(run: Run, item: int) -> Array | None:
    fed = next(iter(_fed_pictures(run).values()), None)
    return None if fed is None else fed[min(item, len(fed) - 1)]


def picture_as_fed(run: Run, given: Mapping[Any, Any], item: int) -> Image.Image | None:
    """Stretched, cropped or padded as the model saw it."""
    if (fed := fed_picture(run, item)) is None:
        return None
    own, colours = picture_reading(run, given), Pickers()
    if own:
        colours.choose("colours", str(own.made.channels))
    return in_true_colours(fed, colours)


def picture_source(run: Run, given: Mapping[Any, Any], item: int) -> tuple[str, Source, Settings] | None:
    """The input's name, and what it can be read from anew. Of an array, that is the picture that it shows."""
    if own := picture_reading(run, given):
        return own.name, own.source, own.given
    for name, fed in _fed_pictures(run).items():
        picture = as_picture(fed[min(item, len(fed) - 1)])
        return name, open_source(picture), Settings(size=picture.size)
    return None


def _fed_pictures(run: Run) -> dict[str, Array]:
    fed = {name: run.tensor(name, ())[0] for name in run.analysis.net.inputs}
    return {
        name: array
        for name, array in fed.items()
        if array is not None and array.dtype.kind in "iuf" and is_picture_shape(array.shape)
    }


def in_true_colours(fed: Array, pickers: Pickers) -> Image.Image:
    """Nothing in a model says BGR. OpenCV's users feed it unscaled, and most photos have more red than blue."""
    picture = as_picture(fed)
    if 3 not in (len(fed), fed.shape[-1]):
        return picture
    first, _, last = np.asarray(picture).mean(axis=(0, 1))
    likely = "BGR" if fed.dtype.kind == "f" and fed.max() > 16 and last > first else "RGB"
    order = pickers.pick("colours", "Picture", {"RGB": "RGB", "BGR": "BGR"}, likely)
    return picture if order == "RGB" else Image.merge("RGB", picture.split()[::-1])


def backdrop(reading: Reading) -> tuple[Image.Image, Placement]:
    picture, made = reading.source.content, reading.made
    assert isinstance(picture, Picture)
    image = picture.opaque().convert("RGB")
    return image, Placement(image.size, False, made.size, _LETTERBOXES.get(str(made.fit)))
