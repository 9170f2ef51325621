"""Finding boxes in a model: the tensors that may be boxes or scores, and the candidates in them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opscope.views.boxes.case import Case
from opscope.views.boxes.doubts import likely_formats, looks_normalised, telling_boxes
from opscope.views.boxes.picture import Placement
from opscope_engine.analysis.nms.functions import own_copy
from opscope_engine.analysis.nms.heads.attempt import is_probability, is_whole
from opscope_engine.analysis.nms.inputs import Candidates, Settings, checked_candidates
from opscope_engine.errors import ShapeError
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import parts_of
from opscope_engine.ops.nms.rules import RULES
from opscope_engine.tensors import Array, Dim, Shape, shape_text

COLUMNS = {
    "all": "one for each class",
    "background": "background, then classes",
    "after_box": "box, then classes",
    "objectness": "box, objectness, then classes",
}
"""What the columns of a score tensor hold."""

_SPARE_PAIRS = 5000
"""Box–class pairs under the score threshold are offered until there are this many in all."""
_MOST_COLUMNS = 2000


@dataclass(frozen=True, eq=False)
class Found:
    candidates: Candidates
    settings: Settings
    rows: Array | None = None
    note: str = ""
    states_axes: bool = False
    """Whether the op itself says which axis comes first."""
    is_decoded: bool = False


def box_tensors(analysis: Analysis) -> list[str]:
    """Outputs first, and then from the end. An output may also hold a box and its scores in each row."""
    outputs = parts_of(analysis.net).outputs
    return [
        name
        for name, shape in _float_tensors(analysis).items()
        if len(shape) in (2, 3)
        and shape != (1, 4)
        and (4 in shape[-2:] or (name in outputs and _has_joined_rows(shape)))
    ]


def score_tensors(analysis: Analysis, boxes: str, value_of: Callable[[str], Array | None]) -> list[str]:
    """The tensors with as many rows or columns as there are boxes, the likeliest first."""
    tensors = _float_tensors(analysis)
    shape = tensors[boxes]
    count = shape[-1] if _lies_on_its_side(shape) else shape[-2]
    others = [
        name
        for name, other in tensors.items()
        if name != boxes and 1 <= len(other) <= 3 and (count in other[-2:] or not isinstance(count, int))
    ]
    outputs = parts_of(analysis.net).outputs

    def unlikeliness(name: str) -> tuple[bool, ...]:
        values = value_of(name) if name in outputs else None
        is_float = values is not None and values.dtype.kind == "f"
        are_ids = values is not None and is_float and is_whole(values)
        is_named = re.search("score|conf|prob|cls", name, re.IGNORECASE)
        return (
            name not in outputs,
            are_ids,
            not is_named,
            values is not None and is_float and not is_probability(values),
        )

    others.sort(key=unlikeliness)
    if 4 in shape[-2:]:
        return others
    # Beside an output of scores, the further columns of the boxes' rows are keypoints.
    return [*others, boxes] if others and others[0] in outputs else [boxes, *others]


def _float_tensors(analysis: Analysis) -> dict[str, Shape]:
    net = analysis.net
    written = [name for node in reversed(net.nodes) for name in node.outputs]
    infos = {name: analysis.tensors.get(name) for name in (*parts_of(net).outputs, *written, *net.inputs)}
    return {
        name: info.shape
        for name, info in infos.items()
        if info and info.shape is not None and info.dtype is not None and (info.dtype.kind == "f" or info.quantization)
    }


def _has_joined_rows(shape: Shape) -> bool:
    sizes = [size for size in shape[-2:] if isinstance(size, int)]
    return bool(sizes) and 5 <= min(sizes) <= _MOST_COLUMNS


def _lies_on_its_side(shape: Sequence[Dim]) -> bool:
    """Whether each box is a column, as in `[4, N]` or YOLO's `[84, 8400]`."""
    rows, columns = shape[-2:]
    if columns == 4 or not isinstance(rows, int):
        return False
    return rows == 4 or not isinstance(columns, int) or 4 < rows < columns


