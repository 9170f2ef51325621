"""Whether the answer changed: the top classes, or the detections as a set."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.compare.values import Values, peak
from opscope_engine.analysis.compare.verdict.metrics import measure
from opscope_engine.tensors import Array, shape_text

_CONFIDENT = 0.5
_SCORE_SLACK = 0.2
_SAME_BOX = 0.5
_MOST_DETECTIONS = 500
_TOP = 5
_FLOAT_TIE = 1e-4
_TABLES: dict[int, list[tuple[int, int, int | None]]] = {5: [(0, 4, None)], 6: [(0, 4, 5), (2, 1, 0)], 7: [(3, 2, 1)]}
"""By a table's width: the columns at which its box, score and class may be."""


@dataclass(frozen=True)
class Result:
    outputs: tuple[str, ...]
    kind: str
    """One of "classes", "detections" and "values". Of plain values, only another shape or a NaN counts as a change."""
    changed: bool
    text: str


@dataclass(frozen=True, eq=False)
class _Detections:
    boxes: Array
    scores: Array
    classes: Array


def compare_results(ours: Mapping[str, Values], theirs: Mapping[str, Values]) -> tuple[Result, ...]:
    """For the outputs in `theirs`."""
    results = []
    left = [name for name in ours if name in theirs]
    for name in list(left):
        group = _detection_group(name, {other: ours[other] for other in left}) if name in left else []
        sets = [_detections([side[member].real() for member in group]) for side in (ours, theirs)] if group else []
        if sets and sets[0] is not None and sets[1] is not None:
            # The other outputs that have a row for each detection follow the boxes' order.
            rows = ours[name].shape[:-1]
            group += [other for other in left if other not in group and ours[other].shape[: len(rows)] == rows]
            results.append(_matched(tuple(group), sets[0], sets[1]))
            left = [other for other in left if other not in group]
    return (*results, *(_plain(name, ours[name], theirs[name], len(ours) == 1) for name in left))


def _plain(name: str, ours: Values, theirs: Values, is_alone: bool) -> Result:
    if ours.shape != theirs.shape:
        return Result((name,), "values", True, f"{shape_text(ours.shape)} here, {shape_text(theirs.shape)} there")
    largest = measure(ours, theirs).max_abs
    if largest == np.inf:
        return Result((name,), "values", True, "one side has NaN or infinity where the other has not")
    rows = ours.shape[0] if len(ours.shape) > 1 else 1
    is_scores = len(ours.shape) in (1, 2) or (len(ours.shape) > 2 and np.prod(ours.shape[1:]) == max(ours.shape[1:]))
    if ours.is_real and is_scores and ours.stored.size > rows > 0:
        a, b = ours.real().reshape(rows, -1), theirs.real().reshape(rows, -1)
        # Among several outputs, such a row is more often a state or a signal, unless it holds probabilities.
        if is_alone or any(_is_unit(side) and np.allclose(side.sum(1), 1, atol=0.1) for side in (a, b)):
            return _top_classes(name, a, b, max(ours.step, theirs.step))
    return Result((name,), "values", False, f"values differ by up to {largest:.2g}" if largest else "equal values")


def _top_classes(name: str, a: Array, b: Array, step: float) -> Result:
    a, b = np.nan_to_num(a, nan=-np.inf), np.nan_to_num(b, nan=-np.inf)
    rows, our_top, their_top = np.arange(len(a)), a.argmax(1), b.argmax(1)
    # Two classes that both sides hold to be level have not changed places.
    with np.errstate(all="ignore"):
        lead = np.maximum(a[rows, our_top] - a[rows, their_top], b[rows, their_top] - b[rows, our_top])
    changed = np.flatnonzero(lead > 1.01 * step + _FLOAT_TIE * np.abs(b[rows, their_top]))
    row = changed[0] if changed.size else 0
    tops = [np.argsort(-side[row], kind="stable")[:_TOP].tolist() for side in (a, b)]
    text = f"the top classes are {tops[0]}" + (" on both sides" if tops[0] == tops[1] else f" here, {tops[1]} there")
    if len(a) > 1:
        text = f"the top class differs in {changed.size:,} of {len(a):,} rows; in row {row} {text}"
    return Result((name,), "classes", bool(changed.size), text)


