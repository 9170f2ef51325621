"""Paddle-Lite's multi-class and matrix NMS."""

import numpy as np

from opscope_engine.backends.paddle_detections import at_most, decayed, detections
from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.tensors import Array


def _areas(boxes: Array, extra: int) -> Array:
    sides = boxes[..., 2:] - boxes[..., :2]
    return np.where((sides < 0).any(-1), np.float32(0), (sides + extra).prod(-1))


def _ious(box: Array, others: Array, extra: int) -> Array:
    """A box with a NaN or Inf overlaps nothing."""
    with np.errstate(all="ignore"):
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
        shared = (sides + extra).prod(1)
        meet = ((others[:, :2] <= box[2:]) & (others[:, 2:] >= box[:2])).all(1)
        meet &= np.isfinite(others).all(1) & np.isfinite(box).all()
        return np.where(meet, shared / (_areas(box, extra) + _areas(others, extra) - shared), np.float32(0))


@override("PaddleNms")
def paddle_nms(use: Use, boxes: Array, scores: Array, counts: Array | None = None) -> tuple[Array, Array, Array]:
    attrs, extra = use.attrs, 1 - use.attrs["normalized"]

    def suppress(boxes: Array, scores: Array) -> tuple[Array, Array]:
        order = np.argsort(-scores, kind="stable")
        order = at_most(order[scores[order] > np.float32(attrs["score_threshold"])], attrs["nms_top_k"])
        if attrs["decays"]:
            return decayed(attrs, order, scores, lambda at: _ious(boxes[order[at]], boxes[order[:at]], extra))
        kept, threshold = order[:0], np.float32(attrs["nms_threshold"])
        for index in order:
            if (_ious(boxes[index], boxes[kept], extra) <= threshold).all():
                kept = np.append(kept, index)
                if attrs["nms_eta"] < 1 and threshold > 0.5:
                    threshold *= np.float32(attrs["nms_eta"])
        return kept, scores[kept]

    return detections(attrs, suppress, boxes, scores, counts)
