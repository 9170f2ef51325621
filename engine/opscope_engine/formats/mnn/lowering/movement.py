"""Ops that only move elements, or tell a shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.builder import ANY
from opscope_engine.formats.lowering.operands import (
    attribute,
    axis_of,
    padding,
    permutation,
    shape_axes,
    slices,
    split_sizes,
)
from opscope_engine.formats.mnn.layouts import GROUPED
from opscope_engine.formats.mnn.lowering.builder import MnnBuilder, rule
from opscope_engine.ops.rules.operands import numbers

_PAD_MODES = {"constant": "CONSTANT", "reflect": "REFLECT", "edge": "EDGE"}

rule.direct("Identity", "Identity", dtypes=ANY)
rule.direct("Flatten", "Flatten", MnnBuilder.all_plain, dtypes=ANY, axis=attribute("axis"))
rule.direct("Transpose", "Permute", MnnBuilder.all_plain, dtypes=ANY, dims=permutation)
rule.direct("Expand", "BroadcastTo", MnnBuilder.all_plain, dtypes=ANY)
rule.direct("Tile", "Tile", MnnBuilder.all_plain, dtypes=ANY)


@rule("Shape", dtypes=ANY)
def shape(b: MnnBuilder) -> str:
    sizes, chosen = b.add("Shape", b.x, defaultDimentionFormat="NCHW"), shape_axes(b)
    return sizes if len(chosen) == b.rank() else b.add("SliceTf", sizes, [chosen.start], [len(chosen)])


@rule("Reshape", dtypes=ANY)
def reshape(b: MnnBuilder) -> str:
    b.require(not b.attrs.get("allowzero") or (b.is_constant(1) and b.fixed(1).all()), "allowzero")
    return b.add("Reshape", b.plain(), b.plain(1), dimType="NCHW")


@rule("Squeeze", "Unsqueeze", dtypes=ANY)
def squeeze(b: MnnBuilder) -> str:
    axes = b.setting("axes", 1)
    return b.add(b.op, b.plain(), squeezeDims=None if axes is None else np.ravel(axes))


@rule("Concat", dtypes=ANY)
def concat(b: MnnBuilder) -> str:
    is_grouped = all(b.layout(name) == GROUPED for name in b.inputs)
    return b.add("Concat", *b.inputs if is_grouped else b.all_plain(), axis=axis_of(b))


@rule("Split", dtypes=ANY)
def split(b: MnnBuilder) -> tuple[str, ...]:
    b.require(sizes := split_sizes(b), "parts that are left out, or whose sizes are not fixed")
    b.require(all(sizes or ()), "empty parts")
    return b.add_many("Slice", len(b.outputs), b.plain(), axis=axis_of(b), slicePoints=sizes, sourceType="TORCH")


def _within(b: MnnBuilder, bounds: str | Sequence[int], axes: Sequence[int]) -> Any:
    """No bound may lie before the first element, where MNN wraps round."""
    if not isinstance(bounds, str):
        if min(bounds, default=0) >= -1:
            return bounds
        if sizes := numbers([b.shape()[axis] for axis in axes]):
            return np.maximum(bounds, np.negative(sizes))
    shape = b.add("Shape", b.plain(), defaultDimentionFormat="NCHW")
    return b.binary("MAXIMUM", bounds, b.binary("SUB", 0, b.add("GatherV2", shape, np.mod(axes, b.rank()), 0)))


@rule("Slice", dtypes=ANY)
def take_slice(b: MnnBuilder) -> str:
    if not b.input(1):
        axes, starts, ends, _ = slices(b)
        return b.add("StridedSlice", b.plain(), _within(b, starts, axes), _within(b, ends, axes), axes, fromType=1)
    if set(b.integers("steps", 4)) <= {1}:
        chosen = b.integers("axes", 3) or range(b.sizes(b.inputs[1])[0])
        bounds = [b.plain(at) if b.known(at) is None else b.fixed(at).tolist() for at in (1, 2)]
        return b.add("StridedSlice", b.plain(), *(_within(b, it, chosen) for it in bounds), list(chosen), fromType=1)
    # MNN's own op writes out of bounds on some steps, so these are gathered.
    y = b.plain()
    for axis, *along in zip(*slices(b), strict=True):
        size: Any = b.shape()[axis]
        b.require(isinstance(size, int), "steps along an axis whose size is not fixed")
        y = b.add("GatherV2", y, np.arange(*slice(*along).indices(size)), axis)
    return y


rule.decompose(ANY, GatherND=decompositions.gather_nd, GatherElements=decompositions.gather_elements)


@rule("Gather", dtypes=ANY)
def gather(b: MnnBuilder) -> str:
    """MNN knows no negative indices."""
    axis, indices = axis_of(b), b.plain(1)
    if not b.is_constant(1) or b.fixed(1).min(initial=0) < 0:
        sizes = b.add("Shape", b.plain(), defaultDimentionFormat="NCHW")
        indices = b.binary("MOD", indices, b.add("GatherV2", sizes, axis, 0))
    return b.add("GatherV2", b.plain(), indices, axis)


@rule("ConstantOfShape", dtypes=ANY)
def fill(b: MnnBuilder) -> str:
    value = b.attrs.get("value", np.zeros(1, np.float32)).reshape(())
    return b.add("Fill", b.plain(), value.astype(np.int32) if value.dtype == np.bool_ else value)


@rule("Pad", dtypes=ANY)
def pad(b: MnnBuilder) -> str:
    (amounts, value), mode = padding(b), b.attrs["mode"]
    b.require(mode in _PAD_MODES, "wrapping")
    filler = [b.scalar(value)] if value and mode == "constant" else []
    if (mode == "constant" and not filler) or not amounts[:-2].any():
        return b.add("Padding", b.plain(), amounts, *filler, mode=_PAD_MODES[mode])
    # MNN fills the margins of only three axes, counting neighbours without padding as one.
    y = b.plain()
    for axis in np.flatnonzero(amounts.any(axis=1)):
        y = b.add("Padding", y, amounts * (np.arange(len(amounts)) == axis)[:, None], *filler, mode=_PAD_MODES[mode])
    return y
