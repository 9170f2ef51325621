"""The ops that ONNX lacks and opscope defines. They are added by name alone, and saved in our own domain."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.rules.operands import expect_shape, positive, ranked

OWN_DOMAIN = "ai.opscope"
OWN_OPSET = 1

_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)


def _nms_keep(call: Call) -> tuple[Value, Value]:
    batch, boxes, _ = ranked(call, 0, 3, "[batch, boxes, 4]")
    expect_shape(call, 0, (batch, boxes, 4), "x0, y0, x1 and y1 for each box")
    if not 0 <= call.attrs["iou_threshold"] <= 1:
        raise InvalidError(f"iou_threshold must be from 0 to 1, not {call.attrs['iou_threshold']:g}")
    return Value((batch, positive(call, "max_output"))), Value((batch,))


OWN_OPS = {
    "NMSKeep": Declaration(
        op="NMSKeep",
        family="Detection",
        inputs=(Slot("boxes", "T", dtypes=(_FLOAT32,)),),
        outputs=(Slot("indices", "I", dtypes=(_INT32,)), Slot("sizes", "I", dtypes=(_INT32,))),
        attributes={
            "iou_threshold": Attribute("float", required=True, help="A kept box removes those that overlap it more."),
            "max_output": Attribute("int", required=True, help="The most boxes to keep of each batch item."),
        },
        shape_rule=_nms_keep,
        help=(
            "Non-maximum suppression of boxes that are already best first, with MegEngine's arithmetic. `sizes` says "
            "how many of each row of `indices` count; the rest of the row repeats the last of them."
        ),
    )
}
