"""NMS over all classes, on the CPU kernels. Importing this loads Numba."""

from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.nms.box_formats import BOX_FORMATS
from opscope_engine.analysis.nms.inputs import Candidates, Settings
from opscope_engine.backends.cpu.kernels.nms.greedy import NOBODY, sweep
from opscope_engine.backends.cpu.kernels.nms.overlap import corners_of, pair_ious
from opscope_engine.backends.cpu.kernels.nms.ranking import lowest_passing, ranked
from opscope_engine.backends.cpu.kernels.nms.soft import LINEAR, soft_sweep
from opscope_engine.errors import InvalidError
from opscope_engine.ops.nms.rules import RULES
from opscope_engine.tensors import Array


@dataclass(frozen=True, eq=False)
class Selection:
    kept: Array
    order: Array
    """The boxes that pass the score threshold, best first."""
    scores: Array
    """As Soft-NMS leaves them."""
    suppressors: Array | None
    """For each box, the kept box that removed it, or -1."""


def select(candidates: Candidates, settings: Settings, *, explained: bool = False) -> Selection:
    """With `explained`, the sweeps go on past the maximum, so that every box that a kept one removes is known."""
    rules, encoding = RULES[settings.rules], BOX_FORMATS[settings.box_format].encoding
    boxes, scores = np.ascontiguousarray(candidates.boxes), candidates.scores
    lowest = lowest_passing(settings.score_threshold, rules)
    order = ranked(scores, lowest, rules)
    if settings.soft:
        _check_not_negative(scores, order)
        scores = scores.copy()
    classes = None if settings.class_agnostic else candidates.classes
    # Without classes to keep apart, a limit for each class can only be applied to the result.
    most = min(settings.max_output or len(order), len(order))
    if settings.max_per_class and candidates.classes is not None and classes is None:
        limit = len(order)
    else:
        limit = min(most, settings.max_per_class or most)

    suppressors = np.full(len(scores), NOBODY) if explained else None
    survivors = []
    for members in _by_class(order, classes):
        enough = len(members) if explained else int(limit)
        if settings.soft:
            members = np.sort(members)[::-1] if rules.higher_index_first else np.sort(members)
            sigma = LINEAR if settings.soft == "linear" else settings.sigma
            corners, lowered = corners_of(boxes, members, encoding, rules), scores[members]
            cuts = settings.soft == "gaussian_cut"
            swept = soft_sweep(corners, lowered, rules.formula, settings.iou_threshold, sigma, lowest, enough, cuts)
            scores[members] = lowered
        else:
            corners = corners_of(boxes, members, encoding, rules)
            swept = sweep(corners, rules.formula, settings.iou_threshold, enough, settings.eta)
        survivors.append(members[swept.kept[:limit]])
        if suppressors is not None:
            suppressors[members] = np.where(swept.suppressors == NOBODY, NOBODY, members[swept.suppressors])

    kept = survivors[0] if len(survivors) == 1 else _merged(survivors, scores, settings)
    if settings.max_per_class and candidates.classes is not None and classes is None:
        kept = _first_of_each_class(kept, candidates.classes, settings.max_per_class)
    return Selection(kept[:most], order, scores, suppressors)


def overlaps(candidates: Candidates, settings: Settings, first: Array, second: Array) -> Array:
    """The IoU of each box of `first` with the one at the same place in `second`, as these rules compute it."""
    rules, encoding = RULES[settings.rules], BOX_FORMATS[settings.box_format].encoding
    ours, theirs = (corners_of(candidates.boxes, chosen, encoding, rules) for chosen in (first, second))
    return pair_ious(ours, theirs, rules.formula)


def _check_not_negative(scores: Array, order: Array) -> None:
    if len(order) and scores[order[-1]] < 0:
        raise InvalidError(
            f"Soft-NMS multiplies scores, so none may be negative, but box {order[-1]} has {scores[order[-1]]:g}. "
            "Turn logits into probabilities, or set a score_threshold of at least 0"
        )


def _by_class(order: Array, classes: Array | None) -> list[Array]:
    """`order`, split by class, the lowest class first."""
    if classes is None:
        return [order]
    labels = classes[order]
    grouping = np.argsort(labels, kind="stable")
    labels = labels[grouping]
    return np.split(order[grouping], np.flatnonzero(labels[1:] != labels[:-1]) + 1)


def _merged(survivors: list[Array], scores: Array, settings: Settings) -> Array:
    rules = RULES[settings.rules]
    kept = np.concatenate(survivors)
    if not rules.lower_class_first:
        kept.sort()
    return kept[ranked(scores[kept], lowest_passing(None, rules), rules)]


def _first_of_each_class(kept: Array, classes: Array, limit: int) -> Array:
    places = [members[:limit] for members in _by_class(np.arange(len(kept)), classes[kept])]
    return kept[np.sort(np.concatenate(places))]
