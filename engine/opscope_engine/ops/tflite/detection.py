"""Non-maximum suppression, and the post-processing of SSD detectors. Boxes are `ymin, xmin, ymax, xmax`."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, dtype_of
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import described, expect_shape, expect_single, positive, ranked, scalar
from opscope_engine.ops.tflite.table import op
from opscope_engine.tensors import DType

POST_PROCESS = "TFLite_Detection_PostProcess"

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)

_ATTRIBUTES = {
    "max_detections": Attribute("int", required=True, help="The most boxes to keep."),
    "max_classes_per_detection": Attribute("int", 1, help="In the fast mode, how many classes a box is listed with."),
    "detections_per_class": Attribute("int", 100, help="In the regular mode, the most boxes to keep of a class."),
    "use_regular_nms": Attribute("int", 0, is_flag=True, help="Suppress in each class, not once by the best score."),
    "nms_score_threshold": Attribute("float", 0.0, help="The least score of a candidate."),
    "nms_iou_threshold": Attribute("float", required=True, help="A kept box removes those that overlap it more."),
    "num_classes": Attribute("int", required=True, help="A further, first column of scores is the background."),
    **{f"{axis}_scale": Attribute("float", required=True, help="Divides that part of an encoding.") for axis in "yxhw"},
    # The converter passes on what TensorFlow's stand-in for the op had, and LiteRT does not look at it.
    "_output_quantized": Attribute("int", help="Not used."),
    "_support_output_type_float_in_quantized_op": Attribute("int", help="Not used."),
    "_output_types": Attribute("ints", help="Not used."),
}


def _slots(names: str, dtype: DType) -> tuple[Slot, ...]:
    return tuple(Slot(name, dtype.name, dtypes=(dtype,)) for name in names.split())


def _detections_rule(call: Call) -> Sequence[Value]:
    _, boxes, width = ranked(call, 0, 3, "[1, boxes, 4]")
    columns, classes = ranked(call, 1, 3, "[1, boxes, classes]")[2], positive(call, "num_classes")
    expect_shape(call, 0, (1, boxes, width), "it takes one picture")
    expect_shape(call, 1, (1, boxes, columns), "a row of scores for each box")
    expect_shape(call, 2, (boxes, 4), "y, x, h and w for each box")
    if isinstance(width, int) and width < 4:
        raise ShapeError(f"input {described(call, 0)} must have at least 4 numbers for each box")
    if isinstance(columns, int) and columns - classes not in (0, 1):
        raise ShapeError(f"input {described(call, 1)} must have {classes} scores for each box, or one more")
    if not 0 < call.attrs["nms_iou_threshold"] <= 1:
        raise InvalidError(f"nms_iou_threshold must be above 0 and at most 1, not {call.attrs['nms_iou_threshold']:g}")
    if call.attrs["use_regular_nms"]:
        positive(call, "detections_per_class")
    count = positive(call, "max_detections") * positive(call, "max_classes_per_detection")
    return Value((1, count, 4)), Value((1, count)), Value((1, count)), Value((1,))


def _best_boxes_rule(call: Call) -> Sequence[Value]:
    boxes = ranked(call, 0, 2, "[boxes, 4]")[0]
    expect_shape(call, 0, (boxes, 4), "two corners for each box")
    expect_shape(call, 1, (boxes,), "a score for each box")
    expect_single(call, 3, 4, 5)
    most = scalar(call, 2)
    return Value((most,)), Value((most,)), Value(())


primitive(
    Declaration(
        "AnchorDetections",
        "Detection",
        _slots("encodings scores anchors", _FLOAT32),
        _slots("boxes classes scores count", _FLOAT32),
        {},
        _detections_rule,
    )
)
primitive(
    Declaration(
        "BestBoxes",
        "Detection",
        (*_slots("boxes scores", _FLOAT32), *_slots("most", _INT32), *_slots("iou least sigma", _FLOAT32)),
        (*_slots("indices", _INT32), *_slots("scores", _FLOAT32), *_slots("count", _INT32)),
        {},
        _best_boxes_rule,
        reads=frozenset({2}),
    )
)


def _real(g: Expansion, x: Term) -> Term:
    if x.quantization is None or dtype_of(x).kind not in "iu":
        return x
    shifted = g.add("Sub", cast(g, x, np.float32), float(x.quantization.zero_point[0]))
    return g.add("Mul", shifted, x.quantization.scale[0])


@op(
    POST_PROCESS,
    family="Detection",
    inputs="box_encodings class_scores anchors",
    outputs="boxes classes scores count",
    attributes=_ATTRIBUTES,
)
def detection_post_process(g: Expansion, *inputs: Term) -> Sequence[Term]:
    """Decodes an SSD's boxes against their anchors, and keeps the best. The places after `count` are zeros."""
    return g.add("AnchorDetections", *(_real(g, x) for x in inputs), outputs=4, **g.attrs)


_NMS_INPUTS = "boxes scores max_output_size iou_threshold score_threshold"
_NMS = {"family": "Detection", "reads": "max_output_size", "int32": "max_output_size"}


@op("NON_MAX_SUPPRESSION_V4", inputs=_NMS_INPUTS, outputs="indices count", **_NMS)  # type: ignore[arg-type]
def hard_nms(g: Expansion, *inputs: Term) -> Sequence[Term]:
    """Keeps the best boxes above `score_threshold`. Each removes those whose overlap reaches `iou_threshold`."""
    indices, _, count = g.add("BestBoxes", *inputs, 0.0, outputs=3)
    return indices, count


@op("NON_MAX_SUPPRESSION_V5", inputs=f"{_NMS_INPUTS} sigma", outputs="indices scores count", **_NMS)  # type: ignore[arg-type]
def soft_nms(g: Expansion, *inputs: Term) -> Sequence[Term]:
    """As NON_MAX_SUPPRESSION_V4. A kept box also scales the others' scores by `exp(−IoU² / (2 × sigma))`."""
    return g.add("BestBoxes", *inputs, outputs=3)
