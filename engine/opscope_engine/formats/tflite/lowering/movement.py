"""Rules for ops that only move elements."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.tflite.lowering.site import MOVABLE, TO_FIRST, TO_LAST, Site, int32s, rule
from opscope_engine.ops.rules.operands import numbers


@rule("Identity", "Dropout", dtypes=MOVABLE)
def _identity(site: Site) -> str:
    if site.input(2) and site.fixed(2).any():
        raise FormatError("TFLite has no Dropout that trains")
    if all(isinstance(size, int) for size in site.shape(site.x)):
        return site.reshaped(site.x, site.shape(site.x))
    return site.add("RESHAPE", site.x, site.add("SHAPE", site.x))


@rule("Reshape", "Flatten", dtypes=MOVABLE)
def _reshape(site: Site) -> str:
    shape, given = site.shape(site.y), site.call.input(1)
    is_open = sum(not isinstance(size, int) for size in shape) > 1
    keeps_batch = is_open and shape[0] is not None and shape[:1] == site.shape(site.x)[:1]
    if keeps_batch and numbers(shape[1:-1]) is not None:
        batch = site.add("SLICE", site.add("SHAPE", site.x), int32s([0]), int32s([1]))
        return site.add("RESHAPE", site.x, site.add("CONCATENATION", batch, int32s([*shape[1:-1], -1])))
    # To ONNX a 0 means the input's size, so computed sizes must be known not to be 0.
    if is_open and given and given.data is not None and all(given.data.tolist()):
        return site.add("RESHAPE", site.x, site.add("CAST", site.input(1), out_data_type="INT32"))
    return site.reshaped(site.x, shape)


@rule("Squeeze", dtypes=MOVABLE)
def _squeeze(site: Site) -> str:
    return site.add("SQUEEZE", site.x, squeeze_dims=site.numbers("axes", 1))


@rule("Unsqueeze", dtypes=MOVABLE)
def _unsqueeze(site: Site) -> str | Sequence[str]:
    y = site.x
    for axis in sorted(axis % site.rank(site.y) for axis in site.numbers("axes", 1)):
        y = site.add("EXPAND_DIMS", y, int32s(axis))
    return _identity(site) if y == site.x else y


@rule("Shape", dtypes=MOVABLE)
def _shape(site: Site) -> str:
    sizes = site.add("SHAPE", site.x, out_type="INT64")
    chosen = range(site.rank(site.x))[site.attrs.get("start") : site.attrs.get("end")]
    if len(chosen) == site.rank(site.x):
        return sizes
    return site.add("SLICE", sizes, int32s([chosen.start]), int32s([len(chosen)]))


@rule("Transpose", dtypes=MOVABLE)
def _transpose(site: Site) -> str:
    order = site.attrs.get("perm") or range(site.rank(site.x))[::-1]
    if site.prefers_channels_last(site.x):
        return site.add("TRANSPOSE", site.channels_last(site.x), int32s([TO_FIRST[axis] for axis in order]))
    if tuple(order) == TO_FIRST and site.contents(site.x) is None:
        return site.channels_first(site.x)
    return site.add("TRANSPOSE", site.x, int32s(order))


@rule("Concat", dtypes=MOVABLE)
def _concat(site: Site) -> str:
    inputs, axis = site.node.inputs, site.attrs["axis"]
    if site.prefers_channels_last(*inputs):
        return site.channels_first(site.add("CONCATENATION", *map(site.channels_last, inputs), axis=TO_FIRST[axis]))
    return site.add("CONCATENATION", *inputs, axis=axis)


@rule("Split", dtypes=MOVABLE)
def _split(site: Site) -> Sequence[str]:
    axis, count = site.attrs["axis"], len(site.node.outputs)
    sizes = [site.shape(name)[axis] if name else None for name in site.node.outputs]
    if all(isinstance(size, int) for size in sizes):
        return site.add_many("SPLIT_V", count, site.x, int32s(sizes), int32s(axis), num_splits=count)
    raise FormatError("TFLite's form of it needs parts of fixed sizes")


@rule("Slice", dtypes=MOVABLE)
def _slice(site: Site) -> str:
    starts, ends, rank = site.numbers("starts", 1), site.numbers("ends", 2), site.rank(site.x)
    axes, steps = site.numbers("axes", 3) or range(len(starts)), site.numbers("steps", 4) or [1] * len(starts)
    bounds = np.array([[0, 2**31, 1]] * rank)
    bounds[list(axes)] = np.transpose([starts, ends, steps])
    return site.add("STRIDED_SLICE", site.x, *int32s(bounds.T))


@rule("Pad", dtypes=MOVABLE[:-1])
def _pad(site: Site) -> str:
    rank, is_last = site.rank(site.x), site.prefers_channels_last(site.x)
    pads = np.zeros((rank, 2), np.int64)
    pads[list(site.numbers("axes", 3) or range(rank))] = np.reshape(site.numbers("pads", 1), (2, -1)).T
    if pads.min(initial=0) < 0:
        raise FormatError("TFLite has no negative padding")
    x, amounts = (site.channels_last(site.x), int32s(pads[list(TO_LAST)])) if is_last else (site.x, int32s(pads))
    value = site.fixed(2).item() if site.input(2) else site.attrs.get("value", 0)
    if (mode := site.attrs["mode"]) == "constant":
        y = site.add("PADV2", x, amounts, site.scalar(value)) if value else site.add("PAD", x, amounts)
    elif mode == "reflect" or (mode == "edge" and pads.max(initial=0) <= 1):
        y = site.add("MIRROR_PAD", x, amounts, mode="REFLECT" if mode == "reflect" else "SYMMETRIC")
    else:
        raise FormatError(f"TFLite has no such padding in the mode {mode!r}")
    return site.channels_first(y) if is_last else y


@rule("Gather", dtypes=MOVABLE)
def _gather(site: Site) -> str:
    """TFLite takes no index from the end, so those are counted from the start first."""
    axis, indices, given = site.attrs["axis"], site.input(1), site.contents(site.input(1))
    if given is None or given.min(initial=0) < 0:
        if not isinstance(size := site.shape(site.x)[axis], int):
            raise FormatError(f"TFLite's form of it needs a fixed size for axis {axis} of {site.x!r}")
        whole = np.array(size, site.dtype(indices))
        indices = site.add("FLOOR_MOD", indices, whole) if given is None else site.constant(np.asarray(given % whole))
    return site.add("GATHER", site.x, indices, axis=axis)


@rule("Expand", dtypes=MOVABLE)
def _expand(site: Site) -> str:
    return site.add("BROADCAST_TO", site.x, int32s(site.sizes(site.y)))


@rule("Tile", dtypes=MOVABLE)
def _tile(site: Site) -> str:
    return site.add("TILE", *site.node.inputs)
