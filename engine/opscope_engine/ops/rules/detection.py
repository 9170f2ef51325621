"""Ops on boxes."""

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.rules.operands import (
    better,
    choice,
    described,
    expect_shape,
    expect_single,
    positive,
    ranked,
    scalar,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Shape


@rule("NonMaxSuppression", family="Detection", reads=("iou_threshold",))
def non_max_suppression(call: Call) -> Value:
    choice(call, "center_point_box", 0, 1)
    batch, boxes, _ = ranked(call, 0, 3, "[batch, boxes, 4]")
    expect_shape(call, 0, (batch, boxes, 4), "four coordinates for each box")
    expect_shape(call, 1, (batch, None, boxes), f"a score for each class and each box of {described(call, 0)}")
    expect_single(call, 2, 4)
    threshold = scalar(call, 3)
    if isinstance(threshold, float) and not 0 <= threshold <= 1:
        raise InvalidError(f"iou_threshold must lie in [0, 1], not {threshold}")
    return Value((None, 3))


def _feature_map(call: Call) -> Shape:
    shape = ranked(call, 0, 4, "[N, C, H, W]")
    if 0 in shape[2:]:
        raise ShapeError(f"input {described(call, 0)} has nothing to pool")
    return shape


@rule("RoiAlign", family="Detection")
def roi_align(call: Call) -> Value:
    choice(call, "mode", "avg", "max")
    choice(call, "coordinate_transformation_mode", "half_pixel", "output_half_pixel")
    if call.attrs["sampling_ratio"] < 0:
        raise InvalidError(f"sampling_ratio must not be negative, but is {call.attrs['sampling_ratio']}")
    count = ranked(call, 1, 2, "[regions, 4]")[0]
    expect_shape(call, 1, (count, 4), "four coordinates for each region")
    expect_shape(call, 2, (count,), "a batch index for each region")
    count = better(count, ranked(call, 2, 1, "[regions]")[0])
    return Value((count, _feature_map(call)[1], positive(call, "output_height"), positive(call, "output_width")))


@rule("MaxRoiPool", family="Detection")
def max_roi_pool(call: Call) -> Value:
    pooled = call.attrs["pooled_shape"]
    if len(pooled) != 2 or min(pooled) < 1:
        raise InvalidError(f"pooled_shape {list(pooled)} must be a positive height and width")
    count = ranked(call, 1, 2, "[regions, 5]")[0]
    expect_shape(call, 1, (count, 5), "a batch index and four coordinates for each region")
    return Value((count, _feature_map(call)[1], *pooled))
