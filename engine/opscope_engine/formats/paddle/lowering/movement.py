"""Counterparts of ONNX's ops that reshape, move or resize."""

from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.resizing import sampling
from opscope_engine.formats.paddle.lowering.draft import Draft, rule
from opscope_engine.formats.paddle.lowering.elementwise import floats
from opscope_engine.ops.paddle.terms import DTYPE_NUMBERS
from opscope_engine.tensors import Dim

_INT32, _INT64 = DTYPE_NUMBERS[np.dtype(np.int32)], DTYPE_NUMBERS[np.dtype(np.int64)]
_FAR = 2**31 - 1

_SAMPLINGS: dict[tuple[str, ...], dict[str, Any]] = {
    ("nearest", "asymmetric", "floor"): {},
    ("nearest", "align_corners", "round_prefer_ceil"): {"align_corners": True},
    ("linear", "asymmetric"): {"align_mode": 1},
    ("linear", "half_pixel"): {"align_mode": 0},
    ("linear", "pytorch_half_pixel"): {"align_mode": 0},
    ("linear", "align_corners"): {"align_corners": True},
}


def _as_int32(d: Draft, position: int) -> str:
    return d.step("cast", d.inputs[position], in_dtype=_INT64, out_dtype=_INT32)


@rule("Reshape")
def reshape(d: Draft) -> None:
    if d.has(1) and d.known(1) is None:
        d.expect(allowzero=0)
        d.finish("reshape2", d.inputs[0], _as_int32(d, 1))
        return
    if 0 in (shape := d.setting("shape", 1)):
        d.expect(allowzero=0)
    d.finish("reshape2", d.inputs[0], shape=shape)


@rule("Flatten")
def flatten(d: Draft) -> None:
    axis = d.attrs["axis"]
    d.finish("flatten2", d.inputs[0], axis=axis + len(d.shape()) if axis < 0 else axis)


@rule("Squeeze")
def squeeze(d: Draft) -> None:
    d.finish("squeeze2", d.inputs[0], axes=d.setting("axes", 1))


@rule("Unsqueeze")
def unsqueeze(d: Draft) -> None:
    axes = np.ravel(d.setting("axes", 1))
    d.finish("unsqueeze2", d.inputs[0], axes=np.sort(axes % (len(d.shape()) + len(axes))))


@rule("Shape")
def shape(d: Draft) -> None:
    sizes = d.step("shape", d.inputs[0])
    if d.attrs.get("start") or "end" in d.attrs:
        sizes = d.step("slice", sizes, axes=[0], starts=[d.attrs["start"]], ends=[min(d.attrs.get("end", _FAR), _FAR)])
    d.finish("cast", sizes, in_dtype=_INT32, out_dtype=_INT64)


@rule("Transpose")
def transpose(d: Draft) -> None:
    d.finish("transpose2", d.inputs[0], axis=d.attrs.get("perm") or range(len(d.shape()))[::-1])


@rule("Concat")
def concat(d: Draft) -> None:
    d.finish("concat", *d.inputs, axis=d.attrs["axis"])


@rule("Split")
def split(d: Draft) -> None:
    axis = d.attrs["axis"] % len(d.shape())
    sizes = [result.shape and result.shape[axis] for result in d.results]
    if len(sizes) == len(d.outputs) and all(isinstance(size, int) for size in sizes):
        d.finish("split", d.inputs[0], axis=axis, sections=sizes)
    elif sections := d.setting("split", 1):
        d.finish("split", d.inputs[0], axis=axis, sections=sections)
    else:
        d.finish("split", d.inputs[0], axis=axis, num=len(d.outputs))


@rule("Slice")
def slice_(d: Draft) -> None:
    starts, ends = (np.clip(d.setting(*place), -_FAR, _FAR) for place in (("starts", 1), ("ends", 2)))
    axes = [axis % len(d.shape()) for axis in d.setting("axes", 3, range(len(starts)))]
    steps = d.setting("steps", 4, [1] * len(starts))
    bounds = {"axes": axes, "starts": starts, "ends": ends, "infer_flags": [1] * len(axes)}
    if set(steps) <= {1}:
        d.finish("slice", d.inputs[0], **bounds)
    elif min(steps) > 0:
        d.finish("strided_slice", d.inputs[0], strides=steps, **bounds)
    else:
        raise FormatError("Paddle-Lite treats the ends of a slice differently when it steps backwards")


