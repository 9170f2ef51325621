"""Rules for ops on pictures, which ONNX has channels-first and TFLite channels-last. A 1-D one gets a height of 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.resizing import REPEATING, sampling
from opscope_engine.formats.tflite.lowering.site import MOVABLE, TO_LAST, Site, int32s, rule
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.ops.tflite.windows import paddings
from opscope_engine.ops.windows import Window, transposed_window, window
from opscope_engine.tensors import Array

_Pads = list[tuple[int, int]]


def _picture(site: Site, ranks: Sequence[int] = (3, 4)) -> str:
    if (rank := site.rank(site.x)) not in ranks:
        raise FormatError(f"TFLite's form of it takes no input of rank {rank}")
    if rank == 4:
        return site.channels_last(site.x)
    return site.add("EXPAND_DIMS", site.permuted(site.x, (0, 2, 1)), int32s(1))


def _restored(site: Site, y: str) -> str:
    if site.rank(site.x) == 4:
        return site.channels_first(y)
    return site.permuted(site.add("SQUEEZE", y, squeeze_dims=[1]), (0, 2, 1))


def _pair(values: Sequence[Any], first: Any = 1) -> list[Any]:
    return [first, *values][-2:]


def _strides(found: Window) -> dict[str, int]:
    return dict(zip(("stride_h", "stride_w"), _pair(found.strides), strict=True))


def _placed(site: Site, kernel: Sequence[int]) -> tuple[Window, _Pads | None]:
    """The windows, and the padding that they reach into. That is `None` if it is TFLite's SAME."""
    attrs, is_fixed = site.attrs, numbers(site.shape(site.x)[2:]) is not None
    steps = attrs.get("strides") or [1] * len(kernel)
    is_upper = attrs["auto_pad"] == "SAME_UPPER"
    if is_fixed or (max(steps) > 1 and (attrs["auto_pad"] == "SAME_LOWER" or attrs.get("ceil_mode"))):
        sizes = site.sizes(site.x, 2)
    else:
        # The padding is then the same for all sizes, so any that is large enough tells it.
        sizes = (2**31,) * len(kernel)
    found = window(attrs, sizes, kernel)
    pads, is_same = [], is_fixed or is_upper or max(steps) == 1
    for axis, size in enumerate(sizes):
        stride, dilation, before = found.strides[axis], found.dilations[axis], found.begin[axis]
        reach = (found.output[axis] - 1) * stride + (kernel[axis] - 1) * dilation + 1 - before - size
        pads.append((before, max(reach, 0 if is_fixed else found.end[axis])))
        is_same &= pads[-1] == paddings(True, size, kernel[axis], stride, dilation)
        is_same &= found.output[axis] == -(-size // stride)
    return found, None if is_same else pads


def _padded(site: Site, x: str, pads: _Pads | None, value: float = 0) -> str:
    if pads is None or not np.any(pads):
        return x
    amounts = int32s([(0, 0), *_pair(pads, (0, 0)), (0, 0)])
    return site.add("PADV2", x, amounts, site.scalar(value)) if value else site.add("PAD", x, amounts)


def _filter(site: Site, order: Sequence[int]) -> str:
    if site.rank(site.input(1)) == 4:
        return site.permuted(site.input(1), order)
    return site.constant(site.fixed(1)[:, :, None].transpose(order))


@rule("Conv")
def _conv(site: Site) -> str:
    x = _picture(site)
    outputs, depth, *kernel = site.sizes(site.input(1))
    found, pads = _placed(site, kernel)
    attrs: dict[str, Any] = {"padding": "SAME" if pads is None else "VALID", **_strides(found)}
    attrs["dilation_h_factor"], attrs["dilation_w_factor"] = _pair(found.dilations)
    x, bias = _padded(site, x, pads), site.input(2) or np.zeros(outputs, np.float32)
    if depth == 1 and (groups := site.attrs["group"]) > 1:
        y = site.add(
            "DEPTHWISE_CONV_2D", x, _filter(site, (1, 2, 3, 0)), bias, depth_multiplier=outputs // groups, **attrs
        )
    else:
        y = site.add("CONV_2D", x, _filter(site, TO_LAST), bias, **attrs)
    return _restored(site, y)


@rule("ConvTranspose")
def _conv_transpose(site: Site) -> str:
    """It is computed whole, and then cropped."""
    site.expect(group=1)
    x, sizes = _picture(site), site.sizes(site.x, 2)
    _, outputs, *kernel = site.sizes(site.input(1))
    found = transposed_window(site.attrs, sizes, kernel)
    if max(found.dilations) > 1 or min(found.begin) < 0:
        raise FormatError("TFLite has no transposed convolution with dilations, or with a negative padding")
    ends = np.add(found.begin, found.output)
    whole = np.maximum(np.subtract(sizes, 1) * found.strides + kernel, ends)
    batch, rest = site.shape(site.x)[0], [*_pair(whole.tolist()), outputs]
    if isinstance(batch, int):
        shape = site.constant(int32s([batch, *rest]))
    else:
        shape = site.add(
            "CONCATENATION", site.add("SLICE", site.add("SHAPE", x), int32s([0]), int32s([1])), int32s(rest)
        )
    bias = filter(None, [site.input(2)])
    y = site.add("TRANSPOSE_CONV", shape, _filter(site, (1, 2, 3, 0)), x, *bias, padding="VALID", **_strides(found))
    if tuple(whole) != found.output:
        y = site.add("SLICE", y, int32s([0, *_pair(found.begin, 0), 0]), int32s([-1, *_pair(found.output), -1]))
    return _restored(site, y)


@rule("MaxPool", "AveragePool")
def _pool(site: Site) -> str:
    x, kernel = _picture(site), site.attrs["kernel_shape"]
    found, pads = _placed(site, kernel)
    if max(found.dilations) > 1:
        raise FormatError("TFLite has no pool with dilations")
    attrs: dict[str, Any] = {"padding": "SAME" if pads is None else "VALID", **_strides(found)}
    attrs["filter_height"], attrs["filter_width"] = _pair(kernel)
    if site.op == "MaxPool":
        return _restored(site, site.add("MAX_POOL_2D", _padded(site, x, pads, -np.inf), **attrs))
    y = site.add("AVERAGE_POOL_2D", _padded(site, x, pads), **attrs)
    # SAME leaves all padding out of the count, and zeros that were added are all in it.
    counts_padding = site.attrs.get("count_include_pad", 0)
    has_padding = np.any(pads) if pads else max(kernel) > 1
    if has_padding and (counts_padding if pads is None else not counts_padding or site.attrs.get("ceil_mode")):
        inside, with_padding = (_counts(site, found, padded) for padded in (False, True))
        factors = (inside if pads is None else np.prod(kernel)) / (with_padding if counts_padding else inside)
        y = site.add("MUL", y, site.scalar(factors[..., None]))
    return _restored(site, y)


def _counts(site: Site, found: Window, with_padding: bool) -> Array:
    """How many places each window covers, as `[rows, columns]`."""
    counts = []
    for axis, size in enumerate(site.sizes(site.x, 2)):
        starts = np.arange(found.output[axis]) * found.strides[axis] - found.begin[axis]
        low, high = (-found.begin[axis], size + found.end[axis]) if with_padding else (0, size)
        counts.append(np.minimum(starts + found.kernel[axis], high) - np.maximum(starts, low))
    return np.outer(*_pair(counts))


_RESIZES: dict[tuple[str, ...], dict[str, int]] = {
    ("linear", "asymmetric"): {},
    ("linear", "align_corners"): {"align_corners": 1},
    ("linear", "half_pixel"): {"half_pixel_centers": 1},
    ("nearest", "asymmetric", "floor"): {},
    ("nearest", "align_corners", "round_prefer_ceil"): {"align_corners": 1},
    ("nearest", "half_pixel", "round_prefer_ceil"): {"half_pixel_centers": 1},
}


@rule("Resize", "Upsample")
def _resize(site: Site) -> str:
    site.expect(antialias=0, keep_aspect_ratio_policy="stretch")
    before, after = site.shape(site.x), site.shape(site.y)
    is_last = len(before) == 4 and before[1] != after[1]
    kept, resized = ((0, 3), slice(1, 3)) if is_last else ((0, 1), slice(2, 4))
    old, new = numbers(before[resized]), numbers(after[resized])
    if len(before) != 4 or old is None or new is None or any(before[axis] != after[axis] for axis in kept):
        raise FormatError("TFLite resizes only the height and width of a picture, and they must be fixed")
    factors = np.divide(new, old)
    is_old_form = site.op == "Upsample" or site.call.opset < 11
    scales = site.attrs.get("scales") or (site.fixed(at) if site.input(at := 1 if is_old_form else 2) else ())
    if not all(np.isclose(scale, [1, *factors], rtol=1e-6).any() for scale in scales):
        raise FormatError("TFLite resizes to whole sizes, and its scales do not give those exactly")
    if (way := sampling(site.attrs, factors.tolist(), shrinks_to_one=1 in new)) not in _RESIZES:
        raise FormatError(f"TFLite has no such resizing: {', '.join(way)}")
    op, attrs = "RESIZE_BILINEAR" if way[0] == "linear" else "RESIZE_NEAREST_NEIGHBOR", _RESIZES[way]
    if way == REPEATING and not np.any(factors % 1):
        # From the centres, float rounding cannot take a pixel over an edge.
        attrs = {"half_pixel_centers": 1}
    if is_last:
        return site.add(op, site.x, int32s(new), **attrs)
    return site.channels_first(site.add(op, site.channels_last(site.x), int32s(new), **attrs))


@rule("SpaceToDepth", "DepthToSpace", dtypes=MOVABLE)
def _trade_with_depth(site: Site) -> str:
    x, block = _picture(site, (4,)), site.attrs["blocksize"]
    if site.attrs.get("mode") == "CRD":
        site.expect(mode="CRD" if site.op == "DepthToSpace" else "DCR")
        if not isinstance(channels := site.shape(site.x)[1], int):
            raise FormatError("TFLite's form of it needs a fixed number of channels")
        x = site.add("GATHER", x, int32s(np.arange(channels).reshape(-1, block * block).T.reshape(-1)), axis=3)
    op = "SPACE_TO_DEPTH" if site.op == "SpaceToDepth" else "DEPTH_TO_SPACE"
    return site.channels_first(site.add(op, x, block_size=block))


@rule("LRN")
def _lrn(site: Site) -> str:
    size, attrs = site.attrs["size"], site.attrs
    if size % 2 == 0:
        raise FormatError(f"TFLite normalises only over an odd number of channels, not {size}")
    settings = {"radius": size // 2, "alpha": attrs["alpha"] / size, "beta": attrs["beta"], "bias": attrs["bias"]}
    return _restored(site, site.add("LOCAL_RESPONSE_NORMALIZATION", _picture(site), **settings))
