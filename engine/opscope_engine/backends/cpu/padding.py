"""Pad."""

from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.copying import copy_into
from opscope_engine.backends.cpu.layouts import empty_in_order_of
from opscope_engine.backends.cpu.operands import integers, is_plain, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


def _widths(call: Call, rank: int) -> list[tuple[int, int]]:
    pads = integers(call, 1, "pads") or []
    axes = integers(call, 3, "axes")
    widths = [(0, 0)] * rank
    for place, axis in enumerate(range(rank) if axes is None else axes):
        widths[axis] = pads[place], pads[place + len(pads) // 2]
    return widths


def _sources(mode: str, positions: Array, size: int) -> Array:
    """For positions outside an axis of `size` elements, the positions inside that they repeat."""
    if mode == "wrap":
        return positions % size
    if mode == "edge" or size == 1:
        return positions.clip(0, size - 1)
    return size - 1 - abs(positions % (2 * size - 2) - (size - 1))


@kernel("Pad", when=is_plain)
def bind_pad(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sizes, shape, mode = shape_of(call.inputs[0]), shape_of(outputs[0]), call.attrs["mode"]
    if 0 in shape:
        return lambda x, *settings: np.empty(shape, x.dtype)
    # Negative pads crop first. What is left is the core, which the borders repeat.
    cropped, core = [], []
    for axis, (before, after) in enumerate(_widths(call, len(sizes))):
        length = max(0, sizes[axis] + min(before, 0) + min(after, 0))
        cropped.append(slice(max(-before, 0), max(-before, 0) + length))
        core.append(slice(max(before, 0), max(before, 0) + length))

    # Axis by axis, each border spans the axes already padded and the core of the others.
    borders: list[tuple[Any, Any]] = []
    for axis, inside in enumerate(core):
        done, later = [slice(None)] * axis, core[axis + 1 :]
        for begin, end in ((0, inside.start), (inside.stop, shape[axis])):
            if begin >= end:
                continue
            source = None
            if mode != "constant":
                picks = _sources(mode, np.arange(begin, end) - inside.start, inside.stop - inside.start)
                source = (*done, picks + inside.start, *later)
            borders.append(((*done, slice(begin, end), *later), source))
    taken: tuple[Any, ...] = (*cropped, ...)
    placed: tuple[Any, ...] = (*core, ...)
    default = call.attrs.get("value", 0)

    def run(x: Array, pads: Array | None = None, value: Array | None = None, axes: Array | None = None) -> Array:
        out = empty_in_order_of(x, shape)
        copy_into(context, out[placed], x[taken])
        fill = default if value is None or value.size == 0 else value.flat[0]
        for border, source in borders:
            out[border] = fill if source is None else out[source]
        return out

    return run
