"""From what an SSD detector computes to boxes and their scores, as TFLite's post-processing reads it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opscope_engine.tensors import Array


def decoded_boxes(encodings: Array, anchors: Array, attrs: Mapping[str, Any]) -> Array:
    """Corners `[boxes, 4]`, from float32 encodings `[1, boxes, 4 or more]` and anchors `y, x, h, w`."""
    scales = np.array([attrs[f"{axis}_scale"] for axis in "yxhw"], np.float32)
    with np.errstate(all="ignore"):
        steps = encodings[0, :, :4].astype(np.float64) / scales
        centres = (steps[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
        halves = (0.5 * np.exp(steps[:, 2:]) * anchors[:, 2:]).astype(np.float32)
        return np.concatenate([centres - halves, centres + halves], axis=1)


def class_scores(scores: Array, attrs: Mapping[str, Any]) -> Array:
    """`[boxes, num_classes]`, without the background."""
    return scores[0, :, scores.shape[2] - attrs["num_classes"] :]
