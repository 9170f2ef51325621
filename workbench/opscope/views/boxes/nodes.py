"""What each format's NMS node does, as candidates and settings under which the lab keeps the same boxes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opscope.state.document import GraphPath
from opscope.views.boxes.sources import Found, box_class_pairs
from opscope_engine.analysis.nms.inputs import Settings, checked_candidates
from opscope_engine.errors import ShapeError
from opscope_engine.graph import Analysis, Node
from opscope_engine.ops import OWN_DOMAIN
from opscope_engine.ops.nms.anchors import class_scores, decoded_boxes
from opscope_engine.tensors import Array

Attrs: TypeAlias = Mapping[str, Any]
Inputs: TypeAlias = Sequence[Any]
"""Real values by slot, with `None` for a slot that is left out."""

_KEEPS_NOTHING = "The node keeps nothing: its maximum is 0 or not given."
_MOST_SLOTS = 6

_ARMNN_NAMES = {
    "maxDetections": "max_detections",
    "maxClassesPerDetection": "max_classes_per_detection",
    "detectionsPerClass": "detections_per_class",
    "useRegularNms": "use_regular_nms",
    "nmsScoreThreshold": "nms_score_threshold",
    "nmsIouThreshold": "nms_iou_threshold",
    "numClasses": "num_classes",
    **{f"scale{axis.upper()}": f"{axis}_scale" for axis in "yxhw"},
}


def nms_nodes(analysis: Analysis) -> list[tuple[GraphPath, Node]]:
    return [
        (path, node)
        for path, graph in analysis.everywhere()
        for node in graph.net.nodes
        if (node.domain, node.op) in _READERS and node.name not in graph.problems
    ]


def batch_size(inputs: Inputs) -> int:
    """Paddle-Lite's boxes for each class, `[boxes, classes, 4]`, are split into pictures by a vector of counts."""
    if len(inputs) == 3 and inputs[0].ndim == 3 and inputs[1].ndim == 2 and inputs[2] is not None:
        return len(inputs[2])
    return len(inputs[0]) if inputs[0].ndim == 3 else 1


def from_node(graph: Analysis, node: Node, inputs: Inputs, item: int) -> Found:
    """The boxes of one batch item as the node sees them, with its thresholds."""
    if item >= batch_size(inputs):
        raise ShapeError(f"node {node.name!r} has no batch of boxes")
    attrs = graph.scope.declaration(node).complete(node.attrs)
    return _READERS[node.domain, node.op](attrs, [*inputs, *[None] * (_MOST_SLOTS - len(inputs))], item)


def _single(value: Array | float | None) -> float | None:
    """Through its shortest text, so that a float32 0.45 reads 0.45."""
    return None if value is None or not np.size(value) else float(str(np.float32(np.ravel(value)[0])))


def _overlap(value: Array | float | None) -> float:
    return min(max(_single(value) or 0, 0), 1)


def _count(array: Array | None) -> int:
    return 0 if array is None or not array.size else max(int(array.flat[0]), 0)


def _nms_keep(attrs: Attrs, inputs: Inputs, item: int) -> Found:
    boxes = inputs[0][item]
    settings = Settings(attrs["iou_threshold"], max_output=attrs["max_output"], rules="megengine")
    ranks = np.linspace(1, 0, len(boxes), endpoint=False)
    return Found(checked_candidates(boxes, ranks), settings, note="The scores stand for the boxes' order.")


def _onnx(attrs: Attrs, inputs: Inputs, item: int) -> Found:
    boxes, scores, most, iou, floor, _ = inputs
    if boxes.ndim != 3 or scores.ndim != 3 or scores.shape[::2] != boxes.shape[:2]:
        raise ShapeError("the node has no score for each of its boxes")
    limits: dict[str, Any] = {"max_per_class" if scores.shape[1] > 1 else "max_output": _count(most) or None}
    box_format = "cxcywh" if attrs.get("center_point_box") else "xyxy"
    settings = Settings(_overlap(iou), _single(floor), box_format=box_format, **limits)
    found = box_class_pairs(boxes[item], scores[item].T, settings)
    return found if _count(most) else replace(found, note=_KEEPS_NOTHING)


def _mnn(attrs: Attrs, inputs: Inputs, item: int) -> Found:
    return _onnx({}, [inputs[0][None], inputs[1][None, None], *inputs[2:]], item)


