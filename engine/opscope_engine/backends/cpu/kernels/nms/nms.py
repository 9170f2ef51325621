"""The ops NonMaxSuppression and NMSKeep."""

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.nms.greedy import sweep
from opscope_engine.backends.cpu.kernels.nms.overlap import corners_of
from opscope_engine.backends.cpu.kernels.nms.ranking import ranked
from opscope_engine.backends.cpu.kernels.reduce.folding import HIGHEST, fold
from opscope_engine.backends.cpu.op_settings import nms_settings
from opscope_engine.backends.cpu.operands import numeric
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.nms.rules import CENTRE_AND_SIZE, CORNERS, MEGENGINE, ONNX
from opscope_engine.ops.own_ops import OWN_DOMAIN
from opscope_engine.tensors import Array


@numeric("NonMaxSuppression")
def bind_nms(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    encoding = CENTRE_AND_SIZE if call.attrs["center_point_box"] else CORNERS

    def run(
        boxes: Array, scores: Array, most: Array | None = None, iou: Array | None = None, floor: Array | None = None
    ) -> Array:
        limit, threshold, lowest = nms_settings(most, iou, floor)
        boxes = np.ascontiguousarray(boxes)
        # Most classes have no box above the floor. A NaN makes the peak NaN, so that class is looked at too.
        hopeless = fold(context, HIGHEST, scores, (2,))[..., 0] < lowest
        selected = [np.empty((0, 3), np.int64)]
        for batch, label in np.argwhere(~hopeless).tolist():
            order = ranked(scores[batch, label], lowest, ONNX)
            kept = sweep(corners_of(boxes[batch], order, encoding, ONNX), ONNX.formula, threshold, limit).kept
            rows = np.empty((len(kept), 3), np.int64)
            rows[:, :2], rows[:, 2] = (batch, label), order[kept]
            selected.append(rows)
        return np.concatenate(selected)

    return run


@kernel("NMSKeep", domain=OWN_DOMAIN)
def bind_nms_keep(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    threshold, limit = call.attrs["iou_threshold"], call.attrs["max_output"]

    def run(boxes: Array) -> tuple[Array, Array]:
        indices = np.zeros((len(boxes), limit), np.int32)
        sizes = np.zeros(len(boxes), np.int32)
        as_given = np.arange(boxes.shape[1])
        for item in range(len(boxes) if boxes.size else 0):
            corners = corners_of(boxes[item], as_given, CORNERS, MEGENGINE)
            kept = sweep(corners, MEGENGINE.formula, threshold, limit).kept
            indices[item, : len(kept)], indices[item, len(kept) :], sizes[item] = kept, kept[-1], len(kept)
        return indices, sizes

    return run
