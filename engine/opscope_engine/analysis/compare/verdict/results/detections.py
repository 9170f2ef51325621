"""Boxes with scores: which outputs make them, and whether both sides find the same set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.compare.values import Values, peak
from opscope_engine.analysis.compare.verdict.results.kinds import is_unit
from opscope_engine.analysis.compare.verdict.results.result import Judgement
from opscope_engine.tensors import Array
from opscope_engine.units import counted

_CONFIDENT = 0.5
_SCORE_SLACK = 0.2
_NEAR_THRESHOLD = {"float32": 0.0, "float16": 0.01, "bfloat16": 0.03, "int8": 0.1}
"""A detection that is this little above `_CONFIDENT` may have fallen to the other side's own threshold."""

_FLICKER = 0.2
"""Several anchors see each object. Where their boxes are not decoded, int8 may switch this share of them."""

_SAME_BOX = 0.5
_SAME_ROW = 0.9
"""Above the IoU that NMS leaves between two boxes, which may have changed places."""

_MOST_DETECTIONS = 500
_FEWEST_ANCHORS = 100
_TABLES: dict[int, list[tuple[int, int, int | None]]] = {5: [(0, 4, None)], 6: [(0, 4, 5), (2, 1, 0)], 7: [(3, 2, 1)]}
"""By a table's width: the columns at which its box, score and class may be."""


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: Array
    scores: Array
    classes: Array
    by_class: Array | None = None
    """Each box's score for every class, if the net gives them all."""


def detection_group(name: str, outputs: Mapping[str, Values]) -> list[str]:
    """The outputs that may make detections with this one: boxes, scores and maybe classes, or one table of them all."""
    shape = outputs[name].shape
    if len(shape) < 2 or not outputs[name].is_real:
        return []
    if shape[-1] != 4:
        return [name] if shape[-1] in _TABLES or len(shape) == 3 else []
    rows = shape[:-1]
    beside = {other: values for other, values in outputs.items() if other != name and values.shape[: len(rows)] == rows}
    numbers = {other: values.real() for other, values in beside.items() if len(values.shape) <= len(shape)}
    classes = [other for other in numbers if _is_whole(numbers[other]) and numbers[other].size == math.prod(rows)]
    scores = [other for other in numbers if beside[other].is_real and is_unit(numbers[other])]
    # Of a class score and an objectness, the lower one decides.
    scores.sort(key=lambda other: (other in classes, numbers[other].sum()))
    return [name, scores[0], *[other for other in classes if other != scores[0]][:1]] if scores else []


def followers(group: Sequence[str], outputs: Mapping[str, Values]) -> list[str]:
    """The other outputs that have a row for each detection, and so follow the boxes' order, or that count them."""
    rows = outputs[group[0]].shape[:-1]

    def follows(values: Values) -> bool:
        is_count = values.stored.size == 1 and values.real().item() in range(math.prod(rows) + 1)
        has_rows = values.shape[: len(rows)] == rows and (math.prod(rows) != 1 or len(values.shape) <= len(rows) + 1)
        return is_count or has_rows

    return [name for name, values in outputs.items() if name not in group and follows(values)]


def read_detections(arrays: Sequence[Array], like: Sequence[Array]) -> Detections | None:
    """`like` is the other side's, and decides how both are read: a fault may have made ours unrecognisable."""
    if not arrays[0].ndim or not arrays[0].shape[-1]:
        return None
    if len(arrays) == 1:
        return _of_table(arrays[0], like[0]) or _of_anchors(arrays[0], like[0])
    table = arrays[0].reshape(-1, arrays[0].shape[-1])
    if table.shape[1] != 4 or any(array.size % max(len(table), 1) or not array.size for array in arrays[1:]):
        return Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0)) if not table.size else None
    scores = arrays[1].reshape(max(len(table), 1), -1)[: len(table)]
    if scores.shape[1] > 1 and np.allclose(np.atleast_1d(like[1]).sum(-1), 1, atol=0.05):
        # Under a softmax, the first class is the background.
        scores = scores[:, 1:]
    classes = arrays[2].ravel()[: len(table)] if len(arrays) > 2 else scores.argmax(1)
    return Detections(table, scores.max(1), classes, None if len(arrays) > 2 else scores)


def judge_detections(ours: Detections, theirs: Detections, precision: str) -> Judgement:
    sides = ((ours, theirs), (theirs, ours))
    tie = _NEAR_THRESHOLD[precision]
    (here, only_here), (there, only_there) = (_unmatched(*pair, theirs.boxes, tie) for pair in sides)
    missing = [int((each >= _CONFIDENT + tie).sum()) for each in (only_here, only_there)]
    if precision == "int8" and _are_offsets(theirs.boxes) and sum(missing) <= _FLICKER * max(here, there):
        missing = [0, 0]
    ties = len(only_here) + len(only_there) - sum(missing)
    text = f"{counted(here, 'confident detection')} here and {there:,} there"
    if any(missing):
        text += f": {len(only_here):,} only here, {len(only_there):,} only there"
    elif here or there:
        text += f": {ties:,} unmatched, as rounding may leave them" if ties else ", all matched"
    figures = {"here": here, "there": there, "only_here": len(only_here), "only_there": len(only_there)}
    return Judgement(any(missing), text, figures)


def shared_rows(ours: Detections, theirs: Detections) -> Array:
    """The rows that hold the same confident detection on both sides."""
    if ours.boxes.shape != theirs.boxes.shape:
        return np.zeros(len(theirs.boxes), bool)
    is_shared = (np.minimum(ours.scores, theirs.scores) >= _CONFIDENT) & (ours.classes == theirs.classes)
    has_corners = _has_corners(theirs.boxes)
    for row in () if _are_offsets(theirs.boxes) else np.flatnonzero(is_shared):
        is_shared[row] = _overlaps(ours.boxes[row], theirs.boxes[row, None], has_corners)[0] >= _SAME_ROW
    return np.asarray(is_shared)


