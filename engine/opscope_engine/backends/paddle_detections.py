"""Paddle-Lite's NMS apart from the suppression within one class, which each backend does in its own way."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array

Suppress: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""From the boxes and scores of one class to the indices and scores of those that stay, best first."""


def at_most(order: Array, limit: int) -> Array:
    return order if limit < 0 else order[:limit]


def decayed(attrs: Mapping[str, Any], order: Array, scores: Array, ious: Callable[[int], Array]) -> tuple[Array, Array]:
    """Matrix NMS. `ious(place)` gives the overlaps of that box of `order` with all before it."""
    worst, lowered = np.zeros(len(order), np.float32), scores[order]
    with np.errstate(all="ignore"):
        for place in range(1, len(order)):
            overlaps, before = ious(place), worst[:place]
            worst[place] = np.fmax.reduce(overlaps, initial=0)
            if attrs["use_gaussian"]:
                decays = np.exp((before**2 - overlaps**2) * np.float32(attrs["gaussian_sigma"]))
            else:
                decays = (1 - overlaps) / (1 - before)
            lowered[place] *= np.fmin.reduce(decays, initial=1)
    stays = lowered > np.float32(attrs["post_threshold"])
    return order[stays], lowered[stays]


def _images(boxes: Array, scores: Array, counts: Array | None) -> Iterator[tuple[int, Array, Array]]:
    """For each image: the index of its first box, boxes `[classes, boxes, 4]` and scores `[classes, boxes]`."""
    if scores.ndim == 3 or counts is None:
        for image, (own_boxes, own_scores) in enumerate(zip(boxes, scores, strict=True)):
            yield image * len(own_boxes), np.broadcast_to(own_boxes, (*own_scores.shape, 4)), own_scores
        return
    if counts.min(initial=0) < 0 or counts.sum() > len(boxes):
        raise InvalidError(f"RoisNum has a negative count, or adds up to more than the {len(boxes):,} boxes")
    for end, count in zip(np.cumsum(counts).tolist(), counts.tolist(), strict=True):
        yield end - count, boxes[end - count : end].swapaxes(0, 1), scores[end - count : end].T


def _selected(attrs: Mapping[str, Any], suppress: Suppress, boxes: Array, scores: Array) -> tuple[Array, Array, Array]:
    """The labels, indices and scores of one image's detections."""
    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))]
    for label in np.flatnonzero((scores > np.float32(attrs["score_threshold"])).any(axis=1)).tolist():
        if label != attrs["background_label"]:
            indices, kept = suppress(boxes[label], scores[label])
            found.append((np.full(len(indices), label), indices, kept))
    labels, indices, kept = map(np.concatenate, zip(*found, strict=True))
    best = at_most(np.argsort(-kept, kind="stable"), attrs["keep_top_k"])
    if not attrs["decays"]:
        best = np.sort(best)
    return labels[best], indices[best], kept[best]


def detections(
    attrs: Mapping[str, Any], suppress: Suppress, boxes: Array, scores: Array, counts: Array | None
) -> tuple[Array, Array, Array]:
    """The rows, the index of each row's box, and the number of rows for each image."""
    rows, places, sizes = [np.empty((0, 6), np.float32)], [np.empty(0, np.int64)], []
    for first, own_boxes, own_scores in _images(boxes, scores, counts):
        labels, indices, kept = _selected(attrs, suppress, own_boxes, own_scores)
        if scores.ndim == 2:
            order = np.lexsort((indices, labels))
            labels, indices, kept = labels[order], indices[order], kept[order]
        rows.append(np.column_stack([labels.astype(np.float32), kept, own_boxes[labels, indices]]))
        places.append((first + indices) * len(own_scores) + labels if scores.ndim == 2 else first + indices)
        sizes.append(len(labels))
    table = np.full((1, 1), -1, np.float32) if attrs["marks_none"] and not any(sizes) else np.concatenate(rows)
    return table, np.concatenate(places).astype(np.int32).reshape(-1, 1), np.array(sizes, np.int32)
