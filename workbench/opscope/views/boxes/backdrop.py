"""The user's own picture behind a run's boxes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from opscope.state.stepping.run import Run
from opscope.views.boxes.picture import Placement
from opscope_engine.data.inputs.assigning import readings_in
from opscope_engine.data.inputs.reading import Reading
from opscope_engine.data.pictures.files import Picture

_LETTERBOXES = {"letterbox": "center", "letterbox_top_left": "top_left", "crop": "crop"}


def picture_reading(run: Run, given: Mapping[Any, Any]) -> Reading | None:
    """The first input that came from a picture, and has not been replaced in the run since."""
    for name, reading in readings_in(run.net, given).items():
        fed = run.tensor(name, ())[0] if reading.source.kind == "picture" else None
        if fed is not None and np.array_equal(fed, reading.array):
            return reading
    return None


def backdrop(reading: Reading) -> tuple[Image.Image, Placement]:
    picture, made = reading.source.content, reading.made
    assert isinstance(picture, Picture)
    image = picture.opaque().convert("RGB")
    return image, Placement(image.size, False, made.size, _LETTERBOXES.get(str(made.fit)))
