"""Ops that only move values."""

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.armnn.lowering.builder import FLOATS, ArmnnBuilder, rule
from opscope_engine.formats.lowering.builder import ANY
from opscope_engine.formats.lowering.operands import all_inputs, axis_of, int32s, padding, permutation, slices
from opscope_engine.ops.armnn.movement import origins_along

_EXACT = (*FLOATS, "uint8", "int8", "int16")
"""Some layers move values by way of float32, which would round a large int32."""

rule.direct("Transpose", "Transpose", dtypes=_EXACT, dimMappings=permutation)
rule.direct("Concat", "Concat", all_inputs, dtypes=_EXACT, concatAxis=axis_of)


@rule("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", dtypes=ANY)
def reshape(b: ArmnnBuilder) -> str:
    return b.add("Reshape", b.x, targetShape=b.result_shape)


@rule("Split", dtypes=_EXACT)
def split(b: ArmnnBuilder) -> tuple[str, ...]:
    b.require(all(b.outputs), "parts that are left out")
    shapes = [b.sizes(name) for name in b.outputs]
    axis = axis_of(b)
    views = {"viewOrigins": origins_along(axis, shapes), "viewSizes": np.ravel(shapes)}
    return b.add_many("Splitter", len(shapes), b.x, concatAxis=axis, **views)


@rule("Slice", dtypes=_EXACT)
def slice_op(b: ArmnnBuilder) -> str:
    b.require(b.rank() <= 4, "slice of more than 4 dimensions")
    sizes, (axes, starts, _, steps) = b.sizes(), slices(b)
    begin, stride = np.zeros(len(sizes), np.int64), np.ones(len(sizes), np.int64)
    for axis, start, step in zip(axes, starts, steps, strict=True):
        begin[axis] = min(max(start + sizes[axis] * (start < 0), 0), sizes[axis] - 1)
        stride[axis] = step if b.result_shape[axis] > 1 else 1
    if (stride == 1).all():
        return b.add("Slice", b.x, begin=begin, size=b.result_shape)
    end = begin + (np.array(b.result_shape) - 1) * stride + np.sign(stride)
    before_the_first = sum(1 << axis for axis in range(len(sizes)) if end[axis] < 0)
    return b.add("StridedSlice", b.x, begin=begin, end=end, stride=stride, endMask=before_the_first)


@rule("Pad", dtypes=_EXACT)
def pad(b: ArmnnBuilder) -> str:
    b.require(b.rank() <= 4, "padding of more than 4 dimensions")
    amounts, value = padding(b)
    mode = {"constant": "Constant", "reflect": "Reflect", "edge": "Symmetric"}.get(b.attrs["mode"])
    b.require(mode and (mode != "Symmetric" or amounts.max() <= 1), f"such padding in the mode {b.attrs['mode']!r}")
    return b.add("Pad", b.x, padList=amounts.ravel(), padValue=value, paddingMode=mode)


@rule("Gather", dtypes=_EXACT)
def gather(b: ArmnnBuilder) -> str:
    sizes, indices = b.sizes(), b.known(1)
    axis = axis_of(b)
    if indices is None:
        if b.dtype(b.inputs[1]) != np.int32:
            raise FormatError("Arm NN takes its indices as int32")
        # Arm NN takes no index from the end. `sign` is -1 for those, and else 0.
        zero, minus_one, size = (int32s(n).reshape((1,) * b.rank(b.inputs[1])) for n in (0, -1, sizes[axis]))
        sign = b.add("Maximum", b.add("Minimum", b.inputs[1], zero), minus_one)
        return b.add("Gather", b.x, b.add("Subtraction", b.inputs[1], b.add("Multiplication", sign, size)), axis=axis)
    listed = b.constant(int32s(indices.ravel() % sizes[axis]), "indices")
    y = b.add("Gather", b.x, listed, axis=axis)
    return b.reshaped(y, (*sizes[:axis], indices.size, *sizes[axis + 1 :]), b.result_shape)


@rule("Tile", "Expand", dtypes=_EXACT)
def tile(b: ArmnnBuilder) -> str:
    sizes = b.sizes()
    repeats = np.array(b.result_shape) // np.maximum((1,) * (b.rank(b.y) - len(sizes)) + sizes, 1)
    return b.add("Tile", b.broadcastable(b.x), m_Multiples=repeats)


@rule("SpaceToDepth", "DepthToSpace", dtypes=_EXACT)
def space_and_depth(b: ArmnnBuilder) -> str:
    x, block = b.x, b.attrs["blocksize"]
    if b.attrs.get("mode") == "CRD":
        b.expect(mode="CRD" if b.op == "DepthToSpace" else "DCR")
        sizes = batch, channels, rows, columns = b.sizes(x)
        x = b.add("Reshape", x, targetShape=(batch, channels // block**2, block**2, rows * columns))
        x = b.add("Reshape", b.add("Transpose", x, dimMappings=(0, 2, 1, 3)), targetShape=sizes)
    return b.add(b.op, x, blockSize=block, dataLayout="NCHW")
