"""Ops that change a tensor's shape, dtype or place, but not the order of its elements."""

import numpy as np

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops import dims
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, chosen, rank_of, shape_of, values_of
from opscope_engine.ops.paddle.quantization import KERNEL_ALIAS, quantized, rescaled
from opscope_engine.ops.paddle.table import INTS, op, required
from opscope_engine.ops.paddle.terms import axis_of, dtype_numbered, listed, reshaped


@op("reshape reshape2", "Shape", "X Shape? ShapeTensor?...", attributes={"shape": Attribute("ints")}, scratch="XShape")
def reshape(g: Expansion, x: Term, whole: Term | None, *parts: Term | None) -> Term:
    """Gives the elements another shape. A size of 0 is the input's, and -1 is what is left."""
    return g.add("Reshape", x, listed(g, parts, whole, g.attrs.get("shape")))


@op("flatten flatten2", "Shape", attributes={"axis": 1}, scratch="XShape")
def flatten(g: Expansion, x: Term) -> Term:
    """A matrix: the dimensions before `axis` are its rows."""
    return g.add("Flatten", x, axis=g.attrs["axis"])


@op("flatten_contiguous_range", "Shape", attributes={"start_axis": 1, "stop_axis": -1}, scratch="XShape")
def flatten_range(g: Expansion, x: Term) -> Term:
    """Joins the dimensions from start_axis to stop_axis, both included."""
    shape, start, end = shape_of(x), axis_of(x, g.attrs["start_axis"]), axis_of(x, g.attrs["stop_axis"]) + 1
    return reshaped(g, x, (*shape[:start], dims.product(shape[start:end]), *shape[end:]))


@op("squeeze squeeze2", "Shape", attributes={"axes": INTS}, scratch="XShape")
def squeeze(g: Expansion, x: Term) -> Term:
    """Removes those of the axes that have size 1, or all that have."""
    if not g.attrs["axes"]:
        return g.add("Squeeze", x)
    sizes = {axis: shape_of(x)[axis] for axis in sorted({axis_of(x, axis) for axis in g.attrs["axes"]})}
    axes = [axis for axis, size in sizes.items() if not dims.never_one(size) and size != 0]
    return g.add("Squeeze", x, axes) if axes else g.add("Identity", x)


@op(
    "unsqueeze unsqueeze2",
    "Shape",
    "X AxesTensor?",
    attributes={"axes": INTS},
    reads="AxesTensor",
    scratch="XShape",
)
def unsqueeze(g: Expansion, x: Term, axes: Term | None) -> Term:
    """Inserts axes of size 1, one after the other."""
    y = g.add("Identity", x)
    for axis in g.attrs["axes"] or (values_of(axes) if axes else ()):
        y = g.add("Unsqueeze", y, [axis])
    return y


@op("shape", "Shape", "Input")
def shape(g: Expansion, x: Term) -> Term:
    """The input's dimensions, as int32."""
    return cast(g, g.add("Shape", x), np.int32)


@op("assign share_data", "Shape")
def assign(g: Expansion, x: Term) -> Term:
    """A copy."""
    return g.add("Identity", x)


@op("io_copy io_copy_once", "Shape", "Input")
def io_copy(g: Expansion, x: Term) -> Term:
    """A copy to or from another device, which leaves the values as they are."""
    return g.add("Identity", x)


@op("layout layout_once", "Movement", "Input", attributes={KERNEL_ALIAS: required("string")})
def layout(g: Expansion, x: Term) -> Term:
    """Changes the order in memory: between NCHW and NHWC, or to and from a GPU's images, which keeps the shape."""
    alias = g.attrs[KERNEL_ALIAS].removeprefix("int8_")
    orders = {"nchw2nhwc": (0, 2, 3, 1), "nhwc2nchw": (0, 3, 1, 2)}
    if alias not in (*orders, "def") and "Image" not in alias:
        raise UnsupportedError(f"opscope knows no change of layout {alias!r}")
    return g.add("Transpose", x, perm=orders[alias]) if alias in orders and rank_of(x) == 4 else g.add("Identity", x)


@op("cast", "UnaryOp", attributes={"in_dtype": 5, "out_dtype": required("int")})
def convert(g: Expansion, x: Term) -> Term:
    """Changes the dtype. Bool is 0, int32 is 2, int64 is 3 and float32 is 5."""
    return g.add("Cast", x, to=dtype_numbered(g.attrs["out_dtype"]))


# Nets that were optimised for float16 keep float32 weights, and opscope computes them in float32 throughout.
_CALIBRATED = {"fp32": "float32", "float": "float32", "fp16": "float32", "int32": "int32", "int64": "int64"}
_CONVERSIONS = {
    f"{source}_to_{name}": dtype for source in (*_CALIBRATED, "bool") for name, dtype in _CALIBRATED.items()
}


@op("calib calib_once", "Quantization", "Input", attributes={KERNEL_ALIAS: required("string"), "scale": 1.0})
def calib(g: Expansion, x: Term) -> Term:
    """Converts between the precisions of two kernels, such as fp32_to_int8."""
    alias = g.attrs[KERNEL_ALIAS]
    if alias in ("fp32_to_int8", "fp16_to_int8"):
        return quantized(g, x, g.attrs["scale"])
    if alias in ("int8_to_fp32", "int8_to_fp16"):
        return rescaled(g, x, [g.attrs["scale"]], 0)
    return g.add("Cast", x, to=chosen(g, KERNEL_ALIAS, _CONVERSIONS))