def tables(boxes: Array, scores: Array, item: int) -> tuple[Array, Array]:
    """One batch item of two picked tensors, as `[N, 4]` and `[N, columns]`."""
    rows = boxes[item] if boxes.ndim == 3 and len(boxes) else boxes
    if rows.ndim != 2 or max(rows.shape) < 4:
        raise ShapeError(f"boxes must be [N, 4] or [batch, N, 4], but are {shape_text(boxes.shape)}")
    rows = rows.T if _lies_on_its_side(rows.shape) else rows
    batched = scores.ndim == 3 or (boxes.ndim == 3 and scores.shape == (len(boxes), len(rows)))
    columns = scores[item] if batched and item < len(scores) else scores
    if columns.ndim == 1:
        columns = columns[:, None]
    if columns.ndim != 2 or len(rows) not in columns.shape:
        raise ShapeError(f"there are {len(rows)} boxes, but the scores are {shape_text(scores.shape)}")
    return rows[:, :4], columns if len(columns) == len(rows) else columns.T


def likely_columns(scores: Array, joined: bool) -> str:
    """`joined` says that the boxes lie in the same tensor."""
    if joined:
        # Class scores that are not yet multiplied by objectness are often high where there is no object.
        conditional = scores.shape[1] > 5 and scores.size and np.median(scores[:, 5:].max(axis=1)) > 0.05
        return "objectness" if conditional else "after_box"
    return "background" if scores.shape[1] > 1 and scores.size and np.median(scores[:, 0]) > 0.5 else "all"


def from_tables(boxes: Array, scores: Array, columns: str, settings: Settings) -> Found:
    first = {"all": 0, "background": 1, "after_box": 4, "objectness": 5}[columns]
    if scores.shape[1] <= first:
        raise ShapeError(f"the scores have {scores.shape[1]} columns, too few for: {COLUMNS[columns]}")
    by_class = scores[:, first:] * scores[:, 4:5] if columns == "objectness" else scores[:, first:]
    return box_class_pairs(boxes, by_class, settings, first_class=int(columns == "background"))


def box_class_pairs(
    boxes: Array, scores: Array, settings: Settings, first_class: int = 0, offered: Array | None = None
) -> Found:
    """A candidate for each box and class of `[N, classes]` scores, but for the least of those that cannot pass.

    `boxes` is `[N, 4]`, or `[N, classes, 4]`. `offered` marks the scores that take part, if not all do.
    """
    if scores.shape[1] == 1 and offered is None:
        return Found(checked_candidates(boxes, scores[:, 0]), settings)
    flat, floor = scores.T.ravel(), settings.score_threshold
    chosen, note = np.arange(flat.size) if offered is None else np.flatnonzero(offered.T), ""
    passes = np.greater_equal if RULES[settings.rules].admits_equal_score else np.greater
    passing = len(chosen) if floor is None else np.count_nonzero(passes(flat[chosen], floor))
    if (count := max(int(passing), _SPARE_PAIRS)) < (total := len(chosen)):
        chosen = chosen[np.sort(np.argpartition(-flat[chosen], count)[:count])]
        note = f"The best {count:,} of {total:,} box–class pairs, down to a score of {np.nanmin(flat[chosen]):.2g}."
    classes, rows = np.divmod(chosen, max(len(boxes), 1))
    corners = boxes[rows, classes] if boxes.ndim == 3 else boxes[rows]
    return Found(checked_candidates(corners, flat[chosen], classes + first_class), settings, rows, note)


def case_of(found: Found, placement: Placement, channels_last: bool, is_picked: bool) -> Case:
    """With the units and the axis order that the boxes seem to have, unless those are known."""
    candidates, box_format = own_copy(found.candidates), found.settings.box_format
    if found.is_decoded:
        return Case(candidates, placement, (found.settings,), is_decoded=True)
    telling = telling_boxes(candidates, found.settings.score_threshold)
    if placement.picture_size:
        placement = replace(placement, normalized=looks_normalised(telling))
    # NMS works whichever axis is first. Models from TensorFlow, which are fed NHWC, have y first.
    if not found.states_axes:
        box_format = "yxyx" if channels_last and box_format == "xyxy" else box_format
        likely = likely_formats(telling, box_format, placement.frame)[0]
        if is_picked or sorted(likely) == sorted(box_format):
            box_format = likely
    return Case(candidates, placement, (replace(found.settings, box_format=box_format),), rows=found.rows)
