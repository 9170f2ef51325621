"""Ops on boxes."""

import numpy as np

from opscope_engine.backends.reference.kernels.movement.indexing import check_range
from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.backends.regions import bins_of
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
        order = order[~np.isnan(scores[batch, label, order])]
        if least is not None:
            order = order[scores[batch, label, order] > least.item()]
        rows += [(batch, label, box) for box in _kept(low[batch], high[batch], order, limit, threshold)]
    return np.array(rows, np.int64).reshape(-1, 3)


def _neighbours(begin: float, length: float, samples: int, size: int) -> tuple[Array, Array]:
    """Along one axis of a bin: the two pixels round each sample that is near the picture, and their weights."""
    positions = begin + (np.arange(samples) + 0.5) * length / samples
    near = positions[(positions >= -1) & (positions <= size)].clip(0, size - 1)
    low = near.astype(np.int64)
    return np.concatenate([low, np.minimum(low + 1, size - 1)]), np.concatenate([1 - (near - low), near - low])


@override("RoiAlign")
def roi_align(use: Use, x: Array, rois: Array, images: Array) -> Array:
    check_range(images, 0, len(x) - 1, "batch index")
    origins, bins, samples = bins_of(use.call, rois.astype(np.float64 if rois.itemsize == 8 else np.float32))
    y = np.zeros(use.shape)
    for roi, row, column in np.ndindex(len(rois), *use.shape[2:]):
        (left, top), (width, height), (across, down) = origins[roi], bins[roi], samples[roi]
        rows, row_weights = _neighbours(top + row * height, height, down, x.shape[2])
        columns, column_weights = _neighbours(left + column * width, width, across, x.shape[3])
        terms = x[images[roi]][:, rows[:, None], columns].astype(np.float64) * np.outer(row_weights, column_weights)
        if use.attrs["mode"] == "avg":
            y[roi, :, row, column] = terms.sum((1, 2)) / max(across * down, 1)
        else:
            # The highest weighted corner. A sample that is far from the picture counts as 0.
            all_near = len(rows) * len(columns) == 4 * across * down > 0
            y[roi, :, row, column] = terms.max((1, 2), initial=-np.inf if all_near else 0)
    return y
