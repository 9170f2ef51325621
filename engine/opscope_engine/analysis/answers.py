"""An output as what it stands for: top classes, a mask or a waveform."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from opscope_engine.analysis.compare.expect import CLASSES, MASK, SIGNAL, TOKENS, VALUES
from opscope_engine.analysis.compare.values import Values
from opscope_engine.analysis.compare.verdict.results.kinds import are_probabilities, class_axis, infer_kind, is_unit
from opscope_engine.analysis.compare.verdict.results.origins import ARGMAX, Origin, origins_of
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.data.model_labels import lined_up
from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Net
from opscope_engine.graph.structure import parts_of
from opscope_engine.tensors import Array

TOP = 5

_FEWEST_UNSURE_CLASSES = 10
"""A few numbers from a last dense layer are as likely a regression."""
_LEAST_SIDE = 16
_MOST_MASK_CLASSES = 256
_SHORTEST_WAVEFORM = 16


@dataclass(frozen=True)
class Ranked:
    label: int
    name: str
    value: float
    probability: float
    index: tuple[int, ...]
    """Its place in the output."""


@dataclass(frozen=True, eq=False)
class Classes:
    values: Array
    axis: int
    are_logits: bool
    are_tokens: bool

    @property
    def rows(self) -> int:
        """The items of a batch, or the positions of a sequence."""
        return int(self.values.size // self.values.shape[self.axis])

    @property
    def first_row(self) -> int:
        """The last position gives the next token."""
        return self.rows - 1 if self.are_tokens else 0

    def top(self, row: int, names: Mapping[int, str], count: int = TOP) -> tuple[list[Ranked], list[str]]:
        """The best of a row, and remarks on how it was read."""
        others = np.delete(self.values.shape, self.axis)
        place = [int(at) for at in np.unravel_index(row, tuple(others))]
        values = np.moveaxis(self.values, self.axis, -1)[tuple(place)].astype(np.float64)
        names, remark = lined_up(names, len(values))
        shares = values
        if self.are_logits:
            shares = np.exp(values - values.max())
            shares /= shares.sum()
        order = np.argsort(-values, kind="stable")[:count].tolist()
        # A quantised softmax gives most classes exactly 0, and their order would be that of their numbers.
        best = [
            Ranked(at, names.get(at, ""), values[at], shares[at], (*place[: self.axis], at, *place[self.axis :]))
            for at in order
            if self.are_logits or values[at] or at == order[0]
        ]
        logits = "The values are taken for logits, and the scores are their softmax." * self.are_logits
        return best, [text for text in (logits, remark) if text]


@dataclass(frozen=True, eq=False)
class Mask:
    values: Array
    """`[items, height, width, channels]`"""
    kind: str
    """Either "labels", "classes" with a channel each, or one channel of "probabilities" or "logits" in all."""

    @property
    def rows(self) -> int:
        return len(self.values)

    def labels(self, row: int) -> Array:
        """`[height, width]`. With one channel, 1 is on and 0 is off."""
        values = self.values[row]
        if self.kind == "classes":
            return np.asarray(values.argmax(axis=2))
        on_above = {"probabilities": 0.5, "logits": 0}.get(self.kind)
        return (values[..., 0] if on_above is None else values[..., 0] > on_above).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Waveform:
    values: Array
    axis: int

    @property
    def rows(self) -> int:
        return int(self.values.size // self.values.shape[self.axis])

    def samples(self, row: int) -> Array:
        return np.asarray(np.moveaxis(self.values, self.axis, -1).reshape(self.rows, -1)[row])


Answer: TypeAlias = Classes | Mask | Waveform


class Answers:
    """Reads the outputs of one net."""

    def __init__(self, net: Net) -> None:
        self._origins = dict.fromkeys(parts_of(net).outputs, Origin())
        with suppress(OpscopeError):  # A net that cannot run to its end has outputs too.
            self._origins = origins_of(Wiring(net))

    def of(self, name: str, real: Array, picture_size: tuple[int, int] | None, label_count: int = 0) -> Answer | None:
        """`real` is dequantised. An output that is none of these, or that holds a NaN or Inf, has no answer."""
        if name not in self._origins or real.size < 2 or real.dtype.kind not in "biuf" or not np.isfinite(real).all():
            return None
        origin, values = self._origins[name], Values(real)
        kind, is_firm = infer_kind(name, values, values, origin, len(self._origins) == 1)
        if kind in (MASK, VALUES):
            return _mask(real, picture_size, is_sure=kind == MASK or origin.ending == ARGMAX)
        if real.dtype.kind != "f":
            return None
        # A detector's rows of four numbers change smoothly from cell to cell, too.
        if kind == SIGNAL and max(real.shape) >= _SHORTEST_WAVEFORM and (picture_size is None or real.ndim < 3):
            return Waveform(real, int(np.argmax(real.shape)))
        axis = (-1 if kind == TOKENS else class_axis(real.shape)) % real.ndim
        count, is_row = real.shape[axis], real.ndim < 3 or math.prod(real.shape[1:]) == real.shape[axis]
        if real.ndim == 3 and axis == 1 and len(self._origins) > 1:
            return None  # [1, boxes, 1] is a score for each box.
        are_logits = not (are_probabilities(real, axis) or (origin.ending and is_unit(real)))
        is_likely = is_firm or not are_logits or count >= _FEWEST_UNSURE_CLASSES or count == label_count
        # A detector has a row of classes for each box, and the first of those says nothing.
        if count > 1 and (kind == TOKENS or (kind == CLASSES and is_row and (is_likely or "logit" in name.lower()))):
            return Classes(real, axis, are_logits, kind == TOKENS)
        return None


def _mask(real: Array, picture_size: tuple[int, int] | None, is_sure: bool) -> Mask | None:
    """It must have the picture's proportions. Logits under another name must have its size, and a channel a class."""
    layouts = {2: [real[None, ..., None]], 3: [real[..., None], real[None]]}.get(real.ndim, [])
    if real.ndim == 4:
        layouts = sorted([real.transpose(0, 2, 3, 1), real], key=lambda values: values.shape[3])
    for values in layouts:
        _, height, width, channels = values.shape
        if min(height, width) < _LEAST_SIDE or channels > _MOST_MASK_CLASSES:
            continue
        if picture_size and abs(width * picture_size[1] / (height * picture_size[0]) - 1) > 0.1:
            continue
        is_label = real.dtype.kind != "f"
        # Three or four channels at the picture's size are more likely a picture.
        is_classes = (width, height) == picture_size and not is_label and channels not in (1, 3, 4)
        if is_label and is_sure and channels == 1:
            return Mask(values, "labels")
        if not is_label and channels == 1 and is_sure:
            return Mask(values, "probabilities" if is_unit(values) else "logits")
        if not is_label and channels > 1 and (is_sure or is_classes):
            return Mask(values, "classes")
    return None
