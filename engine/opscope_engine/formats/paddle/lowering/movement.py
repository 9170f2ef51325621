"""Counterparts of ONNX's ops that reshape, move or resize."""

from functools import partial
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.builder import ANY, FLOATS
from opscope_engine.formats.lowering.operands import (
    FAR,
    all_inputs,
    attribute,
    axis_of,
    inserted_axes,
    int32s,
    padding,
    permutation,
    slices,
    split_sizes,
)
from opscope_engine.formats.lowering.resizing import gathered_if_astray, resize_target, sampling
from opscope_engine.formats.paddle.lowering.builder import FLOAT32, PaddleBuilder, rule
from opscope_engine.ops.paddle.resampling import nearest_places
from opscope_engine.ops.paddle.terms import DTYPE_NUMBERS
from opscope_engine.tensors import Dim

_INT32, _INT64 = DTYPE_NUMBERS[np.dtype(np.int32)], DTYPE_NUMBERS[np.dtype(np.int64)]

_SAMPLINGS: dict[tuple[str, ...], dict[str, Any]] = {
    ("nearest", "asymmetric", "floor"): {},
    ("nearest", "align_corners", "round_prefer_ceil"): {"align_corners": True},
    ("linear", "asymmetric"): {"align_mode": 1},
    ("linear", "half_pixel"): {"align_mode": 0},
    ("linear", "pytorch_half_pixel"): {"align_mode": 0},
    ("linear", "align_corners"): {"align_corners": True},
}

rule.direct("Squeeze", "squeeze2", dtypes=ANY, axes=lambda b: b.setting("axes", 1))
rule.direct("Unsqueeze", "unsqueeze2", dtypes=ANY, axes=inserted_axes)
rule.direct("Transpose", "transpose2", dtypes=ANY, axis=permutation)
rule.direct("Concat", "concat", all_inputs, dtypes=ANY, axis=attribute("axis"))
rule.direct("Tile", "tile", dtypes=ANY, repeat_times=lambda b: b.fixed(1))


@rule("Reshape", dtypes=ANY)
def reshape(b: PaddleBuilder) -> str:
    if b.input(1) and b.known(1) is None:
        b.expect(allowzero=0)
        return b.add("reshape2", b.x, b.add("cast", b.inputs[1], in_dtype=_INT64, out_dtype=_INT32))
    if 0 in (shape := b.setting("shape", 1)):
        b.expect(allowzero=0)
    return b.add("reshape2", b.x, shape=shape)


@rule("Flatten", dtypes=ANY)
def flatten(b: PaddleBuilder) -> str:
    axis = b.attrs["axis"]
    return b.add("flatten2", b.x, axis=axis + b.rank() if axis < 0 else axis)


@rule("Shape", dtypes=ANY)
def shape(b: PaddleBuilder) -> str:
    sizes = b.add("shape", b.x)
    if b.attrs.get("start") or "end" in b.attrs:
        sizes = b.add("slice", sizes, axes=[0], starts=[b.attrs["start"]], ends=[min(b.attrs.get("end", FAR), FAR)])
    return b.add("cast", sizes, in_dtype=_INT32, out_dtype=_INT64)


@rule("Split", dtypes=ANY)
def split(b: PaddleBuilder) -> tuple[str, ...]:
    sections, count = split_sizes(b) or b.setting("split", 1), len(b.outputs)
    b.require(0 not in (sections or ()), "split with an empty part")
    b.require(sections or "num_outputs" not in b.attrs, "split of an open size into parts that may be unequal")
    return b.add_many("split", count, b.x, axis=axis_of(b), **{"sections": sections} if sections else {"num": count})


@rule("Slice", dtypes=ANY)
def slice_(b: PaddleBuilder) -> str:
    axes, starts, ends, steps = slices(b)
    bounds: dict[str, Any] = {
        "axes": axes,
        "starts": int32s(starts),
        "ends": int32s(ends),
        "infer_flags": [1] * len(axes),
    }
    if set(steps) <= {1}:
        return b.add("slice", b.x, **bounds)
    if min(steps) < 0:
        raise FormatError("Paddle-Lite treats the ends of a slice differently when it steps backwards")
    # Its strided form reads out of bounds from a start before the first element.
    for at, axis in enumerate(axes):
        if starts[at] < -1:
            b.require(isinstance(size := b.shape()[axis], int), "steps from the end of an axis whose size is not fixed")
            bounds["starts"][at] = max(starts[at], -int(size or 0))
    return b.add("strided_slice", b.x, strides=steps, **bounds)


