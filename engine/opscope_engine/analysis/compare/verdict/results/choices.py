"""Outputs that stand for a choice: a class, a token, or a label for each pixel."""

import math

import numpy as np

from opscope_engine.analysis.compare.values import Values, differing, rms
from opscope_engine.analysis.compare.verdict.results.kinds import are_probabilities, class_axis, is_unit, mask_axis
from opscope_engine.analysis.compare.verdict.results.result import Judgement
from opscope_engine.tensors import Array
from opscope_engine.units import counted

_TIES = {"float32": 0.0, "float16": 0.05, "bfloat16": 0.15, "int8": 1 / 3}
"""How far the log-odds of two classes that change places may move, as a share of the row's spread."""

_WIDEST_SPREAD = 4.2
"""In log-odds. With it, int8 may turn odds of 2 : 1 into 1 : 2 at most."""

_FEW_CLASSES, _SPREAD_OF_FEW = 4, 3.0
_FLOAT_TIE = 1e-4
_LEAST_PROBABILITY = 1e-7
_TOP = 5
_TOKEN_SLACK = 0.1
_LEAST_IOU = {"float32": 0.99, "float16": 0.98, "bfloat16": 0.95, "int8": 0.8}
_SOFT_ERROR = {"float32": 0.02, "float16": 0.03, "bfloat16": 0.05, "int8": 0.15}


def judge_classes(ours: Values, theirs: Values, precision: str) -> Judgement:
    if not theirs.is_real:
        return _labels(ours, theirs, "label")
    a, b = (_rows(side.real(), class_axis(theirs.shape)) for side in (ours, theirs))
    moved, changed = _top_changes(a, b, max(ours.step, theirs.step), precision)
    row = int(np.argmax(changed if changed.any() else moved))
    tops = [np.argsort(-side[row], kind="stable")[:_TOP].tolist() for side in (a, b)]
    if moved[row]:
        tie = "" if changed[row] else ", a near tie"
        text = f"the top class is {tops[0][0]} here and {tops[1][0]} there{tie}"
    else:
        text = f"the top class is {tops[0][0]} on both sides"
    if len(a) > 1:
        text = f"{_tally(moved, changed, 'top class', 'row')}; in row {row} {text}" if moved.any() else ""
    figures = {"agreement": 1 - moved.mean(), "near_ties": (moved & ~changed).sum()}
    figures["top5_overlap"] = len({*tops[0]} & {*tops[1]}) / len(tops[0])
    return Judgement(bool(changed.any()), text or f"the top class is the same in all {len(a):,} rows", figures)


def judge_tokens(ours: Values, theirs: Values, precision: str) -> Judgement:
    """The last position gives the next token. Rounding may move the best token at a few of the others."""
    if not theirs.is_real:
        return _labels(ours, theirs, "token")
    a, b = (_rows(side.real(), -1) for side in (ours, theirs))
    moved, changed = _top_changes(a, b, max(ours.step, theirs.step), precision)
    length = theirs.shape[-2] if len(theirs.shape) > 2 else 1
    lasts = np.arange(length - 1, len(a), length)
    row = lasts[np.argmax(2 * changed[lasts] + moved[lasts])]
    if moved[row]:
        tie = "" if changed[row] else ", a near tie"
        text = f"the next token is {a[row].argmax()} here and {b[row].argmax()} there{tie}"
    else:
        text = f"the next token is {a[row].argmax()} on both sides"
    text = f"in sequence {row // length} {text}" if len(lasts) > 1 else text
    if len(a) > 1 and moved.any():
        text += f"; {_tally(moved, changed, 'best token', 'position')}"
    is_changed = changed[lasts].any() or changed.mean() > (_TOKEN_SLACK if precision == "int8" else 0)
    return Judgement(bool(is_changed), text, {"agreement": 1 - moved.mean(), "near_ties": (moved & ~changed).sum()})


