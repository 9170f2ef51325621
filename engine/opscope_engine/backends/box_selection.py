"""The primitives AnchorDetections and BestBoxes, for any way to suppress within one list of boxes."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.nms.anchors import class_scores, decoded_boxes
from opscope_engine.tensors import Array

Keep: TypeAlias = Callable[[Array, Array, np.float32, np.float32, int], Array]
"""From boxes, scores, the least score, the highest IoU that is let pass and a limit, to the indices kept."""


def decayed(
    boxes: Array, scores: Array, least: np.float32, highest: np.float32, limit: int, sigma: float = 0
) -> tuple[Array, Array]:
    """Greedy suppression in NumPy: the indices kept, and their scores after the Gaussian decay of `sigma`."""
    low, high, scores = boxes[:, :2], boxes[:, 2:], scores.copy()
    areas, kept = (high - low).prod(axis=1), list[int]()
    waiting = np.flatnonzero(scores >= least)
    while len(waiting) and len(kept) < limit:
        kept.append(best := waiting[scores[waiting].argmax()])
        waiting = waiting[waiting != best]
        sides = np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting])
        shared = np.maximum(sides, 0).prod(axis=1)
        overlaps = np.nan_to_num(shared / (areas[best] + areas[waiting] - shared))
        if sigma:
            scores[waiting] *= np.exp(np.float32(-0.5 / sigma) * overlaps * overlaps)
        waiting = waiting[(overlaps <= highest) & (scores[waiting] >= least)]
    return np.array(kept, np.int64), scores[kept]


def best_boxes(
    keep: Keep, boxes: Array, scores: Array, most: Array, iou: Array, floor: Array, sigma: Array
) -> tuple[Array, Array, Array]:
    if not sigma.item() >= 0:
        raise InvalidError(f"sigma must be at least 0, not {sigma.item():g}")
    limit = most.item()
    corners = np.concatenate([np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])], axis=1)
    # Here a score must exceed its threshold, and an overlap need only reach its own.
    least = np.nextafter(np.float32(floor.item()), np.float32("inf"))
    highest = np.nextafter(np.float32(iou.item()), np.float32("-inf"))
    if sigma.item() or not 0 <= highest <= 1:
        kept, left = decayed(corners, scores, least, highest, limit, sigma.item())
    else:
        kept = keep(corners, scores, least, highest, limit)
        left = scores[kept]
    return _filled(kept.astype(np.int32), limit), _filled(left, limit), np.array(len(kept), np.int32)


def _filled(rows: Array, count: int) -> Array:
    filled = np.zeros((count, *rows.shape[1:]), rows.dtype)
    filled[: len(rows)] = rows
    return filled


def anchor_detections(
    keep: Keep, attrs: Mapping[str, Any], encodings: Array, scores: Array, anchors: Array
) -> tuple[Array, ...]:
    boxes, scores = decoded_boxes(encodings, anchors, attrs), class_scores(scores, attrs)
    if (inverted := np.flatnonzero((boxes[:, :2] > boxes[:, 2:]).any(axis=1))).size:
        raise InvalidError(f"anchor {inverted[0]} has a negative height or width")
    thresholds = np.float32(attrs["nms_score_threshold"]), np.float32(attrs["nms_iou_threshold"])
    most, per_box = attrs["max_detections"], attrs["max_classes_per_detection"]
    if attrs["use_regular_nms"]:
        limit = min(most, attrs["detections_per_class"])
        by_class = [keep(boxes, column, *thresholds, limit) for column in scores.T]
        rows = np.concatenate(by_class)
        classes = np.repeat(np.arange(len(by_class)), list(map(len, by_class)))
        best = np.argsort(-scores[rows, classes], kind="stable")[:most]
        count, places, rows, classes = len(best), np.arange(len(best)), rows[best], classes[best]
    else:
        kept = keep(boxes, scores.max(axis=1), *thresholds, most)
        ranking = np.argsort(-scores[kept], axis=1, kind="stable")[:, :per_box]
        places = (per_box * np.arange(len(kept))[:, None] + np.arange(ranking.shape[1])).reshape(-1)
        count, rows, classes = len(kept), np.repeat(kept, ranking.shape[1]), ranking.reshape(-1)
    outputs = []
    for values in (boxes[rows], classes, scores[rows, classes]):
        outputs.append(output := np.zeros((1, most * per_box, *values.shape[1:]), np.float32))
        output[0, places] = values
    return *outputs, np.array([count], np.float32)
