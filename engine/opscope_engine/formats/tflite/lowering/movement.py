"""Rules for ops that only move elements."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.operands import (
    FAR,
    all_inputs,
    inserted_axes,
    int32s,
    padding,
    permutation,
    shape_axes,
    slices,
    split_sizes,
)
from opscope_engine.formats.tflite.lowering.builder import MOVABLE, TO_FIRST, TO_LAST, TfliteBuilder, rule
from opscope_engine.ops.rules.operands import numbers

rule.direct("Squeeze", "SQUEEZE", dtypes=MOVABLE, squeeze_dims=lambda b: b.integers("axes", 1))
rule.direct("Expand", "BROADCAST_TO", lambda b: [b.x, int32s(b.sizes(b.y))], dtypes=MOVABLE)
rule.direct("Tile", "TILE", all_inputs, dtypes=MOVABLE)


@rule("Identity", dtypes=MOVABLE)
def _identity(b: TfliteBuilder) -> str:
    if numbers(b.shape()) is not None:
        return b.reshaped(b.x, b.shape())
    return b.add("RESHAPE", b.x, b.add("SHAPE", b.x))


@rule("Reshape", "Flatten", dtypes=MOVABLE)
def _reshape(b: TfliteBuilder) -> str:
    shape, given = b.shape(b.y), b.call.input(1)
    is_open = sum(not isinstance(size, int) for size in shape) > 1
    keeps_batch = is_open and shape[0] is not None and shape[:1] == b.shape()[:1]
    if keeps_batch and numbers(shape[1:-1]) is not None:
        batch = b.add("SLICE", b.add("SHAPE", b.x), int32s([0]), int32s([1]))
        return b.add("RESHAPE", b.x, b.add("CONCATENATION", batch, int32s([*shape[1:-1], -1])))
    # To ONNX a 0 means the input's size, so computed sizes must be known not to be 0.
    if is_open and given and given.data is not None and all(given.data.tolist()):
        return b.add("RESHAPE", b.x, b.add("CAST", b.input(1), out_data_type="INT32"))
    return b.reshaped(b.x, shape)


@rule("Unsqueeze", dtypes=MOVABLE)
def _unsqueeze(b: TfliteBuilder) -> str:
    y = b.x
    for axis in inserted_axes(b):
        y = b.add("EXPAND_DIMS", y, int32s(axis))
    return y


@rule("Shape", dtypes=MOVABLE)
def _shape(b: TfliteBuilder) -> str:
    sizes, chosen = b.add("SHAPE", b.x, out_type="INT64"), shape_axes(b)
    return sizes if len(chosen) == b.rank() else b.add("SLICE", sizes, int32s([chosen.start]), int32s([len(chosen)]))


@rule("Transpose", dtypes=MOVABLE)
def _transpose(b: TfliteBuilder) -> str:
    order = permutation(b)
    if b.prefers_channels_last(b.x):
        return b.add("TRANSPOSE", b.channels_last(b.x), int32s([TO_FIRST[axis] for axis in order]))
    if tuple(order) == TO_FIRST and b.contents(b.x) is None:
        return b.channels_first(b.x)
    return b.add("TRANSPOSE", b.x, int32s(order))


@rule("Concat", dtypes=MOVABLE)
def _concat(b: TfliteBuilder) -> str:
    inputs, axis = b.inputs, b.attrs["axis"]
    if b.prefers_channels_last(*inputs):
        return b.channels_first(b.add("CONCATENATION", *map(b.channels_last, inputs), axis=TO_FIRST[axis]))
    return b.add("CONCATENATION", *inputs, axis=axis)


@rule("Split", dtypes=MOVABLE[:-1])
def _split(b: TfliteBuilder) -> Sequence[str]:
    sizes, count = split_sizes(b), len(b.outputs)
    b.require(sizes, "parts whose sizes are not fixed")
    return b.add_many("SPLIT_V", count, b.x, int32s(sizes), int32s(b.attrs["axis"]), num_splits=count)


@rule("Slice", dtypes=MOVABLE)
def _slice(b: TfliteBuilder) -> str:
    axes, *along = slices(b)
    bounds = np.array([[0, FAR, 1]] * b.rank())
    bounds[list(axes)] = np.transpose(along)
    starts, ends, steps = int32s(bounds.T)
    # Backwards from before the first element, ONNX takes that one, and TFLite none.
    if np.any((starts < -1) & (steps < 0)):
        sizes = numbers(b.shape())
        if sizes is None:
            starts = b.add("MAXIMUM", starts, b.add("NEG", b.add("SHAPE", b.x, out_type="INT32")))
        else:
            starts = int32s(np.maximum(starts, np.negative(sizes)))
    return b.add("STRIDED_SLICE", b.x, starts, ends, steps)


@rule("Pad", dtypes=MOVABLE[:-1])
def _pad(b: TfliteBuilder) -> str:
    (pads, value), is_last = padding(b), b.prefers_channels_last(b.x)
    x, amounts = (b.channels_last(b.x), int32s(pads[list(TO_LAST)])) if is_last else (b.x, int32s(pads))
    if (mode := b.attrs["mode"]) == "constant":
        y = b.add("PADV2", x, amounts, b.scalar(value)) if value else b.add("PAD", x, amounts)
    else:
        b.require(
            mode == "reflect" or (mode == "edge" and pads.max(initial=0) <= 1), f"such padding in the mode {mode!r}"
        )
        y = b.add("MIRROR_PAD", x, amounts, mode="REFLECT" if mode == "reflect" else "SYMMETRIC")
    return b.channels_first(y) if is_last else y


rule.decompose(MOVABLE, GatherND=decompositions.gather_nd, GatherElements=decompositions.gather_elements)


@rule("Gather", dtypes=MOVABLE)
def _gather(b: TfliteBuilder) -> str:
    """TFLite takes no index from the end, so those are counted from the start first."""
    axis, indices, given = b.attrs["axis"], b.input(1), b.contents(b.input(1))
    if given is None or given.min(initial=0) < 0:
        if not isinstance(size := b.shape()[axis], int):
            raise FormatError(f"TFLite's form of it needs a fixed size for axis {axis} of {b.x!r}")
        whole = np.array(size, b.dtype(indices))
        indices = b.add("FLOOR_MOD", indices, whole) if given is None else b.constant(np.asarray(given % whole))
    return b.add("GATHER", b.x, indices, axis=axis)