def _tflite(attrs: Attrs, inputs: Inputs, item: int) -> Found:
    """An overlap need only reach the threshold here, so the lab gets the float32 just below it."""
    boxes, scores, most, iou, floor, sigma = inputs
    below = float(np.nextafter(np.float32(iou.item()), np.float32("-inf")))
    # At a threshold of 0 the best box removes even those that lie apart.
    limit = _count(most) if below >= 0 else min(_count(most), 1)
    settings = Settings(min(max(below, 0), 1), _single(floor), limit or None, box_format="yxyx")
    if spread := _single(sigma):
        settings = replace(settings, soft="gaussian_cut", sigma=2 * spread)
    note = "This op also removes a box whose IoU equals the threshold." if limit else _KEEPS_NOTHING
    return Found(checked_candidates(boxes, scores), settings, note=note)


def _ssd(attrs: Attrs, inputs: Inputs, item: int) -> Found:
    boxes, scores = decoded_boxes(inputs[0], inputs[2], attrs), class_scores(inputs[1], attrs)
    iou, floor = _overlap(attrs["nms_iou_threshold"]), _single(attrs["nms_score_threshold"])
    settings = Settings(iou, floor, attrs["max_detections"], box_format="yxyx", rules="tflite")
    if attrs["use_regular_nms"]:
        found = box_class_pairs(boxes, scores, replace(settings, max_per_class=attrs["detections_per_class"] or None))
        return replace(found, note=f"Regular mode: NMS within each class. {found.note}".strip(), states_axes=True)
    note = "Fast mode: one NMS over all classes, by each box's best score."
    if (listed := min(attrs["max_classes_per_detection"], scores.shape[1])) > 1:
        note += f" The node lists each kept box with its {listed} best classes."
    candidates = checked_candidates(boxes, scores.max(axis=1), scores.argmax(axis=1))
    return Found(candidates, replace(settings, class_agnostic=True), note=note, states_axes=True)


def _armnn(attrs: Attrs, inputs: Inputs, item: int) -> Found:
    return _ssd({ours: attrs[theirs] for theirs, ours in _ARMNN_NAMES.items()}, inputs, item)


def _paddle(attrs: Attrs, inputs: Inputs, item: int) -> Found:
    boxes, scores, counts, *_ = inputs
    if scores.ndim == 3:
        boxes, scores = boxes[item], scores[item].T
    else:
        first = int(counts[:item].sum())
        boxes, scores = boxes[first : first + counts[item]], scores[first : first + counts[item]]
    settings = Settings(
        _overlap(attrs["nms_threshold"]),
        _single(attrs["score_threshold"]),
        attrs["keep_top_k"] if attrs["keep_top_k"] > 0 else None,
        rules="paddle" if attrs["normalized"] else "paddle_pixels",
        eta=min(_single(attrs["nms_eta"]) or 1, 1),
    )
    offered = np.ones(scores.shape, bool)
    offered[:, np.arange(scores.shape[1]) == attrs["background_label"]] = False
    note = ""
    if 0 <= (most := attrs["nms_top_k"]) < len(scores):
        np.put_along_axis(offered, np.argsort(-scores, axis=0, kind="stable")[most:], False, axis=0)
        note = f"The node looks at the best {most:,} of the {len(scores):,} boxes in each class."
    found = box_class_pairs(boxes, scores, settings, offered=offered)
    note = f"{note} {found.note}".strip() if attrs["keep_top_k"] else _KEEPS_NOTHING
    return replace(found, note=note, states_axes=True)


_READERS: dict[tuple[str, str], Callable[[Attrs, Inputs, int], Found]] = {
    ("", "NonMaxSuppression"): _onnx,
    ("ai.onnx", "NonMaxSuppression"): _onnx,
    (OWN_DOMAIN, "NMSKeep"): _nms_keep,
    ("tflite", "TFLite_Detection_PostProcess"): _ssd,
    ("tflite", "NON_MAX_SUPPRESSION_V4"): _tflite,
    ("tflite", "NON_MAX_SUPPRESSION_V5"): _tflite,
    ("mnn", "NonMaxSuppressionV2"): _mnn,
    ("armnn", "DetectionPostProcess"): _armnn,
    **{("paddle", f"multiclass_nms{version}"): _paddle for version in ("", "2", "3")},
}
