"""Convolutions. Weights are `[out, in / group, kernelY, kernelX]`; a deconvolution's have `in` first."""

from typing import Any

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import known_integers
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import chosen, shape_of
from opscope_engine.ops.rules.operands import differ
from opscope_engine.ops.windows import extent, same_padding, transposed_pads
from opscope_engine.tensors import shape_text

_PAD_MODES = {"CAFFE": "NOTSET", "VALID": "VALID", "SAME": "SAME_UPPER"}


def pair(g: Expansion, stem: str) -> tuple[int, int]:
    """Height first."""
    return g.attrs[f"{stem}Y"], g.attrs[f"{stem}X"]


def stated_pads(g: Expansion) -> tuple[int, ...]:
    """Top, left, bottom, right. `pads` overrides `padX` and `padY`."""
    pads = g.attrs.get("pads") or pair(g, "pad") * 2
    if len(pads) != 4:
        raise InvalidError(f"pads must be top, left, bottom and right, not {pads}")
    return pads


def convolved(g: Expansion, op: str, x: Term, w: Term, third: Any) -> Term:
    """The core convolution `op`, with the node's window."""
    channels, filters = shape_of(x, 4)[1], shape_of(w, 4)[0]
    _check_stated_sizes(g, w, filters)
    group = g.attrs["group"]
    if "Depthwise" in g.op:
        group = channels if isinstance(channels, int) else filters
        if differ(channels, filters):
            # MNN would read channels that the input lacks. Its converter makes such ops of int8 TFLite models.
            raise ShapeError(f"weight {w.name!r} has {filters} filters, but needs one for each of {channels} channels")
    mode = chosen(g, "padMode", _PAD_MODES)
    padding: dict[str, Any] = {"pads": stated_pads(g)} if mode == "NOTSET" else {"auto_pad": mode}
    x = _centred(g, x, w) if mode == "SAME_UPPER" else x
    return g.add(op, x, w, third, strides=pair(g, "stride"), dilations=pair(g, "dilate"), group=group, **padding)


def _centred(g: Expansion, x: Term, w: Term) -> Term:
    """Where strides leave pixels over, MNN's SAME padding is negative: it skips half of them at the start."""
    starts = []
    along = zip(shape_of(x)[2:], shape_of(w)[2:], pair(g, "stride"), pair(g, "dilate"), strict=True)
    for size, kernel, stride, dilation in along:
        if not isinstance(size, int) or not isinstance(kernel, int) or stride < 1:
            return x
        starts.append(max(-same_padding(size, kernel, stride, dilation), 0) // 2)
    return g.add("Slice", x, starts, list(shape_of(x)[2:]), [2, 3]) if any(starts) else x


def _check_stated_sizes(g: Expansion, w: Term, filters: Any) -> None:
    """An `outputCount` of 0 leaves the sizes to the weight."""
    stated, found = (g.attrs["outputCount"], *pair(g, "kernel")), (filters, *shape_of(w)[2:])
    if stated[0] and any(isinstance(size, int) and size != want for size, want in zip(found, stated, strict=True)):
        raise ShapeError(
            f"outputCount, kernelY and kernelX are {list(stated)}, which weight {w.name!r} {shape_text(w.shape)} "
            "does not fit"
        )


def _activated(g: Expansion, y: Term) -> Term:
    if g.attrs["relu6"]:
        return g.add("Clip", y, 0.0, 6.0)
    return g.add("Relu", y) if g.attrs["relu"] else y


@mnn_op(
    "Convolution",
    "ConvolutionDepthwise",
    family="Convolution",
    inputs="input weight bias?",
    tables="Convolution2D",
    image=True,
    windowed=True,
    int8=True,
)
def convolution(g: Expansion, x: Term, w: Term, bias: Term | None) -> Term:
    """A 2-D convolution, and then a ReLU if `relu` or `relu6` is set."""
    return _activated(g, convolved(g, "Conv", x, w, bias))


@mnn_op(
    "Deconvolution",
    "DeconvolutionDepthwise",
    family="Convolution",
    inputs="input weight bias? outputShape?",
    tables="Convolution2D",
    reads="outputShape",
    image=True,
    windowed=True,
)
def deconvolution(g: Expansion, x: Term, w: Term, bias: Term | None, output_shape: Term | None) -> Term:
    """A transposed 2-D convolution. With `hasOutputShape`, the last input gives the result's size as NHWC."""
    batch, _, *sizes = shape_of(x, 4)
    rows, per_group, *kernel = shape_of(w, 4)
    group = rows if "Depthwise" in g.op else g.attrs["group"]
    filters = group * per_group if isinstance(group, int) and isinstance(per_group, int) else None
    _check_stated_sizes(g, w, filters)
    if (output_shape is not None) != bool(g.attrs["hasOutputShape"]):
        raise InvalidError("hasOutputShape must be set exactly when the input outputShape is given")
    asked = known_integers(output_shape) if output_shape else []
    if asked is None or not all(isinstance(size, int) for size in (*sizes, *kernel)):
        return Term((batch, filters, None, None), x.dtype)
    if asked and len(asked) != 4:
        raise ShapeError(f"outputShape must have 4 sizes, not {asked}")
    trims = [_trims(g, axis, sizes[axis], kernel[axis], asked[1 + axis] if asked else 0) for axis in (0, 1)]
    before, after = zip(*trims, strict=True)
    if min(before) < 0:
        raise UnsupportedError("its output would begin before the first place that the kernel reaches")
    window = {"strides": pair(g, "stride"), "dilations": pair(g, "dilate"), **transposed_pads(before, after)}
    return _activated(g, g.add("ConvTranspose", x, w, bias, group=group, **window))


def _trims(g: Expansion, axis: int, size: Any, kernel: Any, asked: int) -> tuple[int, int]:
    """How much of the full result is cut off at each end of an axis."""
    stride, pads = pair(g, "stride")[axis], stated_pads(g)
    full = extent(size, kernel, stride, pair(g, "dilate")[axis])
    if chosen(g, "padMode", _PAD_MODES) == "SAME_UPPER":
        length = asked if asked > 0 else size * stride
        before = int((extent(size, kernel, stride) - length) / 2)
    else:
        extra = g.attrs.get("outPads") or (0, 0)
        length, before = asked if asked > 0 else full - pads[axis] - pads[axis + 2] + extra[axis], pads[axis]
    return before, full - before - length