@rule("Gather")
def gather(d: Draft) -> None:
    axis, indices = d.attrs["axis"] % len(d.shape()), d.known(1)
    if indices is not None and indices.ndim == 0:
        bounds = {"starts": [indices.item()], "ends": [indices.item() + 1 or _FAR], "infer_flags": [1]}
        d.finish("squeeze2", d.step("slice", d.inputs[0], axes=[axis], **bounds), axes=[axis])
    elif indices is not None and indices.min(initial=0) < 0:
        raise FormatError("Paddle-Lite takes no negative indices")
    elif axis == 0 and len(d.shape()) == 2 and len(d.shape(1)) > 1:
        d.finish("lookup_table_v2", floats(d), d.inputs[1])
    else:
        d.shape(1, rank=1)
        d.finish("gather", *d.inputs, axis=axis)


@rule("Expand")
def expand(d: Draft) -> None:
    sizes, rank = d.fixed(1).tolist(), len(d.shape())
    sizes = [1] * (rank - len(sizes)) + sizes
    d.finish(
        "expand_v2",
        d.inputs[0],
        shape=[-1 if size == 1 and len(sizes) - at <= rank else size for at, size in enumerate(sizes)],
    )


@rule("Tile")
def tile(d: Draft) -> None:
    d.finish("tile", d.inputs[0], repeat_times=d.fixed(1))


@rule("DepthToSpace")
def depth_to_space(d: Draft) -> None:
    if d.attrs.get("mode") != "CRD":
        raise FormatError("Paddle-Lite has it only with mode='CRD'")
    d.finish("pixel_shuffle", floats(d), upscale_factor=d.attrs["blocksize"])


@rule("Pad")
def pad(d: Draft) -> None:
    rank, mode = len(d.shape()), d.attrs["mode"]
    pads = np.zeros((rank, 2), np.int64)
    pads[d.setting("axes", 3, list(range(rank)))] = np.reshape(d.setting("pads", 1), (2, -1)).T
    value = np.ravel(d.setting("value", 2, 0))[0]
    if pads.min(initial=0) < 0:
        raise FormatError("Paddle-Lite takes no negative padding")
    if rank == 4 and not pads[:2].any() and mode != "wrap":
        d.finish("pad2d", floats(d), paddings=pads[2:].ravel(), mode=mode, pad_value=value)
    else:
        d.expect(mode="constant")
        d.finish("pad", d.inputs[0], paddings=pads.ravel(), pad_value=value)


def _target(d: Draft) -> tuple[bool, list[Any]]:
    """Whether it resizes to sizes rather than by scales, and those for all four axes."""
    has_sizes = d.has(3) and d.fixed(3).size > 0
    given = d.setting("scales", 3 if has_sizes else 2 if d.opset >= 11 and d.op == "Resize" else 1)
    unchanged = list(d.shape(0, rank=4)) if has_sizes else [1.0] * 4
    target = list(unchanged)
    for axis, value in zip(d.attrs.get("axes", range(4)), given, strict=True):
        target[axis] = value
    if target[:2] != unchanged[:2]:
        raise FormatError("Paddle-Lite resizes only height and width")
    return has_sizes, target[2:]


def _scales_evenly(size: Dim, scale: float) -> bool:
    return scale * (size if isinstance(size, int) else 1) % 1 == 0


@rule("Resize", "Upsample")
def resize(d: Draft) -> None:
    d.expect(antialias=0, keep_aspect_ratio_policy="stretch")
    has_sizes, target = _target(d)
    sizes = d.shape()[2:]
    factors = (
        [new / old if isinstance(old, int) and old else 0.5 for new, old in zip(target, sizes, strict=True)]
        if has_sizes
        else target
    )
    shrinks_to_one = 1 in target if has_sizes else min(factors) < 1
    if (way := sampling(d.attrs, factors, shrinks_to_one)) not in _SAMPLINGS:
        raise FormatError(f"Paddle-Lite has no way to resize that is {', '.join(way)}")
    if not has_sizes and not all(_scales_evenly(*axis) for axis in zip(sizes, target, strict=True)):
        raise FormatError("Paddle-Lite samples differently where a size times its scale is no whole number")
    attrs = {"out_h": target[0], "out_w": target[1]} if has_sizes else {"scale": target}
    method = "nearest" if way[0] == "nearest" else "bilinear"
    d.finish(f"{method}_interp_v2", floats(d), interp_method=method, **attrs, **_SAMPLINGS[way])
