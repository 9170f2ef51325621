"""An output's kind, from its shape, its values, its name and the ops that make it."""

import math
import re
from typing import NamedTuple

import numpy as np

from opscope_engine.analysis.compare.expect import CLASSES, EMBEDDING, MASK, SIGNAL, TOKENS, VALUES
from opscope_engine.analysis.compare.values import Values
from opscope_engine.analysis.compare.verdict.results.origins import ARGMAX, NORM, SIGMOID, SOFTMAX, Origin
from opscope_engine.tensors import Array

_STATE = re.compile(r"present|past|cache|state(?<!hidden_state)|(^|[^a-z])(kv|[hc]n?)\d*$")
_SOUND = re.compile(r"audio|wav|pcm|signal|sound|speech(?!_prob)")
_EMBEDDING = re.compile(r"embed|hidden|pooler|feature")
_SCORES = re.compile(r"logit|prob|class|label|score|pred")
_MASK = re.compile(r"mask|seg")
_HEADS = ("MatMul", "Pooling", "Reduction")
"""The families in which a classifier ends."""

_SHORTEST_SIGNAL = 256
_MOST_CLASSES = 8192
_SMOOTH = 0.8


class Guess(NamedTuple):
    kind: str
    is_firm: bool = True
    """If not, these may be plain values after all, and a gross error counts whatever the kind's rule says."""


def infer_kind(name: str, ours: Values, theirs: Values, origin: Origin, is_alone: bool) -> Guess:
    """Detections are found before this, since they span outputs."""
    name, shape = name.lower(), theirs.shape
    if not theirs.stored.size:
        return Guess(VALUES)
    if not theirs.is_real:
        return Guess(_of_integers(name, theirs, origin))
    if _STATE.search(name) and not origin.ending:
        return Guess(VALUES)
    sides = [side.real() for side in (theirs, ours)]
    if _is_signal(name, sides[0], origin):
        return Guess(SIGNAL)
    is_row = len(shape) in (1, 2) or (len(shape) > 2 and math.prod(shape[1:]) == max(shape[1:]))
    is_sequence = len(shape) == 3 and shape[-1] > 1
    axis = class_axis(shape)
    if origin.ending == SOFTMAX or any(are_probabilities(side, axis) for side in sides if shape):
        if is_sequence and (origin.reads_tokens or not is_row) and any(are_probabilities(side, -1) for side in sides):
            return Guess(TOKENS if origin.reads_tokens else CLASSES)
        if is_row:
            return Guess(CLASSES, any(are_probabilities(side, axis) for side in sides))
    if len(shape) == 4 and not is_row and (_MASK.search(name) or mask_axis(sides[0]) is not None):
        return Guess(MASK, is_unit(sides[0]))
    if origin.ending == SIGMOID and is_unit(sides[0]):
        is_label = len(shape) == 2 and (shape[1] == 1 or (is_alone and origin.layer in _HEADS))
        return Guess(CLASSES, shape[1] == 1) if is_label else Guess(MASK)
    if is_sequence and "logit" in name:
        return Guess(TOKENS, False)
    is_vector = (is_row or is_sequence) and max(shape) > 1
    if is_vector and (origin.ending == NORM or _EMBEDDING.search(name)) and not _SCORES.search(name):
        return Guess(EMBEDDING, False)
    if is_sequence and origin.reads_tokens and origin.layer == "MatMul":
        return Guess(TOKENS, False)
    # `[N, anchors, 1]` has a score for each anchor, and logits are seldom all far above zero.
    is_positive = sides[0].min() > sides[0].max() / 4 > 0 and "logit" not in name
    is_listing = (len(shape) == 3 and shape[-1] == 1) or is_positive
    if is_row and shape[axis] > 1 and not is_listing:
        is_decoder = origin.reads_tokens and not is_alone and origin.layer == "MatMul"
        if is_decoder or _SCORES.search(name) or (is_alone and origin.layer in (*_HEADS, "Convolution", "")):
            return Guess(TOKENS if is_decoder else CLASSES, False)
    return Guess(VALUES)


def class_axis(shape: tuple[int, ...]) -> int:
    """The last one, but for `[N, C, 1, 1]`."""
    return max((axis for axis, size in enumerate(shape) if size > 1 and axis), default=-1) if len(shape) > 2 else -1


def mask_axis(numbers: Array) -> int | None:
    """The axis along which a picture's classes sum to one."""
    return next((axis for axis in (1, -1) if are_probabilities(numbers, axis)), None)


def are_probabilities(numbers: Array, axis: int) -> bool:
    """Those of many classes lose much of their sum to 8-bit rounding."""
    if numbers.shape[axis] < 2 or not is_unit(numbers):
        return False
    sums = numbers.sum(axis)
    return bool(((sums > (0.5 if numbers.shape[axis] > 100 else 0.9)) & (sums < 1.1)).all())


def is_unit(numbers: Array) -> bool:
    return bool(((numbers >= 0) & (numbers <= 1.001)).all())


def _of_integers(name: str, values: Values, origin: Origin) -> str:
    is_label = origin.ending == ARGMAX or values.stored.dtype == bool
    if sum(size > 1 for size in values.shape[-2:]) == 2 and len(values.shape) > 2 and (is_label or _MASK.search(name)):
        return MASK
    if origin.ending == ARGMAX:
        return TOKENS if origin.reads_tokens and len(values.shape) > 1 else CLASSES
    return VALUES


def _is_signal(name: str, numbers: Array, origin: Origin) -> bool:
    """One long axis, beside a few channels at most."""
    length = max(numbers.shape, default=0)
    if not length or numbers.size > 8 * length or origin.ending or _SCORES.search(name):
        return False
    if _SOUND.search(name):
        return not _EMBEDDING.search(name)
    if length < _SHORTEST_SIGNAL or _EMBEDDING.search(name) or are_probabilities(numbers, numbers.shape.index(length)):
        return False
    rows = np.moveaxis(np.nan_to_num(numbers, posinf=0, neginf=0), numbers.shape.index(length), -1)
    with np.errstate(all="ignore"):
        rows = rows - rows.mean(-1, keepdims=True)
        is_smooth = (rows[..., 1:] * rows[..., :-1]).sum() > _SMOOTH * (rows * rows).sum()
    if not origin.layer:
        return bool(is_smooth) or length > _MOST_CLASSES
    if origin.layer in _HEADS:
        return bool(is_smooth) and not origin.reads_tokens
    # With more channels after it, the long axis is more often one of anchors or of classes.
    return numbers.shape[-1] == length or (numbers.ndim < 4 and numbers.size <= 2 * length)
