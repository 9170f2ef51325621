"""Ops that move elements. The shape rule has already done most of their work."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.ops.rules.slicing import axis_slice
from opscope_engine.tensors import Array


@override("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def reshape(use: Use, x: Array, *settings: Array | None) -> Array:
    return x.reshape(use.shape)


@override("Expand")
def expand(use: Use, x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, use.shape).copy()


@override("Constant")
def constant(use: Use) -> Array | None:
    return use.outputs[0].data


@override("ConstantOfShape")
def constant_of_shape(use: Use, shape: Array) -> Array:
    return np.full(use.shape, np.reshape(use.attrs.get("value", 0), ()), use.dtype)


@override("Range")
def range_of(use: Use, start: Array, limit: Array, delta: Array) -> Array:
    return np.arange(use.shape[0]) * delta.item() + start.item()


@override("Slice")
def slice_of(use: Use, x: Array, *settings: Array | None) -> Array:
    lists = [use.attrs.get(name) for name in ("starts", "ends", "axes", "steps")]
    lists[: len(settings)] = [None if setting is None else setting.ravel().tolist() for setting in settings]
    starts, ends, axes, steps = (entries or () for entries in lists)
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes or range(x.ndim), steps or [1] * x.ndim, strict=False):
        index[axis] = axis_slice(x.shape[axis], start, end, step)
    return x[tuple(index)]


@override("Trilu")
def trilu(use: Use, x: Array, k: Array | None = None) -> Array:
    rows, columns = np.arange(x.shape[-2])[:, None], np.arange(x.shape[-1])
    diagonal = 0 if k is None else k.item()
    kept = columns - rows >= diagonal if use.attrs["upper"] else columns - rows <= diagonal
    return np.where(kept, x, np.full((), "" if x.dtype == object else 0, x.dtype))


@override("Split")
def split(use: Use, x: Array, sizes: Array | None = None) -> list[Array]:
    axis = use.attrs["axis"]
    ends = np.cumsum([(numbers(output.shape) or ())[axis] for output in use.outputs])
    return np.split(x, ends[:-1], axis)


@override("Pad")
def pad(use: Use, x: Array, given: Array | None = None, fill: Array | None = None, axes: Array | None = None) -> Array:
    pads = use.attrs["pads"] if given is None else given.ravel().tolist()
    value = use.attrs.get("value", "" if x.dtype == object else 0) if fill is None or not fill.size else fill.item()
    chosen = range(x.ndim) if axes is None else axes.ravel().tolist()
    kept, widths = [slice(None)] * x.ndim, [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, pads, pads[len(chosen) :], strict=False):
        kept[axis] = slice(max(-before, 0), max(x.shape[axis] + min(after, 0), 0))
        widths[axis] = (max(before, 0), max(after, 0))
    if not x.ndim:
        return x
    if use.attrs["mode"] != "constant":
        return np.pad(x[*kept], widths, use.attrs["mode"])
    y, inner = np.full(use.shape, value, x.dtype), x[*kept]
    y[*(slice(before, before + size) for (before, _), size in zip(widths, inner.shape, strict=True))] = inner
    return y
