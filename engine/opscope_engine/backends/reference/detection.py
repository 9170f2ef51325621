"""Non-maximum suppression."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.tensors import Array


def _kept(low: Array, high: Array, order: Array, most: int, threshold: float) -> list[int]:
    areas, kept = (high - low).prod(1), list[int]()
    while order.size and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        sides = np.minimum(high[best], high[order]) - np.maximum(low[best], low[order])
        shared = np.maximum(sides, 0).prod(1)
        # Boxes without area give 0/0, which is not above the threshold.
        order = order[~(shared / (areas[best] + areas[order] - shared) > threshold)]
    return kept


@override("NonMaxSuppression")
def non_max_suppression(
    use: Use,
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    iou: Array | None = None,
    least: Array | None = None,
) -> Array:
    first, second = boxes[..., :2], boxes[..., 2:]
    if use.attrs["center_point_box"]:
        low, high = first - second / 2, first + second / 2
    else:
        low, high = np.minimum(first, second), np.maximum(first, second)
    limit, threshold = (0 if setting is None else setting.item() for setting in (most, iou))
    rows = []
    for batch, label in np.ndindex(scores.shape[:2]):
        order = np.argsort(-scores[batch, label], kind="stable")
        if least is not None:
            order = order[scores[batch, label, order] > least.item()]
        rows += [(batch, label, box) for box in _kept(low[batch], high[batch], order, limit, threshold)]
    return np.array(rows, np.int64).reshape(-1, 3)