def _from_the_start(b: PaddleBuilder, axis: int) -> str:
    """A Gather's indices. Paddle-Lite reads out of bounds at a negative one."""
    indices, dtype = b.inputs[1], b.dtype(b.inputs[1])
    size = b.add("slice", b.add("shape", b.x), axes=[0], starts=[axis], ends=[axis + 1], infer_flags=[1])
    is_negative = b.cast(b.add("less_than", indices, np.zeros(1, dtype)), np.dtype(np.bool_), dtype)
    return b.add(
        "elementwise_add", indices, b.add("elementwise_mul", is_negative, b.cast(size, np.dtype(np.int32), dtype))
    )


@rule("Gather", dtypes=ANY)
def gather(b: PaddleBuilder) -> str:
    axis, indices = axis_of(b), b.known(1)
    if indices is not None and indices.ndim == 0:
        bounds = {"starts": [indices.item()], "ends": [indices.item() + 1 or FAR], "infer_flags": [1]}
        return b.add("squeeze2", b.add("slice", b.x, axes=[axis], **bounds), axes=[axis])
    places = b.inputs[1] if indices is not None and indices.min(initial=0) >= 0 else _from_the_start(b, axis)
    if axis == 0 and b.rank() == 2 and b.rank(b.inputs[1]) > 1:
        b.require_dtype(FLOATS)
        return b.add("lookup_table_v2", b.x, places)
    b.require_rank(1, b.inputs[1])
    # It gathers no truth values.
    held = FLOAT32 if b.dtype() == np.bool_ else b.dtype()
    return b.cast(b.add("gather", b.cast(b.x, b.dtype(), held), places, axis=axis), held, b.dtype())


@rule("Expand", dtypes=ANY)
def expand(b: PaddleBuilder) -> str:
    sizes, rank = b.fixed(1).tolist(), b.rank()
    if not sizes:
        return b.x
    sizes = [1] * (rank - len(sizes)) + sizes
    return b.add(
        "expand_v2",
        b.add("unsqueeze2", b.x, axes=list(range(len(sizes) - rank))) if len(sizes) > rank else b.x,
        shape=[-1 if size == 1 and len(sizes) - at <= rank else size for at, size in enumerate(sizes)],
    )


@rule("DepthToSpace")
def depth_to_space(b: PaddleBuilder) -> str:
    if b.attrs.get("mode") != "CRD":
        raise FormatError("Paddle-Lite has it only with mode='CRD'")
    return b.add("pixel_shuffle", b.x, upscale_factor=b.attrs["blocksize"])


@rule("Pad", dtypes=ANY)
def pad(b: PaddleBuilder) -> str:
    (pads, value), mode = padding(b), b.attrs["mode"]
    if b.rank() == 4 and not pads[:2].any() and mode != "wrap":
        b.require_dtype(FLOATS)
        return b.add("pad2d", b.x, paddings=pads[2:].ravel(), mode=mode, pad_value=value)
    b.expect(mode="constant")
    return b.add("pad", b.x, paddings=pads.ravel(), pad_value=value)


def _scales_evenly(size: Dim, scale: float) -> bool:
    return scale * (size if isinstance(size, int) else 1) % 1 == 0


@rule("Resize", "Upsample")
def resize(b: PaddleBuilder) -> str:
    b.expect(antialias=0, keep_aspect_ratio_policy="stretch")
    b.require_rank(4)
    has_sizes, (batch, _, *target) = resize_target(b)
    b.require(not has_sizes or batch == b.shape()[0], "resizing of the batch")
    sizes = b.shape()[2:]
    factors = (
        [new / old if isinstance(old, int) and old else 0.5 for new, old in zip(target, sizes, strict=True)]
        if has_sizes
        else target
    )
    shrinks_to_one = 1 in target if has_sizes else min(factors) < 1
    if (way := sampling(b.attrs, factors, shrinks_to_one)) not in _SAMPLINGS:
        raise FormatError(f"Paddle-Lite has no way to resize that is {', '.join(way)}")
    if way == ("linear", "half_pixel") and any(
        new == 1 != old for new, old in zip(b.shape(b.y)[2:], sizes, strict=True)
    ):
        raise FormatError("Paddle-Lite takes the first pixel, not the middle, where it shrinks an axis to one")
    if not has_sizes and not all(_scales_evenly(*axis) for axis in zip(sizes, target, strict=True)):
        raise FormatError("Paddle-Lite samples differently where a size times its scale is no whole number")
    if gathered := gathered_if_astray(b, partial(nearest_places, aligned="align_corners" in way)):
        return gathered
    attrs = {"out_h": target[0], "out_w": target[1]} if has_sizes else {"scale": target}
    method = "nearest" if way[0] == "nearest" else "bilinear"
    return b.add(f"{method}_interp_v2", b.x, interp_method=method, **attrs, **_SAMPLINGS[way])
