"""Heads that leave each box relative to its cell. `t` is a row's four numbers, and `s` its stride."""

import numpy as np

from opscope_engine.analysis.nms.heads.anchors import anchor_sizes, sizes_by_row
from opscope_engine.analysis.nms.heads.attempt import (
    Attempt,
    Rows,
    around,
    best_rows,
    by_best_class,
    is_probability,
    sigmoid,
    softmax,
    sums_to_one,
)
from opscope_engine.analysis.nms.heads.levels import Grid, Stack, even_grid, grid_of, stack_of, strides_of
from opscope_engine.analysis.nms.heads.rows import has_objectness
from opscope_engine.tensors import Array

_LARGEST_LOG = 12
_YOLOV5_ANCHORS: dict[tuple[int, ...], object] = {
    (8, 16, 32): (((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45), (59, 119)), ((116, 90), (156, 198), (373, 326))),
}


def yolox(attempt: Attempt) -> Rows:
    """centre = (cell + t[:2]) s, size = exp(t[2:]) s, score = objectness × class"""
    stack = stack_of(attempt.outputs)
    if len(stack.parts) == 1:
        rows = stack.parts[0].values
        attempt.require(rows.shape[1] > 5, "it needs a box, objectness and classes in each row")
        offsets, scores = rows[:, :4], rows[:, 4:]
    else:
        boxes, others = stack.split([4])
        attempt.require(len(others) == 2 and others[1].width == 1, "it needs outputs of boxes, objectness and classes")
        offsets, scores = boxes.values, np.hstack([others[1].values, others[0].values])
    grid = even_grid(attempt, stack)
    attempt.expect(len(attempt.used["strides"]) > 1, "there is only one grid")
    scores = attempt.probabilities(scores)
    found = by_best_class(_exponential(attempt, offsets, grid), scores[:, :1] * scores[:, 1:])
    if offsets.min() > -0.1 and offsets.max() < 2:
        is_raw = has_objectness(scores) and not _lie_on_their_cells(attempt, offsets, found.scores, grid)
        attempt.expect(is_raw, "the boxes look decoded, from 0 to 1")
    return _sparse(attempt, found)


def yunet(attempt: Attempt) -> Rows:
    """YOLOX's boxes, and score = √(class × objectness)"""
    stack = stack_of(attempt.outputs)
    boxes, others = stack.split([4])
    factors = [part.values for part in others if part.width == 1]
    attempt.require(len(factors) == 2, "it needs an output of class scores and one of objectness, with one column each")
    scores = attempt.probabilities(np.hstack(factors)).clip(0, 1)
    corners = _exponential(attempt, boxes.values, even_grid(attempt, stack))
    return by_best_class(corners, np.sqrt(scores.prod(axis=1, keepdims=True)))


def scrfd(attempt: Attempt) -> Rows:
    """corners = (cell − t[:2]) s and (cell + t[2:]) s"""
    stack = stack_of(attempt.outputs)
    boxes, others = stack.split([4])
    scores = [part.values for part in others if part.width == 1]
    attempt.require(len(scores) == 1, "it needs one score for each box")
    attempt.expect(all(part.width in (1, 10) for part in others), "another output is neither scores nor landmarks")
    attempt.expect(len(stack.counts) > 1 or _are_distances(boxes.values), "the boxes are no distances from a cell")
    grid = even_grid(attempt, stack, (1, 2))
    corners = np.hstack([grid.cells - boxes.values[:, :2], grid.cells + boxes.values[:, 2:]]) * grid.strides
    return _sparse(attempt, by_best_class(corners, attempt.probabilities(scores[0])))


def fastestdet(attempt: Attempt) -> Rows:
    """centre = (cell + tanh t[:2]) s, size = sigmoid(t[2:]) × input, score = objectness^0.6 × class^0.4"""
    stack = stack_of(attempt.outputs)
    part, *others = stack.parts
    is_one_map = part.is_map and not others and len(stack.counts) == 1
    attempt.require(is_one_map and part.width > 5, "it needs one map, of objectness, a box and classes")
    offsets, scores = part.values[:, 1:5], np.delete(part.values, np.s_[1:5], axis=1)
    attempt.expect(is_probability(scores), "its objectness and classes are not from 0 to 1")
    is_heat_map = sums_to_one(part.values) or (is_probability(offsets) and offsets.all())
    attempt.expect(not is_heat_map, "all its channels are probabilities")
    grid, scores = even_grid(attempt, stack), attempt.probabilities(scores).clip(0, 1)
    centres = (grid.cells + np.tanh(offsets[:, :2])) / grid.extents
    corners = around(centres * attempt.size, sigmoid(offsets[:, 2:]) * attempt.size)
    return by_best_class(corners, scores[:, :1] ** 0.6 * scores[:, 1:] ** 0.4)


