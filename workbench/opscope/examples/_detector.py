"""Reads the files that `scripts/train_detector.py` writes beside this one."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from opscope_engine.errors import InvalidError
from opscope_engine.formats import load
from opscope_engine.graph import Net
from opscope_engine.tensors import Array

CLASSES = ("circle", "square", "triangle")

MODEL = Path(__file__).with_name("detector.onnx")
PICTURES = Path(__file__).with_name("pictures")


def detector() -> Net:
    """The trained detector: a new `Net` on each call, so yours to edit."""
    return load(MODEL)


def picture(index: int = 0) -> Image.Image:
    """One of the six sample pictures, 128 × 128 RGB. The detector was not trained on them."""
    with Image.open(PICTURES / _sample(index)["file"]) as image:
        return image.convert("RGB")


def feeds(index: int = 0) -> dict[str, Array]:
    """A sample picture as the detector's input."""
    channels_first = np.asarray(picture(index)).transpose(2, 0, 1)
    return {"image": channels_first[None].astype(np.float32, order="C") / 255}


def truth(index: int = 0) -> dict[str, Array]:
    """The "boxes" and "classes" of what was drawn in a sample picture, laid out as the detector's outputs are."""
    sample = _sample(index)
    return {"boxes": np.array(sample["boxes"], np.float32), "classes": np.array(sample["classes"], np.int64)}


def _sample(index: int) -> dict[str, Any]:
    samples = json.loads((PICTURES / "truth.json").read_text(encoding="utf-8"))
    if not isinstance(index, int | np.integer) or not 0 <= index < len(samples):
        raise InvalidError(f"there is no sample picture {index!r}: they are numbered 0 to {len(samples) - 1}")
    return samples[index]
