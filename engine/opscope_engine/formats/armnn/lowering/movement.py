"""Ops that only move values."""

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.armnn.lowering.site import FLOATS, Site, rule
from opscope_engine.ops.armnn.movement import origins_along

_EXACT = (*FLOATS, "uint8", "int8", "int16")
"""Some layers move values by way of float32, which would round a large int32."""


@rule("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", dtypes=None)
def reshape(site: Site) -> str:
    if site.op == "Dropout" and site.has(2) and site.fixed(2).any():
        raise FormatError("Arm NN has no training mode")
    return site.add("Reshape", site.x, targetShape=site.result_shape)


@rule("Transpose", dtypes=None)
def transpose(site: Site) -> str:
    rank = len(site.result_shape)
    return site.add(
        "Transpose", site.x, dimMappings=[axis % rank for axis in site.attrs.get("perm") or range(rank)[::-1]]
    )


@rule("Concat", dtypes=_EXACT)
def concat(site: Site) -> str:
    return site.add("Concat", *site.inputs, concatAxis=site.attrs["axis"] % len(site.result_shape))


@rule("Split", dtypes=_EXACT)
def split(site: Site) -> tuple[str, ...]:
    shapes = [site.shape(name) for name in site.outputs]
    axis = site.attrs["axis"] % len(site.result_shape)
    views = {"viewOrigins": origins_along(axis, shapes), "viewSizes": np.ravel(shapes)}
    return site.add_with_outputs("Splitter", len(shapes), site.x, concatAxis=axis, **views)


@rule("Slice", dtypes=None)
def slice_op(site: Site) -> str:
    sizes, starts = site.shape(site.x), site.setting("starts", 1)
    axes, steps = site.setting("axes", 3, range(len(starts))), site.setting("steps", 4, [1] * len(starts))
    begin, stride = np.zeros(len(sizes), np.int64), np.ones(len(sizes), np.int64)
    for axis, start, step in zip(axes, starts, steps, strict=True):
        begin[axis] = min(max(start + sizes[axis] * (start < 0), 0), sizes[axis] - 1)
        stride[axis] = step if site.result_shape[axis] > 1 else 1
    if (stride == 1).all():
        return site.add("Slice", site.x, begin=begin, size=site.result_shape)
    end = begin + (np.array(site.result_shape) - 1) * stride + np.sign(stride)
    before_the_first = sum(1 << axis for axis in range(len(sizes)) if end[axis] < 0)
    return site.add("StridedSlice", site.x, begin=begin, end=end, stride=stride, endMask=before_the_first)


@rule("Pad", dtypes=_EXACT)
def pad(site: Site) -> str:
    rank, mode = len(site.result_shape), {"constant": "Constant", "reflect": "Reflect"}.get(site.attrs["mode"])
    amounts = np.zeros((rank, 2), np.int64)
    amounts[list(site.setting("axes", 3, range(rank)))] = np.reshape(site.setting("pads", 1), (2, -1)).T
    if site.attrs["mode"] == "edge" and amounts.max() <= 1:
        mode = "Symmetric"
    if mode is None:
        raise FormatError(f"Arm NN cannot pad in the mode {site.attrs['mode']!r}")
    value = np.ravel(site.setting("value", 2, 0))[0]
    return site.add("Pad", site.x, padList=amounts.ravel(), padValue=value, paddingMode=mode)


@rule("Gather", dtypes=_EXACT)
def gather(site: Site) -> str:
    sizes, indices = site.shape(site.x), site.known(1)
    axis = site.attrs["axis"] % len(sizes)
    if indices is None:
        if site.dtype_of(site.inputs[1]) != np.int32:
            raise FormatError("Arm NN takes its indices as int32")
        return site.add("Gather", site.x, site.inputs[1], axis=axis)
    listed = site.constant("indices", indices.ravel() % sizes[axis], np.dtype(np.int32))
    y = site.add("Gather", site.x, listed, axis=axis)
    return site.reshaped(y, (*sizes[:axis], indices.size, *sizes[axis + 1 :]), site.result_shape)


@rule("Tile", "Expand", dtypes=_EXACT)
def tile(site: Site) -> str:
    sizes = site.shape(site.x)
    repeats = np.array(site.result_shape) // np.maximum((1,) * (len(site.result_shape) - len(sizes)) + sizes, 1)
    return site.add("Tile", site.broadcastable(site.x), m_Multiples=repeats)


@rule("SpaceToDepth", "DepthToSpace", dtypes=_EXACT)
def space_and_depth(site: Site) -> str:
    x, block = site.x, site.attrs["blocksize"]
    if site.attrs.get("mode") == "CRD":
        if site.op == "SpaceToDepth":
            raise FormatError("Arm NN orders the channels as the mode DCR does")
        sizes = batch, channels, rows, columns = site.shape(x)
        x = site.add("Reshape", x, targetShape=(batch, channels // block**2, block**2, rows * columns))
        x = site.add("Reshape", site.add("Transpose", x, dimMappings=(0, 2, 1, 3)), targetShape=sizes)
    return site.add(site.op, x, blockSize=block, dataLayout="NCHW")
