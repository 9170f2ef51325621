"""Counterparts of ONNX's convolutions, pools, products and normalisations."""

from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.paddle.lowering.draft import Draft, rule
from opscope_engine.formats.paddle.lowering.elementwise import floats
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.ops.windows import transposed_window, window


def _window(d: Draft, kernel: Any) -> dict[str, Any]:
    sizes, attrs = d.shape(0, rank=4)[2:], d.attrs
    strides, pads = attrs.get("strides", (1, 1)), attrs.get("pads", (0,) * 4)
    is_transposed = d.op == "ConvTranspose"
    if attrs["auto_pad"].startswith("SAME") or "output_shape" in attrs:
        if attrs["auto_pad"] == "SAME_UPPER" and not is_transposed and set(attrs.get("dilations", ())) <= {1}:
            return {"strides": strides, "padding_algorithm": "SAME"}
        if numbers(sizes) is None:
            raise FormatError(f"Paddle-Lite has no such automatic padding, so {d.inputs[0]!r} must have fixed sizes")
        placed = (transposed_window if is_transposed else window)(attrs, sizes, kernel)
        pads = (*placed.begin, *placed.end)
    top, left, bottom, right = pads
    return {
        "strides": strides,
        "paddings": (top, left) if (top, left) == (bottom, right) else (top, bottom, left, right),
    }


@rule("Conv", "ConvTranspose")
def convolution(d: Draft) -> None:
    attrs = {**_window(d, d.shape(1)[2:]), "dilations": d.attrs.get("dilations", (1, 1)), "groups": d.attrs["group"]}
    inputs = [floats(d), *d.inputs[1:]]
    if d.op == "Conv":
        is_depthwise = 1 < attrs["groups"] == d.shape(1)[0] and d.shape(1)[1] == 1
        d.finish("depthwise_conv2d" if is_depthwise else "conv2d", *inputs, **attrs)
    else:
        d.finish("conv2d_transpose", *inputs, output_padding=d.attrs.get("output_padding"), **attrs)


@rule("MaxPool", "AveragePool")
def pool(d: Draft) -> None:
    attrs = _window(d, d.attrs["kernel_shape"])
    d.expect(dilations=(1, 1))
    d.finish(
        "pool2d",
        floats(d),
        pooling_type="max" if d.op == "MaxPool" else "avg",
        ksize=d.attrs["kernel_shape"],
        ceil_mode=d.attrs.get("ceil_mode", 0),
        exclusive=not d.attrs.get("count_include_pad"),
        **attrs,
    )


@rule("GlobalMaxPool", "GlobalAveragePool")
def global_pool(d: Draft) -> None:
    is_max, rank = d.op == "GlobalMaxPool", len(d.shape())
    if rank == 4:
        d.finish("pool2d", floats(d), pooling_type="max" if is_max else "avg", global_pooling=True)
    else:
        d.finish("reduce_max" if is_max else "reduce_mean", floats(d), dim=range(2, rank), keep_dim=True)


@rule("MatMul")
def matmul(d: Draft) -> None:
    d.finish_shaped("matmul_v2", floats(d), d.inputs[1])


@rule("Gemm")
def gemm(d: Draft) -> None:
    attrs, weights, bias = d.attrs, d.known(1), d.known(2)
    is_plain = not attrs["transA"] and attrs["alpha"] == attrs["beta"] == 1
    if is_plain and weights is not None:
        columns = weights.shape[1 - attrs["transB"]]
        if not d.has(2) or (bias is not None and bias.shape == (columns,)):
            d.finish("fc", floats(d), weights.T if attrs["transB"] else d.inputs[1], *d.inputs[2:])
            return
    options = {"transpose_X": attrs["transA"], "transpose_Y": attrs["transB"], "alpha": attrs["alpha"]}
    if not d.has(2):
        d.finish("matmul", floats(d), d.inputs[1], **options)
        return
    product = d.step("matmul", floats(d), d.inputs[1], **options)
    addend = d.inputs[2] if attrs["beta"] == 1 else d.step("scale", d.inputs[2], scale=attrs["beta"])
    d.finish("elementwise_add", product, addend)


@rule("BatchNormalization")
def batch_norm(d: Draft) -> None:
    d.expect(training_mode=0, spatial=1)
    d.finish("batch_norm", floats(d), *d.inputs[1:], epsilon=d.attrs["epsilon"])


@rule("InstanceNormalization")
def instance_norm(d: Draft) -> None:
    d.shape(0, rank=4)
    d.finish("instance_norm", floats(d), *d.inputs[1:], epsilon=d.attrs["epsilon"])


@rule("LayerNormalization")
def layer_norm(d: Draft) -> None:
    axis = d.attrs["axis"] % len(d.shape())
    if (sizes := numbers(d.shape()[axis:])) is None:
        raise FormatError("Paddle-Lite needs fixed sizes for the axes that it normalises")
    scale = d.fixed(1)
    bias = d.fixed(2) if d.has(2) else np.zeros(1, np.float32)
    if max(scale.ndim, bias.ndim) > len(sizes):
        raise FormatError("Paddle-Lite takes a scale and a bias only for the axes that it normalises")
    vectors = [
        d.inputs[position]
        if d.has(position) and (array.shape, len(sizes)) == (sizes, 1)
        else np.broadcast_to(array, sizes).ravel()
        for position, array in ((1, scale), (2, bias))
    ]
    d.finish("layer_norm", floats(d), *vectors, begin_norm_axis=axis, epsilon=d.attrs["epsilon"])
