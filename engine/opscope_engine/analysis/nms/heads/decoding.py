"""`decode_boxes`: the table of heads, and the choice among them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.analysis.nms.box_formats import BOX_FORMATS
from opscope_engine.analysis.nms.heads import grids, rows, ssd, tables
from opscope_engine.analysis.nms.heads.attempt import ACTIVATIONS, Attempt, Misfit, Rows
from opscope_engine.analysis.nms.heads.outputs import Outputs, checked_outputs
from opscope_engine.analysis.nms.inputs import check_choice, checked_candidates, float32_array
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.tensors import Array
from opscope_engine.units import counted


@dataclass(frozen=True)
class Head:
    """The thresholds are those of its authors' examples. At an IoU of 1, NMS removes nothing."""

    title: str
    decode: Callable[[Attempt], Rows]
    score_threshold: float
    iou_threshold: float


HEADS = {
    "table": Head("End-to-end table", tables.table, 0.3, 1),
    "yunet": Head("YuNet", grids.yunet, 0.6, 0.3),
    "mediapipe": Head("MediaPipe anchors", ssd.mediapipe, 0.5, 0.3),
    "scrfd": Head("SCRFD", grids.scrfd, 0.5, 0.4),
    "fastestdet": Head("FastestDet", grids.fastestdet, 0.65, 0.45),
    "yolov8_raw": Head("YOLOv8, raw grids", grids.yolov8_raw, 0.25, 0.45),
    "yolov5_raw": Head("YOLOv5, raw grids", grids.yolov5_raw, 0.25, 0.45),
    "yolox": Head("YOLOX, raw grids", grids.yolox, 0.3, 0.45),
    "detr": Head("DETR", rows.detr, 0.5, 1),
    "corners": Head("Boxes and class scores", rows.corners, 0.5, 0.45),
    "ssd": Head("SSD anchors", ssd.ssd, 0.5, 0.45),
    "yolov5": Head("YOLO rows with objectness", rows.yolov5, 0.25, 0.45),
    "yolov8": Head("YOLO rows without objectness", rows.yolov8, 0.25, 0.45),
}
"""In the order in which they are tried: one that asks more of the outputs comes before one that asks less."""


