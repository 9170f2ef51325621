"""Heads that leave each box relative to an anchor."""

from typing import Any

import numpy as np

from opscope_engine.analysis.nms.box_formats import BOX_FORMATS
from opscope_engine.analysis.nms.heads.anchors import (
    ANCHOR_SETS,
    MEDIAPIPE_LAYOUTS,
    anchor_sizes,
    row_count,
    sizes_by_row,
)
from opscope_engine.analysis.nms.heads.attempt import Attempt, Misfit, Rows, around, by_best_class
from opscope_engine.analysis.nms.heads.levels import grid_of, stack_of
from opscope_engine.analysis.nms.heads.rows import class_scores, scores_among
from opscope_engine.tensors import Array

_BOX_AND_KEYPOINTS = range(4, 64, 2)


def mediapipe(attempt: Attempt) -> Rows:
    """centre = the cell's centre + t[:2], size = t[2:], all in pixels"""
    stack, size = stack_of(attempt.outputs), attempt.outputs.frame.size
    boxes, others = stack.split(_BOX_AND_KEYPOINTS)
    attempt.require(others[-1].width == 1, "it needs one score for each anchor")
    given = attempt.given
    layouts = [(given.get("strides", strides), given.get("anchors", counts)) for strides, counts in MEDIAPIPE_LAYOUTS]
    fitting = [layout for layout in layouts if _is_layout(*layout) and row_count(size, *layout) == len(stack)]
    attempt.require(fitting, f"its strides, with a count of anchors for each, must give {len(stack):,} rows")
    strides, counts = fitting[0]
    attempt.setting("strides", strides, f"The strides are {', '.join(map(str, strides))}.")
    attempt.setting("anchors", counts, f"Their cells have {', '.join(map(str, counts))} anchors, as in MediaPipe.")
    scores = attempt.probabilities(others[-1].values)
    attempt.expect(boxes.width > 4 or attempt.used["activation"] != "none", "it has neither keypoints nor logits")
    grid, offsets = grid_of(size, strides, counts), _x_first(attempt, boxes.values, y_first=False)
    return by_best_class(
        around((grid.cells + 0.5) / grid.extents * attempt.size + offsets[:, :2], offsets[:, 2:]), scores
    )


def ssd(attempt: Attempt) -> Rows:
    """centre = anchor's centre + t[:2] v₀ × anchor's size, size = exp(t[2:] v₁) × anchor's size"""
    stack = stack_of(attempt.outputs)
    boxes, others = stack.split([4, 14])
    centres, sizes, from_tensorflow = _anchors(attempt, len(stack))
    offsets = _x_first(attempt, boxes.values, from_tensorflow)
    attempt.expect(np.mean(np.abs(offsets) > 30) < 0.01, "the boxes' numbers are too large for offsets")
    of_centre, of_size = attempt.setting("variances", (0.1, 0.2), "The variances are 0.1 and 0.2.")
    corners = around(centres + offsets[:, :2] * of_centre * sizes, np.exp(offsets[:, 2:] * of_size) * sizes)
    return by_best_class(corners, *class_scores(attempt, scores_among(others), first_is_background=from_tensorflow))


def _is_layout(strides: tuple[int, ...], counts: Any) -> bool:
    is_list = isinstance(counts, list | tuple) and len(counts) == len(strides)
    return is_list and all(isinstance(count, int) and count > 0 for count in counts)


def _x_first(attempt: Attempt, rows: Array, y_first: bool) -> Array:
    sentence = "Offsets have y first." if y_first else ""
    stated = attempt.setting("box_format", "cycxhw" if y_first else "cxcywh", sentence)
    attempt.require(stated in ("cxcywh", "cycxhw"), "its offsets are 'cxcywh' or 'cycxhw'")
    return rows[:, [1, 0, 3, 2]] if BOX_FORMATS[stated].y_first else rows[:, :4]


def _anchors(attempt: Attempt, count: int) -> tuple[Array, Array, bool]:
    """Centres and sizes in pixels, and whether they are TensorFlow's."""
    size, given = attempt.outputs.frame.size, attempt.given.get("anchors")
    if isinstance(given, np.ndarray) and given.shape[-1:] == (4,) and given.size == 4 * count:
        table = attempt.setting("anchors", None).reshape(-1, 4) * np.tile(attempt.size, 2)
        return table[:, :2], table[:, 2:], False
    if isinstance(given, str):
        attempt.require(given in ANCHOR_SETS, f"the anchors with a name are {', '.join(map(repr, ANCHOR_SETS))}")
    for name, known in ANCHOR_SETS.items():
        is_listed = given is not None and not isinstance(given, str)
        strides = attempt.given.get("strides", known.strides)
        listed: Any = given if is_listed else known.sizes(size)
        if (isinstance(given, str) and given != name) or len(listed) != len(strides):
            continue
        levels = anchor_sizes(listed, strides)
        if row_count(size, strides, per_cell := [len(level) for level in levels]) == count:
            attempt.setting("strides", strides, f"The strides are {', '.join(map(str, strides))}.")
            attempt.setting("anchors", name, f"The anchors are those of {known.title}, which has {count:,} too.")
            grid, is_even = grid_of(size, strides, per_cell), known.from_tensorflow and not is_listed
            centres = (grid.cells + 0.5) * (attempt.size / grid.extents if is_even else grid.strides)
            sizes = sizes_by_row(size, strides, levels)
            return centres, np.minimum(sizes, attempt.size) if name == "ultraface" and not is_listed else sizes, is_even
    which = "no anchors that opscope knows" if given is None else "these strides and anchors do not"
    raise Misfit(f"{which} give {count:,} rows on an input of {size[0]} × {size[1]}")
