"""Signs that boxes are not what they were stated to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from opscope.views.boxes.picture import Placement, Size
from opscope_engine.analysis.nms.box_formats import BOX_FORMATS, to_xyxy
from opscope_engine.analysis.nms.inputs import Candidates
from opscope_engine.ops.nms.rules import CORNERS
from opscope_engine.tensors import Array
from opscope_engine.units import counted

_MOST_JUDGED = 500
_CLEARLY_BETTER = 0.25
"""By this share of the boxes, another format must fit better for us to speak up."""
_MARGIN = 0.04
"""The share of the frame by which a sound detector's boxes may stick out."""
_NORMALISED_REACH = 2
_ENOUGH_FOR_A_PATTERN = 12


@dataclass(frozen=True)
class Doubt:
    """`remedies` holds the settings that may put it right, by the words on their button."""

    text: str
    remedies: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def telling_boxes(candidates: Candidates, score_threshold: float | None) -> Array:
    """The finite boxes with the best scores. A detector does not learn to make the others mean anything."""
    finite = np.flatnonzero(np.isfinite(candidates.boxes).all(axis=1))
    best = finite[np.argsort(-candidates.scores[finite], kind="stable")[:_MOST_JUDGED]]
    passing = best if score_threshold is None else best[candidates.scores[best] > score_threshold]
    return candidates.boxes[passing if len(passing) else best].astype(np.float64)


def looks_normalised(boxes: Array) -> bool:
    return len(boxes) > 0 and bool(np.quantile(np.abs(boxes).max(axis=1), 0.9) < _NORMALISED_REACH)


@lru_cache(maxsize=1)  # A move of the IoU slider changes none of the arguments.
def doubts_of(candidates: Candidates, score_threshold: float | None, stated: str, placement: Placement) -> list[Doubt]:
    doubts = not_finite(candidates)
    boxes = telling_boxes(candidates, score_threshold)
    if not len(boxes):
        return doubts
    if placement.normalized and not looks_normalised(boxes):
        text = f"The boxes are stated as normalised, but reach {np.abs(boxes).max():.4g}."
        return [*doubts, Doubt(text, {"Read as pixels": {"normalized": False}})]
    if not placement.normalized and min(placement.frame or (0,)) > 4 * _NORMALISED_REACH and looks_normalised(boxes):
        text = "The boxes are stated in pixels, but look normalised: they all lie near 0 to 1."
        return [*doubts, Doubt(text, {"Read as normalised": {"normalized": True}})]
    likely = likely_formats(boxes, stated, placement.frame)
    if likely != [stated]:
        evidence = _evidence(boxes, stated, placement.frame)
        text = f"The boxes are stated as {stated}, but look like {' or '.join(likely)}: {evidence}."
        doubts.append(Doubt(text, {f"Read as {name}": {"box_format": name} for name in likely}))
    return doubts


def likely_formats(boxes: Array, stated: str, frame: Size | None) -> list[str]:
    """`stated`, unless others make clearly more sense of the boxes. If the stated axis order can stay, it does."""
    if not len(boxes):
        return [stated]
    misfits = {name: _misfit(boxes, name, frame) for name in BOX_FORMATS}
    least = min(misfits.values())
    if misfits[stated] - least < _CLEARLY_BETTER:
        return [stated]
    fitting = sorted(name for name in BOX_FORMATS if misfits[name] <= least + 0.02)
    return [name for name in fitting if BOX_FORMATS[name].y_first == BOX_FORMATS[stated].y_first] or fitting


def _misfit(boxes: Array, box_format: str, frame: Size | None) -> float:
    if _sizes_follow_places(boxes, box_format):
        return 1
    corners = to_xyxy(boxes, box_format)
    return float(np.mean(_flipped(corners) | _outside(corners, frame)))


def _flipped(corners: Array) -> Array:
    return np.asarray((corners[:, 2:] < corners[:, :2]).any(axis=1))


def _outside(corners: Array, frame: Size | None) -> Array:
    if frame is None:
        return np.zeros(len(corners), bool)
    return (np.abs(corners / np.tile(frame, 2) - 0.5) > 0.5 + _MARGIN).any(axis=1)


def _sizes_follow_places(boxes: Array, box_format: str) -> bool:
    """Second corners that are read as sizes always exceed the first, and grow with them."""
    if BOX_FORMATS[box_format].encoding == CORNERS or len(boxes) < _ENOUGH_FOR_A_PATTERN:
        return False
    places, sizes = boxes[:, :2], boxes[:, 2:]
    return bool((sizes >= places).all() and ((sizes - places).std(axis=0) < 0.7 * sizes.std(axis=0)).all())


def _evidence(boxes: Array, stated: str, frame: Size | None) -> str:
    corners = to_xyxy(boxes, stated)
    if _sizes_follow_places(boxes, stated):
        return "their widths and heights grow with their positions"
    flipped, outside = _flipped(corners).mean(), _outside(corners, frame).mean()
    if flipped >= outside:
        return f"{flipped:.0%} of the best have a negative width or height"
    return f"{outside:.0%} of the best reach outside the picture"


def not_finite(candidates: Candidates) -> list[Doubt]:
    doubts = []
    if count := int(np.count_nonzero(~np.isfinite(candidates.boxes).all(axis=1))):
        text = f"{counted(count, 'box has', 'boxes have')} a NaN or Inf coordinate."
        doubts.append(Doubt(f"{text} Such a box overlaps nothing, and is not drawn."))
    if count := int(np.count_nonzero(np.isnan(candidates.scores))):
        doubts.append(Doubt(f"{counted(count, 'score is', 'scores are')} NaN. Such a box is never kept."))
    return doubts
