"""Heads whose boxes the model has decoded, with a score for each class."""

import numpy as np

from opscope_engine.analysis.nms.heads.attempt import (
    Attempt,
    Misfit,
    Rows,
    best_rows,
    by_best_class,
    is_probability,
    is_whole,
    sums_to_one,
)
from opscope_engine.analysis.nms.heads.levels import Part, stack_of
from opscope_engine.tensors import Array

_MOST_QUERIES = 1000
_FEWEST_ROWS = 100
_SIZE_SLACK = 0.02


def yolov5(attempt: Attempt) -> Rows:
    """A row is a box, objectness and classes. score = objectness × class"""
    boxes, scores = _joined(attempt)
    attempt.require(scores.shape[1] > 1, "it needs a box, objectness and classes in each row")
    attempt.expect(has_objectness(scores), "its fifth column does not behave as objectness")
    scores = attempt.probabilities(scores)
    return _decoded(attempt, boxes, scores[:, :1] * scores[:, 1:], ("cxcywh",))


def yolov8(attempt: Attempt) -> Rows:
    """A row is a box and classes."""
    boxes, scores = _joined(attempt)
    return _decoded(attempt, boxes, attempt.probabilities(scores), ("cxcywh",))


def corners(attempt: Attempt) -> Rows:
    """One output has the boxes, and another a score for each class."""
    stack = stack_of(attempt.outputs)
    boxes, others = stack.split([4])
    by_class, first = class_scores(attempt, scores_among(others))
    rows = _decoded(attempt, boxes.values, by_class, ("xyxy", "yxyx", "cxcywh"), first)
    # Offsets from anchors may pass for boxes in a few rows, but not in all.
    flipped = (rows.boxes[:, 2:] < rows.boxes[:, :2]).any(axis=1)
    attempt.expect(flipped.mean() < 0.1, f"{flipped.mean():.0%} of the boxes have a negative width or height")
    return rows


def detr(attempt: Attempt) -> Rows:
    """Each query has a box from 0 to 1, and logits. After a softmax, the last class is no object."""
    tensors = {name: array for name, array in attempt.outputs.tensors.items() if array.ndim == 2 and array.size}
    boxes = [name for name, array in tensors.items() if array.shape[1] == 4 and is_probability(array)]
    attempt.require(boxes, "it needs an output of [queries, 4] boxes from 0 to 1")
    name = max(boxes, key=lambda name: "box" in name.lower())
    others = [other for other, array in tensors.items() if other != name and len(array) == len(tensors[name])]
    attempt.require(others, "it needs an output of logits for each query")
    logits = tensors[max(others, key=lambda name: any(word in name.lower() for word in ("logit", "score", "label")))]
    has_no_object = logits.shape[1] > 1 and np.mean(logits.argmax(axis=1) == logits.shape[1] - 1) > 0.3
    is_likely = not is_probability(logits) or (has_no_object and sums_to_one(logits))
    attempt.expect(len(logits) <= _MOST_QUERIES and is_likely, "the scores are not the logits of a few queries")
    # With a sigmoid for each class, a query that finds nothing has only low logits.
    has_no_object = has_no_object and np.median(logits[:, -1]) > -1
    attempt.expect(has_no_object or np.median(logits) < -1, "most queries would hold an object")
    attempt.expect(not sums_to_one(tensors[name]), "each box's numbers sum to 1")
    scores = attempt.probabilities(logits, "softmax" if has_no_object else "sigmoid")
    if scores.shape[1] > 1 and (attempt.used["activation"] == "softmax" or (has_no_object and sums_to_one(scores))):
        attempt.assumptions.append("The last class is no object.")
        scores = scores[:, :-1]
    return _decoded(attempt, tensors[name], scores, ("cxcywh",))


def scores_among(parts: list[Part]) -> Array:
    """Landmarks and class ids have a row for each box too."""

    def unlikeliness(part: Part) -> tuple[bool, bool, bool]:
        is_named = any(word in part.name.lower() for word in ("score", "conf", "prob", "cls", "logit"))
        return not is_named, not is_probability(part.values), part.width == 10

    if not (parts := [part for part in parts if not _are_ids(part)]):
        raise Misfit("no output holds scores: whole numbers are class ids")
    return min(parts, key=unlikeliness).values


def _are_ids(part: Part) -> bool:
    return part.width == 1 and is_whole(part.values) and part.values.min() >= 0 and part.values.max() > 0


def class_scores(attempt: Attempt, values: Array, first_is_background: bool = False) -> tuple[Array, int]:
    """Without the background's column, and the class of the first that is left."""
    dominates = values.shape[1] > 1 and np.mean(values.argmax(axis=1) == 0) > 0.5 and np.median(values[:, 0]) > 0.5
    scores = attempt.probabilities(values, "softmax" if dominates else "sigmoid")
    if values.shape[1] > 1 and (dominates or first_is_background):
        attempt.assumptions.append("Class 0 is the background.")
        return scores[:, 1:], 1
    return scores, 0


def _decoded(attempt: Attempt, boxes: Array, by_class: Array, formats: tuple[str, ...], first_class: int = 0) -> Rows:
    return by_best_class(attempt.in_pixels(boxes, by_class.max(axis=1), formats), by_class, first_class)


def _joined(attempt: Attempt) -> tuple[Array, Array]:
    """The box and the scores of each row. Keypoints or a mask's coefficients may follow those."""
    stack = stack_of(attempt.outputs)
    part = stack.parts[0]
    attempt.require(not part.is_map and part.width > 4, "it needs an output with a box and scores in each row")
    boxes, scores = part.values[:, :4], part.values[:, 4:]
    count = next((at for at, column in enumerate(scores.T) if not is_probability(column)), scores.shape[1])
    attempt.expect(count or "activation" in attempt.given, "the columns after the box are not from 0 to 1")
    attempt.expect(len(stack.parts) == 1, "another output has a row for each box too")
    attempt.expect(len(stack) >= _FEWEST_ROWS or not is_probability(boxes), "it has few rows, all from 0 to 1")
    attempt.expect(np.mean(boxes[:, 2:] < -_SIZE_SLACK) < 0.01, "many boxes have a negative width or height")
    attempt.expect(not sums_to_one(part.values), "each row sums to 1")
    if 0 < count < scores.shape[1] and "activation" not in attempt.given:
        attempt.assumptions.append(f"The last {scores.shape[1] - count} columns are no scores, and are left out.")
        scores = scores[:, :count]
    return boxes, scores


def has_objectness(scores: Array) -> bool:
    """Classes that are yet to be multiplied by objectness are high along with it, and often without it."""
    objectness, best_class = scores[:, 0], scores[:, 1:].max(axis=1)
    if np.median(best_class) > 0.05 or np.median(objectness) > 0.9:
        return True
    best = best_rows(objectness)
    if not len(best) or objectness.max() < best_class.max() / 2:
        return False
    return bool(np.median(best_class[best] / objectness[best]) > 0.5)
