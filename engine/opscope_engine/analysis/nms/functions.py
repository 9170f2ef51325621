"""Non-maximum suppression on arrays."""

from typing import Any

import numpy as np

from opscope_engine import ops
from opscope_engine.analysis.nms.explanation import NmsExplanation, explain
from opscope_engine.analysis.nms.inputs import Candidates, Settings, checked_candidates, float32_array
from opscope_engine.backends import create_backend
from opscope_engine.backends.protocol import on_host
from opscope_engine.memory import check_fits
from opscope_engine.tensors import Array, frozen_copy


def nms_keep(boxes: Any, iou_threshold: float, max_output: int, backend: str = "cpu") -> tuple[Array, Array]:
    """The op NMSKeep, on `[B, N, 4]` boxes (`x0, y0, x1, y1`) that are already best first.

    Returns int32 `indices [B, max_output]`, whose tail repeats the last kept index, and int32 `sizes [B]`.
    """
    boxes = float32_array("boxes", boxes)
    declaration = ops.declaration(ops.OWN_DOMAIN, "NMSKeep", ops.OWN_OPSET)
    attrs = declaration.complete(declaration.coerce({"iou_threshold": iou_threshold, "max_output": max_output}))
    inputs = (ops.Value(boxes.shape, boxes.dtype),)
    call = ops.Call("NMSKeep", ops.OWN_DOMAIN, ops.OWN_OPSET, attrs, inputs, ("boxes",), (True, True))
    outputs = declaration.infer(call)
    check_fits("indices", outputs[0].shape, outputs[0].dtype)
    indices, sizes = create_backend(backend, 1).bind(call, outputs)(boxes)
    # What comes from a device is read-only, and these are the caller's own.
    return np.array(on_host(indices)), np.array(on_host(sizes))


def nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output: int | None = None,
    classes: Any = None,
    max_per_class: int | None = None,
    class_agnostic: bool = False,
    box_format: str = "xyxy",
    rules: str = "onnx",
    soft: str | None = None,
    sigma: float = 0.5,
    eta: float = 1.0,
) -> Array:
    """The int64 indices of the `[N, 4]` boxes that survive, best first. All arithmetic is in float32.

    - `classes`: `[N]` integers. A box removes only boxes of its own class, unless `class_agnostic`.
    - `box_format`: "xyxy", "xywh" or "cxcywh", or with y first "yxyx", "yxhw" or "cycxhw".
    - `rules`: whose arithmetic, ties and comparisons to follow: "onnx", "megengine", "tflite", "paddle", or
      "paddle_pixels" for Paddle-Lite's boxes that are not normalised.
    - `soft`: "linear" or "gaussian" (with `sigma`) lowers the scores of overlapping boxes, and drops only those that
      no longer pass `score_threshold`. "gaussian_cut" also drops those above `iou_threshold`. `explain_nms` gives
      the lowered scores.
    - `eta`: each kept box multiplies the IoU threshold by this while it is above 0.5, as in Paddle-Lite.

    A box with a NaN or Inf coordinate overlaps nothing. A NaN score is never kept; infinite ones rank as numbers.
    """
    from opscope_engine.analysis.nms.selection import select

    settings = Settings(
        iou_threshold, score_threshold, max_output, max_per_class, class_agnostic, box_format, rules, soft, sigma, eta
    )
    return select(checked_candidates(boxes, scores, classes), settings).kept


def explain_nms(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    max_output: int | None = None,
    classes: Any = None,
    max_per_class: int | None = None,
    class_agnostic: bool = False,
    box_format: str = "xyxy",
    rules: str = "onnx",
    soft: str | None = None,
    sigma: float = 0.5,
    eta: float = 1.0,
) -> NmsExplanation:
    """Like `nms`, but gives the fate of every box: kept, removed by which box at what IoU, or why else not kept."""
    settings = Settings(
        iou_threshold, score_threshold, max_output, max_per_class, class_agnostic, box_format, rules, soft, sigma, eta
    )
    return explain(own_copy(checked_candidates(boxes, scores, classes)), settings)


def own_copy(candidates: Candidates) -> Candidates:
    classes = None if candidates.classes is None else frozen_copy(candidates.classes)
    return Candidates(frozen_copy(candidates.boxes), frozen_copy(candidates.scores), classes)
