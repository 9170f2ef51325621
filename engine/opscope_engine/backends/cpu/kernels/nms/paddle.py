"""Paddle-Lite's multi-class and matrix NMS."""

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.nms.greedy import sweep
from opscope_engine.backends.cpu.kernels.nms.overlap import corners_of, pair_ious
from opscope_engine.backends.cpu.kernels.nms.ranking import lowest_passing, ranked
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.paddle_detections import at_most, decayed, detections
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.nms.rules import CORNERS, RULES
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array


@kernel("PaddleNms", domain=PRIMITIVE_DOMAIN)
def bind_paddle_nms(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    attrs = call.attrs
    rules = RULES["paddle" if attrs["normalized"] else "paddle_pixels"]
    lowest = lowest_passing(attrs["score_threshold"], rules)

    def suppress(boxes: Array, scores: Array) -> tuple[Array, Array]:
        order = at_most(ranked(scores, lowest, rules), attrs["nms_top_k"])
        corners = corners_of(boxes, order, CORNERS, rules)

        def ious(place: int) -> Array:
            return pair_ious(np.broadcast_to(corners[place], (place, 4)), corners[:place], rules.formula)

        if attrs["decays"]:
            return decayed(attrs, order, scores, ious)
        # The sweep looks only at boxes that meet, but even an IoU of 0 is above a threshold that is negative.
        limit = len(order) if attrs["nms_threshold"] >= 0 else 1
        kept = order[sweep(corners, rules.formula, attrs["nms_threshold"], limit, attrs["nms_eta"]).kept]
        return kept, scores[kept]

    def run(boxes: Array, scores: Array, counts: Array | None = None) -> tuple[Array, Array, Array]:
        return detections(attrs, suppress, boxes, scores, counts)

    return run
