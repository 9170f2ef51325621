"""What became of every box, and why."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opscope_engine.analysis.nms.inputs import Candidates, Settings
from opscope_engine.errors import InvalidError
from opscope_engine.ops.nms.rules import PRODUCT, RULES
from opscope_engine.tensors import Array
from opscope_engine.units import counted

FATES = ("kept", "removed", "under_threshold", "past_maximum")
KEPT, REMOVED, UNDER_THRESHOLD, PAST_MAXIMUM = range(4)
FATE_WORDS = ("kept", "removed", "under the score threshold", "past the maximum")


@dataclass(frozen=True, eq=False, repr=False)
class NmsExplanation:
    """The fate of every box. `why(index)` tells one in words. The arrays are read-only, and `[N]` but for `kept`."""

    kept: Array
    """The indices that `nms` returns."""
    suppressors: Array
    """The kept box that removed each box, or -1."""
    ious: Array
    """Each removed box's IoU with its suppressor, and NaN for the others."""
    scores: Array
    """The scores in the end. Only Soft-NMS changes them."""
    _codes: Array
    _order: Array
    _candidates: Candidates
    _settings: Settings

    @cached_property
    def fates(self) -> Array:
        """For each box "kept", "removed", "under_threshold" or "past_maximum"."""
        return _read_only(np.array(FATES)[self._codes])

    def why(self, index: int) -> str:
        """One box's fate, and its cause, as a sentence or two."""
        box = checked_box(index, len(self._codes))
        return f"Box {box} {reason(self, box)}"

    def __repr__(self) -> str:
        return f"<NmsExplanation of {counted(len(self._codes), 'box', 'boxes')}: {tally(self)}>"


def explain(candidates: Candidates, settings: Settings) -> NmsExplanation:
    """`candidates` must not change afterwards."""
    from opscope_engine.analysis.nms.selection import overlaps, select

    selection = select(candidates, settings, explained=True)
    suppressors = selection.suppressors
    assert suppressors is not None
    codes = np.full(len(suppressors), UNDER_THRESHOLD, np.uint8)
    codes[selection.order] = PAST_MAXIMUM
    codes[selection.kept] = KEPT
    # A box that is itself past the maximum removes nobody.
    suppressors[codes[suppressors] != KEPT] = -1
    removed = np.flatnonzero(suppressors >= 0)
    codes[removed] = REMOVED
    ious = np.full(len(codes), np.nan, np.float32)
    ious[removed] = overlaps(candidates, settings, suppressors[removed], removed)
    arrays = (selection.kept, suppressors, ious, selection.scores, codes, selection.order)
    kept, suppressors, ious, scores, codes, order = map(_read_only, arrays)
    return NmsExplanation(kept, suppressors, ious, scores, codes, order, candidates, settings)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def checked_box(index: object, count: int) -> int:
    if isinstance(index, bool) or not isinstance(index, int | np.integer) or not 0 <= index < count:
        known = f"they are numbered 0 to {count - 1}" if count else "there are no boxes"
        raise InvalidError(f"there is no box {index!r}: {known}")
    return int(index)


def fate_codes(explanation: NmsExplanation) -> Array:
    """For each box, its place in `FATES`."""
    return explanation._codes


def tally(explanation: NmsExplanation) -> str:
    counts = np.bincount(explanation._codes, minlength=len(FATES))
    return ", ".join(f"{counts[fate]:,} {words}" for fate, words in enumerate(FATE_WORDS) if counts[fate] or not fate)


def decision_order(explanation: NmsExplanation) -> Array:
    """The boxes that pass the score threshold, in the order in which the algorithm settles them."""
    order = explanation._order
    if not explanation._settings.soft:
        return order
    # Soft-NMS takes boxes by their lowered scores, and drops others along with the box that it takes.
    turns = np.full(len(explanation._codes), len(order))
    turns[explanation.kept] = np.arange(len(explanation.kept))
    removed = explanation._codes[order] == REMOVED
    return order[np.lexsort((removed, turns[np.where(removed, explanation.suppressors[order], order)]))]


def rival(explanation: NmsExplanation, box: int) -> tuple[int, float] | None:
    """The box to look at beside this one, and their IoU: its suppressor, or the kept box that came nearest to it."""
    if explanation._codes[box] == REMOVED:
        return int(explanation.suppressors[box]), float(explanation.ious[box])
    if explanation._codes[box] != KEPT:
        return None
    from opscope_engine.analysis.nms.selection import overlaps

    earlier = explanation.kept[: np.flatnonzero(explanation.kept == box)[0]]
    ious = np.nan_to_num(overlaps(explanation._candidates, explanation._settings, earlier, np.full_like(earlier, box)))
    if not (ious > 0).any():
        return None
    return int(earlier[ious.argmax()]), float(ious.max())


def reason(explanation: NmsExplanation, box: int) -> str:
    """What follows "Box 7" in its explanation."""
    tellers = (_why_kept, _why_removed, _why_under_threshold, _why_past_maximum)
    return tellers[explanation._codes[box]](explanation, box)