def _detection_group(name: str, outputs: Mapping[str, Values]) -> list[str]:
    """The outputs that make detections with this one: boxes, scores and maybe classes, or one table of them all."""
    shape = outputs[name].shape
    if len(shape) < 2 or not outputs[name].is_real:
        return []
    if shape[-1] != 4:
        return [name] if shape[-1] in (5, 6, 7) else []
    rows = shape[:-1]
    beside = {other: values for other, values in outputs.items() if other != name and values.shape[: len(rows)] == rows}
    numbers = {other: values.real() for other, values in beside.items() if len(values.shape) <= len(shape)}
    classes = [other for other in numbers if _is_whole(numbers[other]) and numbers[other].size == np.prod(rows)]
    scores = [other for other in numbers if beside[other].is_real and _is_unit(numbers[other])]
    # Of a class score and an objectness, the lower one decides.
    scores.sort(key=lambda other: (other in classes, numbers[other].sum()))
    return [name, scores[0], *[other for other in classes if other != scores[0]][:1]] if scores else []


def _detections(arrays: list[Array]) -> _Detections | None:
    if not arrays[0].ndim or not arrays[0].shape[-1]:
        return None
    table = arrays[0].reshape(-1, arrays[0].shape[-1])
    if len(arrays) == 1:
        return _of_table(table)
    if table.shape[1] != 4 or any(array.size % max(len(table), 1) or not array.size for array in arrays[1:]):
        return _Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0)) if not table.size else None
    scores = arrays[1].reshape(max(len(table), 1), -1)[: len(table)]
    if scores.shape[1] > 1 and np.allclose(scores.sum(1), 1, atol=0.05):
        # Under a softmax, the first class is the background.
        scores = scores[:, 1:]
    classes = arrays[2].ravel()[: len(table)] if len(arrays) > 2 else scores.argmax(1)
    return _Detections(table, scores.max(1), classes)


def _of_table(table: Array) -> _Detections | None:
    """Rows of box, score and maybe class; or of class, score and box, maybe after the picture's index."""
    for box, score, label in _TABLES.get(table.shape[1], []):
        boxes = table[:, box : box + 4]
        classes = np.zeros(len(table)) if label is None else table[:, label]
        is_told_apart = label is not None or peak(boxes) > 1 or not len(table)
        if is_told_apart and _is_unit(table[:, score]) and _is_whole(classes) and _has_corners(boxes):
            return _Detections(boxes, table[:, score], classes)
    return None


def _matched(outputs: tuple[str, ...], ours: _Detections, theirs: _Detections) -> Result:
    (our_count, only_ours), (their_count, only_theirs) = _unmatched(ours, theirs), _unmatched(theirs, ours)
    text = f"{our_count:,} confident detections here and {their_count:,} there"
    if only_ours or only_theirs:
        return Result(outputs, "detections", True, f"{text}: {only_ours:,} only here, {only_theirs:,} only there")
    return Result(outputs, "detections", False, f"{text}, all matched")


def _unmatched(these: _Detections, those: _Detections) -> tuple[int, int]:
    """How many of these are confident, and how many of them have no partner of their own among those."""
    best_first = np.argsort(-these.scores, kind="stable")[:_MOST_DETECTIONS]
    confident = best_first[these.scores[best_first] >= _CONFIDENT]
    free, missing = np.ones(len(those.scores), bool), 0
    has_corners = _has_corners(these.boxes[confident])
    for index in confident:
        alike = free & (those.classes == these.classes[index]) & (those.scores >= these.scores[index] - _SCORE_SLACK)
        overlaps = np.where(alike, _overlaps(these.boxes[index], those.boxes, has_corners), 0)
        if overlaps.max(initial=0) >= _SAME_BOX:
            free[overlaps.argmax()] = False
        else:
            missing += 1
    return len(confident), missing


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
    return bool((boxes[:, 2:] >= boxes[:, :2]).all())


def _is_whole(numbers: Array) -> bool:
    return bool((numbers == np.rint(numbers)).all())


def _is_unit(numbers: Array) -> bool:
    return bool(((numbers >= 0) & (numbers <= 1.001)).all())