def yolov5_raw(attempt: Attempt) -> Rows:
    """After a sigmoid: centre = (cell + 2 t[:2] − 0.5) s, size = (2 t[2:])² × anchor, score = objectness × class"""
    stack = stack_of(attempt.outputs)
    part, *others = stack.parts
    attempt.require(part.is_map and not others, "it needs one map for each stride")
    strides, _ = strides_of(attempt, stack, (1,))
    usual = _YOLOV5_ANCHORS.get(strides)
    attempt.require(usual or "anchors" in attempt.given, f"the strides {strides} have no usual anchors: give them")
    sentence = "The anchors are YOLOv5's for COCO. Training may have chosen others, which the outputs do not show."
    sizes = anchor_sizes(attempt.setting("anchors", usual, sentence), strides)
    count = len(sizes[0])
    is_even = all(len(level) == count for level in sizes) and part.width % count == 0 and part.width // count > 5
    attempt.require(is_even, f"its {part.width} channels are not a box, objectness and classes for {count} anchors")
    rows = attempt.probabilities(part.values.reshape(len(stack) * count, -1))
    size = attempt.outputs.frame.size
    grid = grid_of(size, strides, [count] * len(strides))
    centres = (grid.cells + 2 * rows[:, :2] - 0.5) * grid.strides
    corners = around(centres, (2 * rows[:, 2:4]) ** 2 * sizes_by_row(size, strides, sizes))
    attempt.expect(np.median(rows[:, 4]) < 0.1, "most cells would hold an object")
    return by_best_class(corners, rows[:, 4:5] * rows[:, 5:])


def yolov8_raw(attempt: Attempt) -> Rows:
    """Each side's distance from the cell's centre, in strides, is the mean of a softmax over bins."""
    stack = stack_of(attempt.outputs)
    bins, scores = _bins_and_scores(attempt, stack)
    grid = even_grid(attempt, stack)
    attempt.expect(len(attempt.used["strides"]) > 1, "there is only one grid")
    attempt.expect(not is_probability(bins[:, 4:]) or not bins.all(), "its bins are no logits")
    weights = softmax(bins.reshape(len(bins), 4, -1))
    distances = weights @ np.arange(weights.shape[2], dtype=np.float32)
    corners = np.hstack([grid.cells + 0.5 - distances[:, :2], grid.cells + 0.5 + distances[:, 2:]]) * grid.strides
    return _sparse(attempt, by_best_class(corners, attempt.probabilities(scores)))


def _bins_and_scores(attempt: Attempt, stack: Stack) -> tuple[Array, Array]:
    if len(stack.parts) > 1:
        boxes, others = stack.split([64, 32])
        return boxes.values, others[0].values
    rows = stack.parts[0].values
    attempt.require(rows.shape[1] > 64, "it needs 4 × 16 bins and then classes in each row")
    # The bins of one side compete, so some are high. A class's logit is low in nearly all cells.
    attempt.expect(np.median(rows[:, 48:64].max(axis=1)) > np.median(rows[:, 64:].max(axis=1)) + 1, "it has no bins")
    return rows[:, :64], rows[:, 64:]


def _exponential(attempt: Attempt, offsets: Array, grid: Grid) -> Array:
    attempt.expect(np.mean(np.abs(offsets) > _LARGEST_LOG) < 0.01, "the boxes' numbers are too large for offsets")
    return around((grid.cells + offsets[:, :2]) * grid.strides, np.exp(offsets[:, 2:]) * grid.strides)


def _lie_on_their_cells(attempt: Attempt, boxes: Array, scores: Array, grid: Grid) -> bool:
    """Whether the best boxes, read as normalised, lie on their own cells."""
    best = best_rows(scores)
    apart = np.abs(boxes[best, :2] * attempt.size - (grid.cells[best] + 0.5) * grid.strides[best])
    is_near = (apart < 3 * grid.strides[best]).all(axis=1)
    return bool(not len(best) or is_near.mean() > 0.8)


def _are_distances(boxes: Array) -> bool:
    """Decoded corners are in order in each row, and offsets are often negative."""
    return bool(
        (boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() > 0.2 and (boxes < 0).mean() < 0.1 and boxes.max() < 64
    )


def _sparse(attempt: Attempt, rows: Rows) -> Rows:
    """This tells a head from the feature maps of a backbone."""
    attempt.expect(not np.median(rows.scores) > 0.2, "most cells would hold an object")
    return rows
