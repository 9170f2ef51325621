"""Ops that move elements without computing, for any plain type."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.op_settings import pad_sources, pad_widths, slice_ranges
from opscope_engine.backends.cpu.operands import dtype_of, is_plain, shape_of
from opscope_engine.backends.cuda.kernels.movement.rearranging import (
    FILL,
    Axis,
    axes_of,
    dense_strides,
    expanded,
    moved,
    plan_move,
    transposed,
)
from opscope_engine.backends.cuda.memory import DeviceTensor, Fetch, Inputs, Shape, empty, fixed, on_device
from opscope_engine.backends.cuda.registry import input_of, kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import DType


def _reshaped(x: Fetch, shape: Shape) -> Fetch:
    return lambda inputs: x(inputs).reshape(shape)


def _passes_on(call: Call) -> bool:
    training = call.input(2)
    return is_plain(call) and (training is None or training.data is None or not training.data.any())


@kernel("view", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
@kernel("view", "Dropout", when=_passes_on)
def bind_view(call: Call, outputs: tuple[Value, ...]) -> Callable[[Inputs], Any]:
    """The tensor stays where it is, on the device or the host."""
    shape = shape_of(outputs[0])
    masks = [np.broadcast_to(np.ones((), mask.dtype), shape) for mask in outputs[1:]]

    def run(inputs: Sequence[Any]) -> list[Any]:
        return [inputs[0].reshape(shape), *masks]

    return run


@kernel("rearrange", "Transpose")
def bind_transpose(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    sizes = shape_of(call.inputs[0])
    order = [axis % len(sizes) for axis in call.attrs.get("perm") or reversed(range(len(sizes)))]
    return transposed(input_of(call, 0), sizes, order, dtype_of(outputs[0]))


@kernel("rearrange", "Expand")
def bind_expand(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    shape = shape_of(outputs[0])
    return _reshaped(expanded(input_of(call, 0), shape_of(call.inputs[0]), shape, dtype_of(outputs[0])), shape)


@kernel("rearrange", "Tile")
def bind_tile(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    shape, axes = shape_of(outputs[0]), []
    for own, total in zip(axes_of(shape_of(call.inputs[0])), shape, strict=True):
        axes += [Axis(total // own.length, 0), own]
    return moved(input_of(call, 0), axes, shape, dtype_of(outputs[0]))


def _sliced(call: Call, ranges: Sequence[range]) -> Fetch:
    pairs = list(zip(ranges, dense_strides(shape_of(call.inputs[0])), strict=True))
    axes = [Axis(len(taken), taken.step * stride if len(taken) > 1 else 0) for taken, stride in pairs]
    start = sum(taken.start * stride for taken, stride in pairs)
    return moved(input_of(call, 0), axes, tuple(map(len, ranges)), dtype_of(call.inputs[0]), start)


@kernel("rearrange", "Slice")
def bind_slice(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    return _sliced(call, slice_ranges(call, shape_of(outputs[0])))


@kernel("rearrange", "Split")
def bind_split(call: Call, outputs: tuple[Value, ...]) -> Callable[[Inputs], list[DeviceTensor]]:
    whole = [range(size) for size in shape_of(call.inputs[0])]
    axis, x = call.attrs["axis"] % len(whole), input_of(call, 0)
    bounds = itertools.pairwise(itertools.accumulate((shape_of(part)[axis] for part in outputs), initial=0))
    parts = [_sliced(call, [*whole[:axis], range(*pair), *whole[axis + 1 :]]) for pair in bounds]

    def run(inputs: Inputs) -> list[DeviceTensor]:
        uploaded = [x(inputs)]
        return [part(uploaded) for part in parts]

    return run


@kernel("rearrange", "Concat")
def bind_concat(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    shape, dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    axis, strides, start, pieces = call.attrs["axis"] % len(shape), dense_strides(shape), 0, []
    for position, sizes in enumerate(map(shape_of, call.inputs)):
        if 0 not in sizes:
            pieces.append((input_of(call, position), plan_move(axes_of(sizes), dtype, target=start, targets=strides)))
            start += sizes[axis] * strides[axis]

    def run(inputs: Inputs) -> DeviceTensor:
        y = empty(shape, dtype)
        for piece, move in pieces:
            move(y, piece(inputs))
        return y

    return run


@kernel("rearrange", "DepthToSpace", "SpaceToDepth")
def bind_blocks(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    to_space, block, shape = call.op == "DepthToSpace", call.attrs["blocksize"], shape_of(outputs[0])
    batch, depth, height, width = shape_of(call.inputs[0]) if to_space else shape
    sizes = {"n": batch, "c": depth // block**2, "h": height, "w": width, "i": block, "j": block}
    deep, spacious = "nijchw" if call.attrs.get("mode", "DCR") == "DCR" else "ncijhw", "nchiwj"
    source, target = (deep, spacious) if to_space else (spacious, deep)
    axes = dict(zip(source, axes_of([sizes[letter] for letter in source]), strict=True))
    return moved(input_of(call, 0), [axes[letter] for letter in target], shape, dtype_of(outputs[0]))


def _padded_axis(own: Axis, before: int, after: int, mode: str) -> Axis:
    """Negative pads crop first. What is left is the core, which the borders repeat."""
    if before == after == 0:
        return own
    core = max(0, own.length + min(before, 0) + min(after, 0))
    positions = np.arange(own.length + before + after) - max(before, 0)
    if mode == "constant":
        picks = np.where((positions >= 0) & (positions < core), positions + max(-before, 0), FILL)
    else:
        picks = pad_sources(mode, positions, core) + max(-before, 0)
    return Axis(len(picks), own.stride, picks)


def padded(
    x: Fetch, sizes: Shape, widths: Sequence[tuple[int, int]], dtype: DType, fill: Fetch, mode: str = "constant"
) -> Fetch:
    axes = [_padded_axis(own, *width, mode) for own, width in zip(axes_of(sizes), widths, strict=True)]
    return moved(x, axes, tuple(axis.length for axis in axes), dtype, fill=fill)


@kernel("rearrange", "Pad")
def bind_pad(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    sizes, dtype, value = shape_of(call.inputs[0]), dtype_of(outputs[0]), call.input(2)
    is_given = value is not None and 0 not in shape_of(value)
    fill = input_of(call, 2) if is_given else fixed(on_device(np.array(call.attrs.get("value", 0)).astype(dtype)))
    return padded(input_of(call, 0), sizes, pad_widths(call, len(sizes)), dtype, fill, call.attrs["mode"])
