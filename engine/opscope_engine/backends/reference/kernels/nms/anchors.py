"""The primitives AnchorDetections and BestBoxes."""

import numpy as np

from opscope_engine.backends.box_selection import anchor_detections, best_boxes, decayed
from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.tensors import Array


def _keep(boxes: Array, scores: Array, least: np.float32, highest: np.float32, limit: int) -> Array:
    return decayed(boxes, scores, least, highest, limit)[0]


@override("AnchorDetections")
def detections(use: Use, encodings: Array, scores: Array, anchors: Array) -> tuple[Array, ...]:
    return anchor_detections(_keep, use.attrs, encodings, scores, anchors)


@override("BestBoxes")
def best(use: Use, *inputs: Array) -> tuple[Array, ...]:
    return best_boxes(_keep, *inputs)