def _beside(value: float, bound: float) -> str:
    """`value` in three digits, or as many more as tell it from `bound`."""
    value, bound = float(np.float32(value)), float(np.float32(bound))
    digits = next((count for count in range(3, 10) if f"{value:.{count}g}" != f"{bound:.{count}g}"), 6)
    return f"{value:.{digits}g}"


def _threshold_for(explanation: NmsExplanation, box: int) -> tuple[float, str]:
    """The IoU threshold when this box's turn came, and its name in a sentence."""
    settings, classes, order = explanation._settings, explanation._candidates.classes, explanation._order
    threshold = np.float32(settings.iou_threshold)
    if settings.eta < 1:
        earlier = order[: np.flatnonzero(order == box)[0]]
        if classes is not None and not settings.class_agnostic:
            earlier = earlier[classes[earlier] == classes[box]]
        for _ in range(np.count_nonzero(explanation._codes[earlier] == KEPT)):
            if threshold > 0.5:
                threshold *= np.float32(settings.eta)
    lowered = threshold != np.float32(settings.iou_threshold)
    return float(threshold), f"the threshold {threshold:g}" + (" to which eta had lowered it" if lowered else "")


def _why_kept(explanation: NmsExplanation, box: int) -> str:
    candidates, settings = explanation._candidates, explanation._settings
    nearest = rival(explanation, box)
    before, after = candidates.scores[box], explanation.scores[box]
    if not np.isfinite(candidates.boxes[box]).all():
        cause = "it has a NaN or Inf coordinate, so it overlaps nothing"
    elif nearest is None:
        cause = "no better box that is kept overlaps it"
    elif after != before:
        cause = f"Soft-NMS lowered its score from {before:.3g} to {_beside(after, before)}"
        cause += f", and it overlaps box {nearest[0]} most, at IoU {nearest[1]:.3g}"
    else:
        threshold, named = _threshold_for(explanation, box)
        cause = f"of the better boxes kept, it overlaps box {nearest[0]} most, at IoU {_beside(nearest[1], threshold)}"
        classes = None if settings.class_agnostic else candidates.classes
        apart = classes is not None and classes[nearest[0]] != classes[box]
        cause += ", but that is of another class" if apart else f", which is not above {named}"
    victims = int(np.count_nonzero(explanation.suppressors == box))
    return f"is kept: {cause}." + (f" It removes {counted(victims, 'box', 'boxes')}." if victims else "")


def _why_removed(explanation: NmsExplanation, box: int) -> str:
    settings, scores = explanation._settings, explanation._candidates.scores
    suppressor, overlap = int(explanation.suppressors[box]), float(explanation.ious[box])
    opening, rules = f"is removed by box {suppressor}", RULES[settings.rules]
    if settings.soft and not (settings.soft == "gaussian_cut" and overlap > np.float32(settings.iou_threshold)):
        floor = settings.score_threshold or 0
        return (
            f"{opening} at IoU {overlap:.3g}: Soft-NMS has by then lowered its score from {scores[box]:.3g} to "
            f"{_beside(explanation.scores[box], floor)}, which does not pass the score threshold {floor:g}."
        )
    threshold, named = _threshold_for(explanation, box)
    if np.isnan(overlap):
        return f"{opening}: their IoU is NaN, as for two boxes without area, and {rules.title} takes that for too much."
    if rules.formula == PRODUCT and overlap == 0:
        return f"{opening} at IoU 0: one of them is flipped, so their union is negative, and {rules.title} allows that."
    if overlap > threshold:
        told = f"{opening} at IoU {_beside(overlap, threshold)}, above {named}."
    else:
        told = f"{opening} at IoU {overlap:.9g}: as {rules.title} rounds its product, that is above {named}."
    if scores[box] == scores[suppressor]:
        told += f" Their scores are equal, and the {'higher' if rules.higher_index_first else 'lower'} index wins."
    return told


def _why_under_threshold(explanation: NmsExplanation, box: int) -> str:
    settings, score = explanation._settings, explanation.scores[box]
    if np.isnan(score) or settings.score_threshold is None:
        return "is under the score threshold: its score is NaN, which passes none."
    relation = "below" if RULES[settings.rules].admits_equal_score else "not above"
    floor = settings.score_threshold
    return f"is under the score threshold: its score {_beside(score, floor)} is {relation} {floor:g}."


def _why_past_maximum(explanation: NmsExplanation, box: int) -> str:
    settings, classes, kept = explanation._settings, explanation._candidates.classes, explanation.kept
    of_its_class = len(kept) if classes is None else np.count_nonzero(classes[kept] == classes[box])
    if of_its_class == settings.max_per_class:
        return f"is past the maximum: its class already has its {counted(int(of_its_class), 'box', 'boxes')}."
    if len(kept) == settings.max_output:
        return f"is past the maximum: {counted(len(kept), 'better box is', 'better boxes are')} already kept."
    return "is past the maximum: it overlaps a better box, for which that box's class had no room."
