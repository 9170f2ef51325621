"""Non-maximum suppression over all classes, which ONNX's op cannot express."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import ShapeError, UnsupportedError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.paddle.table import op
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import differ
from opscope_engine.tensors import Dim, Shape, shape_text

_FLOAT, _INT = np.dtype(np.float32), np.dtype(np.int32)


def _rule(call: Call) -> Sequence[Value]:
    boxes, scores, counts = (call.input(position) or Value() for position in range(3))
    # Without detections, the first version gives [[-1]].
    rows = Value((None, None if call.attrs["marks_none"] else 6), _FLOAT)
    images: Dim = None
    needed: Shape
    if boxes.shape is not None and scores.shape is not None:
        if len(scores.shape) == 2 and call.input(2) is None:
            raise UnsupportedError("scores of two dimensions need RoisNum, since opscope has no ragged batches")
        if len(scores.shape) == 3:
            images, needed = scores.shape[0], (scores.shape[0], scores.shape[2], 4)
        else:
            images, needed = (counts.shape or (None,))[0], (*scores.shape, 4)
        if len(boxes.shape) != 3 or len(needed) != 3 or any(map(differ, boxes.shape, needed)):
            raise ShapeError(
                f"the boxes are {shape_text(boxes.shape)} and the scores {shape_text(scores.shape)}, but must be "
                "[images, boxes, 4] and [images, classes, boxes], or [boxes, classes, 4] and [boxes, classes]"
            )
        if len(scores.shape) == 2 and len(counts.shape or (None,)) != 1:
            raise ShapeError(f"RoisNum is {shape_text(counts.shape)}, but must be a vector")
    return rows, Value((None, 1), _INT), Value((images,), _INT)


primitive(
    Declaration(
        op="PaddleNms",
        family="Detection",
        inputs=(
            Slot("BBoxes", "T", dtypes=(_FLOAT,)),
            Slot("Scores", "T", dtypes=(_FLOAT,)),
            Slot("RoisNum", "I", optional=True, dtypes=(_INT,)),
        ),
        outputs=(Slot("Out", "T"), Slot("Index", "I"), Slot("NmsRoisNum", "I")),
        attributes={},
        shape_rule=_rule,
    )
)

_COMMON = {"background_label": 0, "score_threshold": 0.0, "nms_top_k": -1, "keep_top_k": -1, "normalized": True}
_GREEDY = {**_COMMON, "nms_threshold": 0.3, "nms_eta": 1.0}


def multiclass_nms(g: Expansion, boxes: Term, scores: Term, counts: Term | None = None) -> Sequence[Term]:
    """Greedy NMS within each class. A row is label, score, x1, y1, x2, y2; rows go by image, and then by label."""
    marks_none = g.op == "multiclass_nms"
    return g.add("PaddleNms", boxes, scores, counts, outputs=3, decays=False, marks_none=marks_none, **g.attrs)


op("multiclass_nms", "Detection", "BBoxes Scores", "Out", _GREEDY)(multiclass_nms)
op("multiclass_nms2", "Detection", "BBoxes Scores", "Out Index", _GREEDY)(multiclass_nms)
op("multiclass_nms3", "Detection", "BBoxes Scores RoisNum?", "Out Index NmsRoisNum?", _GREEDY)(multiclass_nms)


@op(
    "matrix_nms",
    "Detection",
    "BBoxes Scores",
    "Out Index RoisNum?",
    {**_COMMON, "post_threshold": 0.0, "use_gaussian": False, "gaussian_sigma": 2.0},
)
def matrix_nms(g: Expansion, boxes: Term, scores: Term) -> Sequence[Term]:
    """Lowers each score by its box's overlap with better ones. A row is label, score, x1, y1, x2, y2, best first."""
    return g.add("PaddleNms", boxes, scores, outputs=3, decays=True, marks_none=False, **g.attrs)