def _of_table(array: Array, like: Array) -> Detections | None:
    """Rows of box, score and maybe class; or of class, score and box, maybe after the picture's index."""
    if array.shape[-1:] != like.shape[-1:]:
        return None
    table, model = (each.reshape(-1, each.shape[-1]) for each in (array, like))
    for box, score, label in _TABLES.get(table.shape[1], []):
        boxes = model[:, box : box + 4]
        is_told_apart = _is_whole(model[:, label]) if label is not None else peak(boxes) > 1 or not len(model)
        if is_told_apart and is_unit(model[:, score]) and _has_corners(boxes):
            classes = np.zeros(len(table)) if label is None else table[:, label]
            return Detections(table[:, box : box + 4], table[:, score], classes)
    return None


def _of_anchors(array: Array, like: Array) -> Detections | None:
    """YOLO's decoded head: `[N, 4 + classes, anchors]`, or `[N, anchors, 5 + classes]` with an objectness."""
    if like.ndim != 3 or array.shape != like.shape or max(like.shape) < _FEWEST_ANCHORS or min(like.shape[1:]) < 5:
        return None
    is_by_column = like.shape[1] < like.shape[2]
    table, model = (
        (each.swapaxes(1, 2) if is_by_column else each).reshape(-1, min(like.shape[1:])) for each in (array, like)
    )
    if not is_unit(model[:, 4:]) or peak(model[:, :4]) < 2 or (model[:, 2:4] < 0).any():
        return None
    scores = table[:, 4:] if is_by_column or table.shape[1] == 5 else table[:, 4:5] * table[:, 5:]
    return Detections(table[:, :4], scores.max(1), scores.argmax(1), scores)


def _unmatched(these: Detections, those: Detections, form: Array, tie: float) -> tuple[int, Array]:
    """How many of these are confident, and the scores of the ones that have no partner of their own among those."""
    best_first = np.argsort(-these.scores, kind="stable")[:_MOST_DETECTIONS]
    confident = best_first[these.scores[best_first] >= _CONFIDENT]
    free, missing = np.ones(len(those.scores), bool), []
    form = form if len(form) else these.boxes
    has_corners = _has_corners(form)
    are_offsets = _are_offsets(form) and these.boxes.shape == those.boxes.shape
    for index in confident:
        alike = free & _has_class(index, these, those, tie) & (those.scores >= these.scores[index] - _SCORE_SLACK)
        if are_offsets:
            # Offsets from an anchor have no overlap, and mean something only in their own row.
            reach = max(np.linalg.norm(these.boxes[index]), np.linalg.norm(form, axis=1).mean()) / 2
            overlaps = np.zeros(len(alike))
            overlaps[index] = alike[index] and np.linalg.norm(these.boxes[index] - those.boxes[index]) <= reach
        else:
            overlaps = np.where(alike, _overlaps(these.boxes[index], those.boxes, has_corners), 0)
        if overlaps.max(initial=0) >= _SAME_BOX:
            free[overlaps.argmax()] = False
        elif not _is_covered(index, these, those, has_corners):
            missing.append(these.scores[index])
    return len(confident), np.array(missing)


def _has_class(index: int, these: Detections, those: Detections, tie: float) -> Array:
    """Which of those have this one's class, or one whose score is within `tie` of it on both sides."""
    label, here, there = these.classes[index], these.by_class, those.by_class
    if not tie or here is None or there is None or here.shape[1] != there.shape[1]:
        return np.asarray(those.classes == label)
    leads = np.maximum(these.scores[index] - here[index, those.classes], those.scores - there[:, label])
    return np.asarray(leads <= tie)


def _is_covered(index: int, these: Detections, those: Detections, has_corners: bool) -> bool:
    """Before NMS, many anchors see one object. It is still found if a confident neighbour of this anchor has it."""
    if these.boxes.shape != those.boxes.shape or len(these.boxes) < _MOST_DETECTIONS:
        return False
    alike = (those.classes == these.classes[index]) & (those.scores >= _CONFIDENT)
    return bool((_overlaps(these.boxes[index], those.boxes[alike], has_corners) >= _SAME_BOX).any())


def _overlaps(box: Array, boxes: Array, has_corners: bool) -> Array:
    """IoU. Boxes that are not given by their corners are taken as centres and sizes."""
    every = np.vstack([box, boxes])
    with np.errstate(all="ignore"):
        half = np.abs(every[:, 2:]) / 2
        low, high = (every[:, :2], every[:, 2:]) if has_corners else (every[:, :2] - half, every[:, :2] + half)
        common = np.maximum(np.minimum(high[0], high[1:]) - np.maximum(low[0], low[1:]), 0).prod(1)
        areas = (high - low).prod(1)
        overlaps = np.nan_to_num(common / (areas[0] + areas[1:] - common))
    return np.where(np.isclose(box, boxes, rtol=1e-3).all(1), 1.0, overlaps)


def _has_corners(boxes: Array) -> bool:
    """A few boxes of low score may be turned inside out."""
    return int((boxes[:, 2:] < boxes[:, :2]).any(1).sum()) <= len(boxes) // 20


def _are_offsets(boxes: Array) -> bool:
    return not _has_corners(boxes) and bool((boxes[:, 2:] < 0).any())


def _is_whole(numbers: Array) -> bool:
    return bool((numbers == np.rint(numbers)).all())
