"""NonMaxSuppression: the greedy loop, by ONNX's rules."""

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.folding import HIGHEST, fold
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.operands import numeric
from opscope_engine.backends.cpu.scalars import like
from opscope_engine.backends.protocol import Kernel
from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


@jit
def _keep_greedily(corners: Array, candidates: Array, threshold: np.float32, kept: Array) -> int:
    """Fill `kept` with the candidates, in their order, whose IoU with none kept before is above the threshold.

    `corners` is `[boxes, 4]`: the lower end on both axes, then the upper. Returns how many were kept.
    """
    count = 0
    zero = like(threshold, 0)
    for box in candidates:
        if count == len(kept):
            break
        top, left, bottom, right = corners[box, 0], corners[box, 1], corners[box, 2], corners[box, 3]
        area = (bottom - top) * (right - left)
        for place in range(count):
            other = kept[place]
            height = min(bottom, corners[other, 2]) - max(top, corners[other, 0])
            width = min(right, corners[other, 3]) - max(left, corners[other, 1])
            if height > zero and width > zero:
                other_area = (corners[other, 2] - corners[other, 0]) * (corners[other, 3] - corners[other, 1])
                if height * width / (area + other_area - height * width) > threshold:
                    break
        else:
            kept[count] = box
            count += 1
    return count


def _corners(boxes: Array, centred: bool) -> Array:
    first, second = boxes[..., :2], boxes[..., 2:]
    corners = np.empty(boxes.shape, np.float32)
    with np.errstate(all="ignore"):
        corners[..., :2] = first - second / 2 if centred else np.minimum(first, second)
        corners[..., 2:] = first + second / 2 if centred else np.maximum(first, second)
    return corners


def _setting(given: Array | None, default: float | None) -> float | None:
    return default if given is None or given.size == 0 else given.flat[0]


@numeric("NonMaxSuppression")
def bind_nms(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    centred = bool(call.attrs["center_point_box"])

    def run(
        boxes: Array, scores: Array, limit: Array | None = None, iou: Array | None = None, floor: Array | None = None
    ) -> Array:
        threshold, lowest = np.float32(_setting(iou, 0)), _setting(floor, None)
        if not 0 <= threshold <= 1:
            raise InvalidError(f"iou_threshold is {threshold}, but must be from 0 to 1")
        kept = np.empty(max(0, min(int(_setting(limit, 0) or 0), boxes.shape[1])), np.int64)
        corners = _corners(boxes, centred)
        # Most classes have no box above the floor. A NaN makes the peak NaN, so that class is looked at too.
        hopeless = fold(context, HIGHEST, scores, (2,))[..., 0] <= (np.nan if lowest is None else lowest)
        selected = [np.empty((0, 3), np.int64)]
        for batch, label in np.argwhere(~hopeless).tolist():
            own = scores[batch, label]
            candidates = np.arange(len(own)) if lowest is None else np.flatnonzero(own > lowest)
            ranked = candidates[np.argsort(-own[candidates], kind="stable")]
            count = _keep_greedily(corners[batch], ranked, threshold, kept)
            rows = np.empty((count, 3), np.int64)
            rows[:, :2], rows[:, 2] = (batch, label), kept[:count]
            selected.append(rows)
        return np.concatenate(selected)

    return run
