"""Rules for matrix products, reductions and normalisations."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.formats.tflite.lowering.site import NUMBERS, TO_FIRST, Site, int32s, rule
from opscope_engine.ops import dims
from opscope_engine.ops.tflite.reduction import REDUCTIONS

_COUNTERPARTS = {theirs: ours for ours, theirs in REDUCTIONS.items()}
_COUNTERPARTS |= {"GlobalAveragePool": "MEAN", "GlobalMaxPool": "REDUCE_MAX"}


@rule("Gemm")
def _gemm(site: Site) -> str:
    attrs, addend = site.attrs, site.input(2)
    a = site.permuted(site.x, (1, 0)) if attrs["transA"] else site.x
    b = site.input(1) if attrs["transB"] else site.permuted(site.input(1), (1, 0))
    if attrs["alpha"] == attrs["beta"] == 1 and (not addend or site.shape(addend) == site.shape(site.y)[1:]):
        return site.add("FULLY_CONNECTED", a, b, addend)
    y = _scaled(site, site.add("FULLY_CONNECTED", a, b, ""), attrs["alpha"])
    return site.add("ADD", y, _scaled(site, addend, attrs["beta"])) if addend else y


def _scaled(site: Site, x: str, factor: float) -> str:
    return x if factor == 1 else site.add("MUL", x, site.scalar(factor))


@rule("MatMul")
def _matmul(site: Site) -> str:
    a, b = site.node.inputs
    if site.rank(b) == 2 and site.contents(b) is not None:
        return site.add("FULLY_CONNECTED", a, site.permuted(b, (1, 0)), "", keep_num_dims=1)
    if min(site.rank(a), site.rank(b)) > 1:
        return site.add("BATCH_MATMUL", a, b)
    rows = a if site.rank(a) > 1 else site.add("EXPAND_DIMS", a, int32s(0))
    columns = b if site.rank(b) > 1 else site.add("EXPAND_DIMS", b, int32s(1))
    return site.reshaped(site.add("BATCH_MATMUL", rows, columns), site.shape(site.y))


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(site: Site) -> str:
    return _reduced(site, range(2, site.rank(site.x)), keep=1)


@rule(*REDUCTIONS.values(), dtypes=NUMBERS)
def _reduce(site: Site) -> str:
    every = () if site.attrs.get("noop_with_empty_axes") else range(site.rank(site.x))
    return _reduced(site, site.numbers("axes", 1) or every, site.attrs["keepdims"])


def _reduced(site: Site, axes: Sequence[int], keep: int) -> str:
    op = _COUNTERPARTS[site.op]
    if site.prefers_channels_last(site.x):
        moved = int32s([TO_FIRST[axis] for axis in axes])
        return site.channels_first(site.add(op, site.channels_last(site.x), moved, keep_dims=keep))
    return site.add(op, site.x, int32s(axes), keep_dims=keep)


@rule("ArgMax", "ArgMin", dtypes=("float32", "int32", "int8", "uint8"))
def _arg_extreme(site: Site) -> str:
    site.expect(select_last_index=0)
    axis = int32s(site.attrs["axis"] % site.rank(site.x))
    indices = site.add("ARG_MAX" if site.op == "ArgMax" else "ARG_MIN", site.x, axis)
    return site.add("EXPAND_DIMS", indices, axis) if site.attrs["keepdims"] else indices


@rule("Softmax", "LogSoftmax")
def _softmax(site: Site) -> str:
    op, shape = "SOFTMAX" if site.op == "Softmax" else "LOG_SOFTMAX", site.shape(site.x)
    axis = site.attrs["axis"] % len(shape)
    if site.call.opset >= 13 or all(size == 1 for size in shape[axis + 1 :]):
        return site.along_last_axis(axis, lambda x: site.add(op, x))
    # The old form works on all the axes from `axis` on.
    rows = site.reshaped(site.x, (dims.product(shape[:axis]), dims.product(shape[axis:])))
    return site.reshaped(site.add(op, rows), shape)


def _standardised(site: Site, first_axis: int) -> str:
    axes = int32s(range(first_axis, site.rank(site.x)))
    centred = site.add("SUB", site.x, site.add("MEAN", site.x, axes, keep_dims=1))
    variance = site.add("MEAN", site.add("SQUARE", centred), axes, keep_dims=1)
    return site.add("MUL", centred, site.add("RSQRT", site.add("ADD", variance, site.scalar(site.attrs["epsilon"]))))


@rule("LayerNormalization")
def _layer_normalization(site: Site) -> str:
    y = site.add("MUL", _standardised(site, site.attrs["axis"] % site.rank(site.x)), site.input(1))
    return site.add("ADD", y, site.input(2)) if site.input(2) else y


@rule("InstanceNormalization")
def _instance_normalization(site: Site) -> str:
    scale, bias = (np.expand_dims(site.fixed(at), tuple(range(1, site.rank(site.x) - 1))) for at in (1, 2))
    return site.add("ADD", site.add("MUL", _standardised(site, 2), scale), bias)