class NoHeadFits(InvalidError):
    """The outputs are of no head that opscope knows, or not of the one that was named."""

    def __init__(self, message: str, listing: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.listing, self.reason = listing, reason


@dataclass(frozen=True, eq=False, repr=False)
class DecodedBoxes:
    """A detector's boxes before any NMS, each with its best class."""

    boxes: Array
    """float32 `[N, 4]`: `x0, y0, x1, y1` in the input's pixels."""
    scores: Array
    classes: Array
    assumptions: list[str]
    """A sentence for each choice that the caller did not make."""
    head: Any
    settings: dict[str, Any]
    """The head's keywords, as given or worked out."""

    def __repr__(self) -> str:
        scored = self.scores[~np.isnan(self.scores)]
        best = f", the best with a score of {scored.max():.3g}" if len(scored) else ""
        title = f"{counted(len(self.scores), 'box', 'boxes')} before NMS{best}" + ". Assumed:" * bool(self.assumptions)
        return "\n  ".join([title, *self.assumptions])


def decode_boxes(
    net: Net,
    feeds: Any,
    outputs: Any,
    head: str | Callable[[dict[str, Array]], Any] | None = None,
    *,
    strides: Any = None,
    anchors: Any = None,
    variances: Any = None,
    box_format: str | None = None,
    normalized: bool | None = None,
    activation: str | None = None,
    item: int = 0,
) -> DecodedBoxes:
    """The boxes in a detector's outputs, before any NMS: see `.boxes`, `.scores`, `.classes` and `.assumptions`.

    `feeds` and `outputs` are those of one run, and `item` is a place in its batch. What is left as `None` is worked
    out from their shapes and values. If no head fits, an error says so.

    - `head`: a name, such as "yolov8" or "ssd". Or a function that takes the outputs by name, as real values, and
      returns `(boxes, scores)` or `(boxes, scores, classes)`, with corners in the input's pixels.
    - `strides`, `anchors`, `variances`: of a head that leaves its boxes relative to cells or anchors.
    - `box_format`, `normalized`: of a head whose boxes are decoded.
    - `activation`: "none", "sigmoid" or "softmax", for the scores.
    """
    stated = {
        "strides": strides,
        "anchors": anchors,
        "variances": variances,
        "box_format": box_format,
        "normalized": normalized,
        "activation": activation,
    }
    return decoded(checked_outputs(net, feeds, outputs, item), head, checked_head_settings(stated))


def checked_head_settings(stated: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in stated.items() if value is not None}
    for name, value in given.items():
        if name == "strides":
            numbers = float32_array(name, value).ravel()
            if not len(numbers) or not ((numbers >= 1) & (numbers < 1e5) & (numbers == np.rint(numbers))).all():
                raise InvalidError(f"strides must be whole numbers of pixels, such as (8, 16, 32), not {value!r}")
            given[name] = tuple(map(int, numbers))
        elif name == "variances":
            if (numbers := float32_array(name, value)).shape != (2,) or not (numbers > 0).all():
                raise InvalidError(f"variances must be those of centre and size, such as (0.1, 0.2), not {value!r}")
            given[name] = tuple(map(float, value))
        elif name == "anchors":
            if not isinstance(value, str | list | tuple):
                given[name] = (value,) if isinstance(value, int) else np.atleast_1d(float32_array(name, value))
        elif name == "normalized":
            if not isinstance(value, bool | np.bool_):
                raise InvalidError(f"normalized must be True or False, not {value!r}")
        else:
            check_choice("a head's setting", name, (*_CHOICES, "strides", "anchors", "variances", "normalized"))
            check_choice(name, value, _CHOICES[name])
    return given


_CHOICES = {"box_format": tuple(BOX_FORMATS), "activation": ACTIVATIONS}


def decoded(outputs: Outputs, head: Any, given: Mapping[str, Any]) -> DecodedBoxes:
    if callable(head):
        return _by_function(outputs, head, given)
    if head is not None:
        check_choice("head", head, HEADS)
    for name in HEADS if head is None else [head]:
        try:
            return _by_head(Attempt(outputs, given, is_guess=head is None), name)
        except Misfit as misfit:
            if head is not None:
                message = f"the outputs {outputs.listing} do not fit the head {head!r}: {misfit}"
                raise NoHeadFits(message, outputs.listing, str(misfit)) from None
    settings = f" with these {' and '.join(given)}" if given else ""
    raise NoHeadFits(
        f"no head that opscope knows fits the outputs {outputs.listing}{settings}. "
        "Name the head to learn what it lacks, or give a function as the head",
        outputs.listing,
    )


def _by_head(attempt: Attempt, name: str) -> DecodedBoxes:
    with np.errstate(all="ignore"):
        found = HEADS[name].decode(attempt)
        attempt.expect_sound(found)
        candidates = checked_candidates(found.boxes, found.scores)
    unused = [setting for setting in attempt.given if setting not in attempt.used]
    attempt.require(not unused, f"it has no {' or '.join(unused)}")
    guess = [f"The head is {name!r}: {HEADS[name].title}."] * attempt.is_guess
    boxes, scores, classes = np.array(candidates.boxes), np.array(candidates.scores), found.classes.astype(np.int64)
    return DecodedBoxes(boxes, scores, classes, guess + attempt.assumptions, name, attempt.used)


def _by_function(outputs: Outputs, head: Callable[..., Any], given: Mapping[str, Any]) -> DecodedBoxes:
    if given:
        raise InvalidError(f"a function as the head takes no {' or '.join(given)}")
    result = head({name: array.copy() for name, array in outputs.whole.items()})
    if not isinstance(result, tuple | list) or len(result) not in (2, 3):
        raise InvalidError(
            f"the head must return (boxes, scores) or (boxes, scores, classes), not {type(result).__name__}"
        )
    found = checked_candidates(*result)
    classes = np.zeros(len(found.scores), np.int64) if found.classes is None else found.classes
    return DecodedBoxes(found.boxes, found.scores, classes, [], head, {})
