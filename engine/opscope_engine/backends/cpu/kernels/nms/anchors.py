"""The primitives AnchorDetections and BestBoxes."""

from functools import partial

import numpy as np

from opscope_engine.backends.box_selection import anchor_detections, best_boxes
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.nms.greedy import sweep
from opscope_engine.backends.cpu.kernels.nms.overlap import corners_of
from opscope_engine.backends.cpu.kernels.nms.ranking import ranked
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.nms.rules import CORNERS, RULES
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array

_RULES = RULES["tflite"]


def _keep(boxes: Array, scores: Array, least: np.float32, highest: np.float32, limit: int) -> Array:
    order = ranked(scores, least, _RULES)
    return order[sweep(corners_of(boxes, order, CORNERS, _RULES), _RULES.formula, float(highest), limit).kept]


@kernel("AnchorDetections", domain=PRIMITIVE_DOMAIN)
def bind_detections(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    return partial(anchor_detections, _keep, call.attrs)


@kernel("BestBoxes", domain=PRIMITIVE_DOMAIN)
def bind_best_boxes(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    return partial(best_boxes, _keep)
