"""What an NMS lab shows: boxes on a picture, under one setting or two. A change makes a new case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from opscope.views.boxes.doubts import Doubt, doubts_of, not_finite
from opscope.views.boxes.picture import Placement
from opscope_engine.analysis.nms.box_formats import from_xyxy, to_xyxy
from opscope_engine.analysis.nms.explanation import KEPT, NmsExplanation, explain, fate_codes
from opscope_engine.analysis.nms.functions import own_copy
from opscope_engine.analysis.nms.inputs import Candidates, Settings, checked_candidates
from opscope_engine.errors import InvalidError
from opscope_engine.ops.nms.rules import RULES
from opscope_engine.tensors import Array

_SETTINGS = tuple(each.name for each in fields(Settings))
_PLACEMENT = ("normalized", "input_size", "letterbox")
_CURVE_POINTS = 21


@dataclass(frozen=True, eq=False)
class Case:
    candidates: Candidates
    placement: Placement
    sides: tuple[Settings, ...]
    """One setting, or the two that are compared. They have the same `box_format`."""
    class_names: Mapping[int, str] = field(default_factory=dict)
    rows: Array | None = None
    """Where each box lies in the model's tensor, or -1 for one that was drawn."""
    is_decoded: bool = False
    """Whether a head made the boxes, so that their format and units are beyond doubt."""

    @cached_property
    def explanations(self) -> tuple[NmsExplanation, ...]:
        return tuple(explain(self.candidates, settings) for settings in self.sides)

    @cached_property
    def picture_boxes(self) -> Array:
        return self.placement.to_picture(to_xyxy(self.candidates.boxes, self.box_format))

    @cached_property
    def differences(self) -> Array:
        """The boxes that only one side keeps."""
        first, last = (fate_codes(self.explanations[side]) == KEPT for side in (0, -1))
        return np.flatnonzero(first != last)

    @cached_property
    def doubts(self) -> list[Doubt]:
        if self.is_decoded:
            return not_finite(self.candidates)
        floor = self.sides[0].score_threshold
        return doubts_of(self.candidates, None if floor is None else float(floor), self.box_format, self.placement)

    @cached_property
    def score_range(self) -> tuple[float, float]:
        scores = self.candidates.scores[np.isfinite(self.candidates.scores)]
        return float(np.floor(scores.min(initial=0))), float(np.ceil(scores.max(initial=1)))

    @property
    def shortfall(self) -> str:
        """Words on the best score, if no box passes the threshold."""
        floor, scores = self.sides[0].score_threshold, self.candidates.scores
        scores = scores[~np.isnan(scores)]
        if floor is None or not len(scores) or len(self.explanations[0].kept):
            return ""
        return f"No box passes the score threshold, {floor:g}. The best score is {scores.max():.2g}."

    @property
    def box_format(self) -> str:
        return self.sides[0].box_format

    def __len__(self) -> int:
        return len(self.candidates.scores)

    def class_name(self, label: int) -> str:
        return self.class_names.get(label, f"class {label}")


def with_settings(case: Case, side: int, changes: Mapping[str, Any]) -> Case:
    """What describes the boxes themselves, such as their format, changes on both sides."""
    for name in changes:
        if name not in _SETTINGS + _PLACEMENT:
            raise InvalidError(f"there is no setting {name!r}; there are {', '.join(_SETTINGS + _PLACEMENT)}")
    sides = list(case.sides)
    sides[side] = replace(sides[side], **{name: changes[name] for name in _SETTINGS if name in changes})
    placement = replace(case.placement, **{name: changes[name] for name in _PLACEMENT if name in changes})
    box_format = sides[side].box_format
    return replace(case, placement=placement, sides=tuple(replace(each, box_format=box_format) for each in sides))


def as_given(case: Case, picture_corners: Sequence[float]) -> Array:
    """A box on the picture, in the format and units of the case's boxes."""
    return from_xyxy(case.placement.from_picture(np.array([picture_corners], float)), case.box_format)[0]


def with_box(case: Case, box: int, values: Any = None, score: Any = None, label: Any = None) -> Case:
    """One box changed, or added if `box` is one past the last."""
    old = case.candidates

    def put(array: Array, value: Any) -> Array:
        return array if value is None else np.concatenate([array[:box], [value], array[box + 1 :]])

    classes = None if old.classes is None else put(old.classes, label)
    candidates = own_copy(checked_candidates(put(old.boxes, values), put(old.scores, score), classes))
    rows = case.rows if case.rows is None or box < len(case) else np.append(case.rows, -1)
    return replace(case, candidates=candidates, rows=rows)


def with_drawn_box(case: Case, picture_corners: Sequence[float], like: int | None) -> Case:
    """A new box scores a little less than the last, so that it is the one at stake, but passes the threshold."""
    scores, classes = case.candidates.scores, case.candidates.classes
    floor = max(case.sides[0].score_threshold or 0, 0)
    ceiling = float(scores[like]) if like is not None and floor < scores[like] < np.inf else case.score_range[1]
    score = float(f"{ceiling - (ceiling - min(floor, ceiling)) / 10:.3g}")
    label = None
    if classes is not None:
        label = classes[_nearest(case, picture_corners) if like is None else like] if len(case) else 0
    return with_box(case, len(case), as_given(case, picture_corners), score, label)


def _nearest(case: Case, picture_corners: Sequence[float]) -> int:
    among = case.explanations[0].kept if len(case.explanations[0].kept) else np.arange(len(case))
    distances = np.abs(case.picture_boxes[among] - picture_corners).sum(axis=1)
    return int(among[np.nan_to_num(distances, nan=np.inf).argmin()])


def without_box(case: Case, box: int) -> Case:
    old, others = case.candidates, np.arange(len(case)) != box
    candidates = Candidates(old.boxes[others], old.scores[others], None if old.classes is None else old.classes[others])
    return replace(case, candidates=own_copy(candidates), rows=None if case.rows is None else case.rows[others])


def curve(case: Case, side: int, against: str) -> list[tuple[float, int]]:
    """How many boxes are kept at each of some values of "iou_threshold" or "score_threshold"."""
    from opscope_engine.analysis.nms.selection import select

    settings = case.sides[side]
    low, high = (0, 1) if against == "iou_threshold" else case.score_range
    ignores_iou = settings.soft == "gaussian" or (settings.soft == "linear" and settings.score_threshold is None)
    if against == "iou_threshold" and ignores_iou:
        # Then the count does not depend on the IoU threshold, and Soft-NMS is too slow to run for nothing.
        return [(value, len(case.explanations[side].kept)) for value in (0, 1)]
    points = []
    for value in np.linspace(0 if settings.soft else low, high, _CURVE_POINTS).round(6).tolist():
        changes: dict[str, Any] = {against: value}
        points.append((value, len(select(case.candidates, replace(settings, **changes)).kept)))
    return points


def described(settings: Settings) -> str:
    """A setting in a few words."""
    parts = [
        RULES[settings.rules].title,
        f"Gaussian soft, sigma {settings.sigma:g}"
        if settings.soft == "gaussian"
        else f"IoU {settings.iou_threshold:g}",
        settings.soft == "linear" and "linear soft",
        settings.soft == "gaussian_cut" and f"Gaussian soft below that, sigma {settings.sigma:g}",
        settings.eta != 1 and f"eta {settings.eta:g}",
        settings.score_threshold is not None and f"score {settings.score_threshold:g}",
        settings.max_output and f"at most {settings.max_output}",
        settings.max_per_class and f"at most {settings.max_per_class} a class",
        settings.class_agnostic and "class-agnostic",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))
