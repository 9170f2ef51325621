"""Ops that only move elements, or tell a shape."""

from typing import Any

import numpy as np

from opscope_engine.formats.mnn.layouts import GROUPED
from opscope_engine.formats.mnn.lowering.emitter import Emitter, rule

_PAD_MODES = {"constant": "CONSTANT", "reflect": "REFLECT", "edge": "EDGE"}


@rule("Identity", "Dropout")
def identity(b: Emitter) -> str:
    b.require(not b.setting("training_mode", 2), "training")
    return b.add("Identity", b.any_layout())


@rule("Shape")
def shape(b: Emitter) -> str:
    sizes = b.add("Shape", b.inputs[0], defaultDimentionFormat="NCHW")
    chosen = range(len(b.shape()))[b.attrs.get("start") : b.attrs.get("end")]
    return sizes if len(chosen) == len(b.shape()) else b.add("SliceTf", sizes, [chosen.start], [len(chosen)])


@rule("Reshape")
def reshape(b: Emitter) -> str:
    b.require(not b.attrs.get("allowzero") or (b.is_constant(1) and b.fixed(1).all()), "allowzero")
    return b.add("Reshape", b.plain(), b.plain(1), dimType="NCHW")


@rule("Flatten")
def flatten(b: Emitter) -> str:
    return b.add("Flatten", b.plain(), axis=b.attrs["axis"])


@rule("Squeeze", "Unsqueeze")
def squeeze(b: Emitter) -> str:
    axes = b.setting("axes", 1)
    return b.add(b.op, b.plain(), squeezeDims=None if axes is None else np.ravel(axes))


@rule("Transpose")
def transpose(b: Emitter) -> str:
    return b.add("Permute", b.plain(), dims=b.attrs.get("perm", range(len(b.shape()))[::-1]))


@rule("Concat")
def concat(b: Emitter) -> str:
    is_grouped = all(b.layout(name) == GROUPED for name in b.inputs)
    operands = b.inputs if is_grouped else map(b.plain, range(len(b.inputs)))
    return b.add("Concat", *operands, axis=b.attrs["axis"] % len(b.shape()))


@rule("Split")
def split(b: Emitter) -> tuple[str, ...]:
    axis, count = b.attrs["axis"] % len(b.shape()), len(b.node.outputs)
    b.require(all(b.node.outputs), "a part that is left out")
    sizes = [(b.output_shape(at) or b.shape())[axis] for at in range(count)]
    b.require(all(isinstance(size, int) for size in sizes), "parts whose sizes are not fixed")
    return b.add("Slice", b.plain(), axis=axis, slicePoints=sizes, sourceType="TORCH", outputs=count)


@rule("Slice")
def take_slice(b: Emitter) -> str:
    if not b.has(1):
        starts = b.attrs["starts"]
        bounds = [list(starts), list(b.attrs["ends"]), list(b.attrs.get("axes", range(len(starts))))]
        return b.add("StridedSlice", b.plain(), *bounds, fromType=1)
    count: Any = b.shape(1)[0]
    b.require(isinstance(count, int), "a number of axes that is not fixed")
    axes = b.plain(3) if b.has(3) else np.arange(count)
    if not b.has(4) or (b.fixed(4) == 1).all():
        return b.add("StridedSlice", b.plain(), b.plain(1), b.plain(2), axes, fromType=1)
    # MNN's own op writes out of bounds on some steps, so these are gathered.
    y, bounds = b.plain(), [b.fixed(at).tolist() for at in (1, 2, 4)]
    for axis, *along in zip(b.setting("axes", 3, range(count)), *bounds, strict=True):
        size: Any = b.shape()[axis]
        b.require(isinstance(size, int), "steps along an axis whose size is not fixed")
        y = b.add("GatherV2", y, np.arange(*slice(*along).indices(size)), axis % len(b.shape()))
    return y


@rule("Gather")
def gather(b: Emitter) -> str:
    """MNN knows no negative indices."""
    axis, indices = b.attrs["axis"] % len(b.shape()), b.plain(1)
    if not b.is_constant(1) or b.fixed(1).min(initial=0) < 0:
        sizes = b.add("Shape", b.plain(), defaultDimentionFormat="NCHW")
        indices = b.binary("MOD", indices, b.add("GatherV2", sizes, axis, 0))
    return b.add("GatherV2", b.plain(), indices, axis)


@rule("Expand", "Tile")
def repeat(b: Emitter) -> str:
    return b.add("BroadcastTo" if b.op == "Expand" else "Tile", b.plain(), b.plain(1))


@rule("ConstantOfShape")
def fill(b: Emitter) -> str:
    value = b.attrs.get("value", np.zeros(1, np.float32)).reshape(())
    return b.add("Fill", b.plain(), value.astype(np.int32) if value.dtype == np.bool_ else value)


@rule("Pad")
def pad(b: Emitter) -> str:
    rank, amounts, mode = len(b.shape()), b.setting("pads", 1), b.attrs["mode"]
    b.require(mode in _PAD_MODES and min(amounts, default=0) >= 0, "wrapping, or negative pads")
    pairs = np.zeros((rank, 2), np.int32)
    pairs[list(b.setting("axes", 3, range(rank)))] = np.reshape(amounts, (2, -1)).T
    value = np.ravel(b.setting("value", 2, 0))[0].astype(b.dtype())
    return b.add("Padding", b.plain(), pairs, *[value] if value and mode == "constant" else [], mode=_PAD_MODES[mode])
