"""End-to-end models, which list their detections with one score and one class each."""

from collections.abc import Iterator

import numpy as np

from opscope_engine.analysis.nms.heads.attempt import Attempt, Misfit, Rows, best_rows, is_probability, is_whole
from opscope_engine.analysis.nms.heads.levels import USUAL_STRIDES, cell_count
from opscope_engine.tensors import Array

_LAYOUTS = (
    ("box", "score", "class"),
    ("class", "score", "box"),
    ("box", "class", "score"),
    ("image", "box", "class", "score"),
    ("image", "class", "score", "box"),
    ("image", "class", "box", "score"),
    ("box", "score"),
)
"""The first is YOLOv10's, then Paddle's. Those with an image are YOLOv7's and Caffe's. The last has classes apart."""
_MOST_ROWS = 2000
"""A longer output has a row for each cell of a grid."""


def table(attempt: Attempt) -> Rows:
    """The columns are told apart by their values: classes are whole numbers, and scores lie from 0 to 1."""
    reason = "it needs rows of a box, a score and a whole class id, in one output or in several"
    # Models from TensorFlow, which are fed NHWC and give separate outputs, have y first.
    readings = [(*each, False) for each in _joined(attempt)]
    readings += [(*each, attempt.outputs.frame.channels_last) for each in _apart(attempt)]
    for rows, sentence, y_first in readings:
        trial = Attempt(attempt.outputs, attempt.given, attempt.is_guess)
        formats = ("yxyx", "xyxy") if y_first else ("xyxy", "yxyx")
        found = Rows(trial.in_pixels(rows["box"], rows["score"], formats), rows["score"], rows["class"])
        if trial.sound_share(found.boxes[best_rows(found.scores)]) > 0.8 or "box_format" in attempt.given:
            attempt.used |= trial.used
            attempt.assumptions += [sentence, *trial.assumptions]
            return found
        reason = "the best of its boxes have no size, or miss the picture"
    raise Misfit(reason)


def _joined(attempt: Attempt) -> Iterator[tuple[dict[str, Array], str]]:
    # With one class, YOLO's last column may be all ones, like a column of class ids.
    cells = sum(cell_count(attempt.outputs.frame.size, stride) for stride in USUAL_STRIDES[0])
    for name, array in attempt.outputs.tensors.items():
        rows = array[0] if array.ndim == 3 and len(array) == 1 else array
        if rows.ndim != 2 or (attempt.is_guess and (len(rows) > _MOST_ROWS or len(rows) in (cells, 3 * cells))):
            continue
        for layout in _LAYOUTS:
            if rows.shape[1] != len(layout) + 3:
                continue
            ends = np.cumsum([4 if column == "box" else 1 for column in layout])
            pieces = zip(layout, np.split(rows, ends[:-1], axis=1), strict=True)
            found = {column: values if column == "box" else values[:, 0] for column, values in pieces}
            if "class" not in found and (ids := _vectors(attempt, len(rows), whole=True)):
                found["class"] = next(iter(ids.values()))
            ids_and_images = [found[column] for column in ("class", "image") if column in found]
            if "class" not in found or not all(map(is_whole, ids_and_images)) or not _are_scores(found["score"]):
                continue
            # Caffe's table ends at an image of -1, and Paddle's empty one has a class of -1.
            own = (found.pop("image", attempt.outputs.item) == attempt.outputs.item) & (found["class"] >= 0)
            sentence = f"Each row of {name!r} is {', '.join(layout)}."
            yield {column: values[own] for column, values in found.items()}, sentence


def _apart(attempt: Attempt) -> Iterator[tuple[dict[str, Array], str]]:
    outputs = attempt.outputs
    for name, boxes in outputs.tensors.items():
        if boxes.ndim != 2 or boxes.shape[1] != 4:
            continue
        ids, fractions = (_vectors(attempt, len(boxes), whole) for whole in (True, False))
        # With no detection, the scores are whole numbers too.
        zeros = {other: values for other, values in ids.items() if not values.any()}
        scored = [other for other, values in (fractions or zeros).items() if _are_scores(values)]
        labelled = sorted(ids.keys() - scored[:1], key=lambda other: (_is_named_count(other), list(ids).index(other)))
        if not scored or not labelled:
            continue
        count, sentence = len(boxes), f"{name!r} has the boxes, {scored[0]!r} the scores, {labelled[0]!r} the classes."
        for other, values in _vectors(attempt, 1, whole=True).items():
            if other not in (scored[0], labelled[0]) and 0 <= values[0] < count:
                count, sentence = int(values[0]), f"{sentence} {other!r} says how many rows count."
        found = {"box": boxes, "score": (fractions | ids)[scored[0]], "class": ids[labelled[0]]}
        yield {column: values[:count] for column, values in found.items()}, sentence


def _vectors(attempt: Attempt, length: int, whole: bool) -> dict[str, Array]:
    """The outputs with this many numbers for the picture."""
    outputs, found = attempt.outputs, {}
    for name, array in outputs.tensors.items():
        is_batched = array.shape[:1] == (outputs.frame.batch,) and array.size == length * outputs.frame.batch
        values = np.ravel(array[outputs.item] if is_batched else array)
        if (
            len(values) == length
            and is_whole(values) == whole
            and sum(side > 1 for side in array.shape) < 2 + is_batched
        ):
            found[name] = values
    return found


def _are_scores(values: Array) -> bool:
    return is_probability(values) and (not is_whole(values) or not values.any() or len(values) == 1)


def _is_named_count(name: str) -> bool:
    return "num" in name.lower() or "count" in name.lower()