def judge_mask(ours: Values, theirs: Values, precision: str) -> Judgement:
    """By IoU over all but the commonest label, or over what is on. Elements that are near ties count as equal."""
    a, b = ours.real(), theirs.real()
    axis = _label_axis(b) if theirs.is_real else None
    soft_error = rms(np.nan_to_num(a - b)) if theirs.is_real and is_unit(b) else 0.0
    if not theirs.is_real:
        changed, labels = differing(ours, theirs).ravel(), [a.ravel(), b.ravel()]
    else:
        rows = [_rows(side[..., None], -1, is_unit(b)) if axis is None else _rows(side, axis) for side in (a, b)]
        _, changed = _top_changes(rows[0], rows[1], max(ours.step, theirs.step), precision)
        labels = [side.argmax(1) for side in rows]
    names, counts = np.unique(labels[1], return_counts=True)
    background = names[counts.argmax()] if axis is not None or len(names) > 2 else 0
    union = int(((labels[0] != background) | (labels[1] != background)).sum())
    iou = 1 - int(changed.sum()) / max(union, 1)
    text = f"{np.count_nonzero(changed):,} of {counted(changed.size, 'element')} have another label (IoU {iou:.3f})"
    text = text if changed.any() else "no element has another label, beyond near ties"
    is_blurred = soft_error > _SOFT_ERROR[precision]
    text += f", and the probabilities differ by {soft_error:.2g} RMS" if is_blurred else ""
    return Judgement(iou < _LEAST_IOU[precision] or is_blurred, text, {"iou": iou, "agreement": 1 - changed.mean()})


def _label_axis(numbers: Array) -> int | None:
    """`None` if each element is a yes or a no. Logits have their classes on the shorter of the two usual axes."""
    if numbers.ndim < 3 or is_unit(numbers):
        return mask_axis(numbers) if numbers.ndim > 2 else None
    axis = min((1, -1), key=lambda axis: numbers.shape[axis])
    return axis if numbers.ndim > 3 and numbers.shape[axis] > 1 else None


def _rows(numbers: Array, axis: int, is_probability: bool | None = None) -> Array:
    """`[rows, classes]`. A single score becomes a no and a yes."""
    rows = np.moveaxis(np.atleast_1d(numbers), axis, -1)
    rows = np.nan_to_num(rows.reshape(-1, rows.shape[-1]), nan=-1e30, posinf=1e30, neginf=-1e30)
    if rows.shape[1] > 1:
        return rows
    is_probability = is_unit(rows) if is_probability is None else is_probability
    return np.hstack([1 - rows if is_probability else np.zeros_like(rows), rows])


def _top_changes(a: Array, b: Array, step: float, precision: str) -> tuple[Array, Array]:
    """The rows with another top class, and those of them in which that is no near tie."""
    our_top, their_top = a.argmax(1), b.argmax(1)
    moved = our_top != their_top
    changed = moved.copy()
    if not moved.any():
        return moved, changed
    is_probability = are_probabilities(b, 1) or are_probabilities(a, 1)
    a, b, our_top, their_top = a[moved], b[moved], our_top[moved], their_top[moved]
    rows = np.arange(len(a))

    def leads(a: Array, b: Array) -> tuple[Array, Array]:
        return a[rows, our_top] - a[rows, their_top], b[rows, their_top] - b[rows, our_top]

    size = np.abs(b[rows, their_top])
    is_level = np.maximum(*leads(a, b)) <= np.minimum(1.01 * step, size / 2) + _FLOAT_TIE * size
    if is_probability:
        a, b = (np.log(np.maximum(side, max(step / 2, _LEAST_PROBABILITY))) for side in (a, b))
    least = _SPREAD_OF_FEW if a.shape[1] <= _FEW_CLASSES else 0.0
    spread = np.clip(b.max(1) - np.median(b, 1), least, _WIDEST_SPREAD)
    changed[moved] = ~is_level & (np.add(*leads(a, b)) >= _TIES[precision] * spread)
    return moved, changed


def _tally(moved: Array, changed: Array, what: str, where: str) -> str:
    ties = np.count_nonzero(moved & ~changed)
    text = f"the {what} differs in {np.count_nonzero(moved):,} of {counted(len(moved), where)}"
    return f"{text} ({counted(int(ties), 'near tie')})" if ties else text


def _labels(ours: Values, theirs: Values, what: str) -> Judgement:
    """Without the scores, a near tie cannot be told from a change."""
    differs = differing(ours, theirs)
    figures = {"agreement": 1 - np.count_nonzero(differs) / math.prod(theirs.shape)}
    if not differs.any():
        return Judgement(False, f"the {what}s are equal", figures)
    here, there = (side.stored.flat[np.argmax(differs)] for side in (ours, theirs))
    count = f"{np.count_nonzero(differs):,} of {counted(differs.size, what)}"
    return Judgement(True, f"{count} changed; the first is {here} here and {there} there", figures)
