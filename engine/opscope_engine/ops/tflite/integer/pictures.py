"""Pools and resizing, which keep their input's scale."""

from opscope_engine.errors import InvalidError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import integers
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import fused_limits, kept_steps
from opscope_engine.ops.tflite.windows import onnx_window


@form("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(g: Expansion, x: Term) -> Term:
    kernel, limits = (g.attrs["filter_height"], g.attrs["filter_width"]), fused_limits(g, kept_steps(g, x))
    mean = g.op == "AVERAGE_POOL_2D"
    return g.add("FixedPool", x, kernel=kernel, window=onnx_window(g.attrs), mean=mean, limits=limits)


@form("RESIZE_BILINEAR")
def resize_bilinear(g: Expansion, x: Term, size: Term) -> Term:
    corners, centres = g.attrs["align_corners"], g.attrs["half_pixel_centers"]
    if corners and centres:
        raise InvalidError("align_corners and half_pixel_centers exclude each other")
    return g.add("FixedBilinear", x, sizes=integers(size, 2), align_corners=corners, half_pixel_centers=centres)
