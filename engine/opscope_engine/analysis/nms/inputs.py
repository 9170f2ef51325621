"""What NMS is given, checked: the boxes, and the settings."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.analysis.nms.box_formats import BOX_FORMATS
from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.nms.rules import RULES
from opscope_engine.tensors import Array, shape_text

SOFT_KINDS = ("linear", "gaussian", "gaussian_cut")

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Candidates:
    """float32 `[N, 4]` boxes with their float32 scores and, unless all are of one class, their int64 classes."""

    boxes: Array
    scores: Array
    classes: Array | None = None


@dataclass(frozen=True)
class Settings:
    """The keywords of `nms`. Making one checks them."""

    iou_threshold: float
    score_threshold: float | None = None
    max_output: int | None = None
    max_per_class: int | None = None
    class_agnostic: bool = False
    box_format: str = "xyxy"
    rules: str = "onnx"
    soft: str | None = None
    sigma: float = 0.5
    eta: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= _number("iou_threshold", self.iou_threshold) <= 1:
            raise InvalidError(f"iou_threshold must be from 0 to 1, not {self.iou_threshold}")
        if self.score_threshold is not None:
            _number("score_threshold", self.score_threshold)
        _check_count("max_output", self.max_output)
        _check_count("max_per_class", self.max_per_class)
        if not isinstance(self.class_agnostic, bool | np.bool_):
            raise InvalidError(f"class_agnostic must be True or False, not {self.class_agnostic!r}")
        check_choice("box_format", self.box_format, BOX_FORMATS)
        check_choice("rules", self.rules, RULES)
        if not _number("sigma", self.sigma) > 0:
            raise InvalidError(f"sigma must be above 0, not {self.sigma}")
        if not 0 < _number("eta", self.eta) <= 1:
            raise InvalidError(f"eta must be above 0 and at most 1, not {self.eta}")
        if self.soft is not None:
            check_choice("soft", self.soft, SOFT_KINDS)
            if self.eta != 1:
                raise InvalidError("eta lowers the threshold of hard NMS, and cannot be used with soft")


def check_choice(name: str, given: object, choices: Collection[str]) -> None:
    if not isinstance(given, str) or given not in choices:
        *others, last = map(repr, choices)
        raise InvalidError(f"{name} must be {', '.join(others)} or {last}, not {given!r}")


def _number(name: str, given: Any) -> float:
    if isinstance(given, np.ndarray | np.generic) and given.ndim == 0:
        given = given.item()
    if isinstance(given, bool) or not isinstance(given, int | float):
        raise InvalidError(f"{name} must be a number, not {given!r}")
    if not (abs(given) <= _FLOAT32_MAX or abs(given) == math.inf):
        raise InvalidError(f"{name} must be a number that float32 can hold, not {given!r}")
    return given


def _check_count(name: str, given: object) -> None:
    if given is not None and (isinstance(given, bool) or not isinstance(given, int | np.integer) or given < 1):
        raise InvalidError(f"{name} must be a whole number of at least 1, or None for no limit, not {given!r}")


def _numbers(name: str, given: Any) -> Array:
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "iuf" and array.dtype.name != "bfloat16":
        found = f"of {array.dtype.name}" if array.ndim else f"a {type(given).__name__}"
        raise InvalidError(f"{name} must be an array of real numbers, not {found}")
    return array


def float32_array(name: str, given: Any) -> Array:
    array = _numbers(name, given)
    if array.dtype == np.float32:
        return array
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def checked_candidates(boxes: Any, scores: Any, classes: Any = None) -> Candidates:
    """The arrays may be the caller's own, not copies."""
    boxes, scores = float32_array("boxes", boxes), float32_array("scores", scores)
    if boxes.shape == (0,):
        boxes = boxes.reshape(0, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        hint = ""
        if boxes.ndim == 3 and boxes.shape[2] == 4:
            hint = ". Give one batch item at a time, such as boxes[0]"
        elif boxes.ndim == 2 and boxes.shape[0] == 4:
            hint = ". Transpose them"
        raise ShapeError(f"boxes must be [N, 4], but are {shape_text(boxes.shape)}{hint}")
    _check_one_each("scores", scores, len(boxes))
    if classes is None:
        return Candidates(boxes, scores)
    classes = _numbers("classes", classes)
    _check_one_each("classes", classes, len(boxes))
    with np.errstate(invalid="ignore"):
        whole = classes.astype(np.int64)
    if classes.dtype != np.int64 and not np.array_equal(whole, classes):
        raise InvalidError(f"classes must be whole numbers, but one is {classes[whole != classes][0]}")
    return Candidates(boxes, scores, whole)


def _check_one_each(name: str, array: Array, count: int) -> None:
    if array.shape == (count,):
        return
    hint = ""
    if name == "scores" and array.ndim == 2 and len(array) == count:
        hint = ". To take each box's best class, give scores.max(1) and classes=scores.argmax(1)"
    raise ShapeError(f"there are {count} boxes, so {name} must be [{count}], but are {shape_text(array.shape)}{hint}")
