"""NMSKeep in NumPy: each kept box is compared with all the later ones."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.tensors import Array


@override("NMSKeep")
def nms_keep(use: Use, boxes: Array) -> tuple[Array, Array]:
    threshold, limit = np.float32(use.attrs["iou_threshold"]), use.attrs["max_output"]
    indices = np.zeros((len(boxes), limit), np.int32)
    sizes = np.zeros(len(boxes), np.int32)
    for item, own in enumerate(boxes):
        if kept := _kept(own, threshold, limit):
            indices[item] = kept[-1]
            indices[item, : len(kept)] = kept
            sizes[item] = len(kept)
    return indices, sizes


@np.errstate(all="ignore")
def _kept(boxes: Array, threshold: np.float32, limit: int) -> list[int]:
    boxes = np.where(np.isfinite(boxes).all(axis=1, keepdims=True), boxes, np.float32("nan"))
    low, high = boxes[:, :2], boxes[:, 2:]
    areas = (high - low).prod(axis=1)
    kept: list[int] = []
    waiting = np.arange(len(boxes))
    while len(waiting) and len(kept) < limit:
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        sides = np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting])
        shared = np.maximum(sides, 0).prod(axis=1)
        waiting = waiting[~(shared > (areas[best] + areas[waiting] - shared) * threshold)]
    return kept
