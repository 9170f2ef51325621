"""Counterparts of ONNX's convolutions, pools, products and normalisations."""

from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.operands import all_inputs, are_alike, attribute, axis_of, is_dense, window_of
from opscope_engine.formats.paddle.lowering.builder import PaddleBuilder, rule
from opscope_engine.ops.rules.operands import numbers

rule.direct(
    "BatchNormalization",
    "batch_norm",
    all_inputs,
    expect={"training_mode": 0, "spatial": 1},
    epsilon=attribute("epsilon"),
)


def _window(b: PaddleBuilder, kernel: Any) -> dict[str, Any]:
    b.require_rank(4)
    found = window_of(b, kernel)
    if b.attrs["auto_pad"] == "SAME_UPPER" and b.op != "ConvTranspose" and max(found.dilations) == 1:
        return {"strides": found.strides, "padding_algorithm": "SAME"}
    if "SAME" in b.attrs["auto_pad"] or "output_shape" in b.attrs:
        b.require(numbers(b.shape()[2:]), "such automatic padding on sizes that are not fixed")
    (top, left), (bottom, right) = found.begin, found.end
    paddings = found.begin if found.begin == found.end else (top, bottom, left, right)
    return {"strides": found.strides, "paddings": paddings}


@rule("Conv", "ConvTranspose")
def convolution(b: PaddleBuilder) -> str:
    filters, depth, *kernel = b.shape(b.inputs[1])
    attrs = {**_window(b, kernel), "dilations": b.attrs.get("dilations", (1, 1)), "groups": b.attrs["group"]}
    if b.op == "Conv":
        return b.add("depthwise_conv2d" if depth == 1 < attrs["groups"] == filters else "conv2d", *b.inputs, **attrs)
    return b.add("conv2d_transpose", *b.inputs, output_padding=b.attrs.get("output_padding"), **attrs)


@rule("MaxPool", "AveragePool")
def pool(b: PaddleBuilder) -> str:
    attrs = _window(b, b.attrs["kernel_shape"])
    b.expect(dilations=(1, 1))
    x, found = b.x, window_of(b, b.attrs["kernel_shape"])
    if b.attrs.get("count_include_pad"):
        is_known = "SAME" not in b.attrs["auto_pad"] or max(found.strides) == 1 or numbers(b.shape()[2:])
        b.require(is_known, "counting of automatic padding on sizes that are not fixed")
        # Paddle-Lite miscounts uneven padding.
        if found.begin != found.end:
            x = b.add("pad2d", x, paddings=np.transpose([found.begin, found.end]).ravel(), mode="constant")
            attrs = {"strides": found.strides}
    return b.add(
        "pool2d",
        x,
        pooling_type="max" if b.op == "MaxPool" else "avg",
        ksize=b.attrs["kernel_shape"],
        ceil_mode=b.attrs.get("ceil_mode", 0),
        exclusive=not b.attrs.get("count_include_pad"),
        **attrs,
    )


@rule("GlobalMaxPool", "GlobalAveragePool")
def global_pool(b: PaddleBuilder) -> str:
    if b.rank() != 4:
        return b.decomposed(decompositions.global_pool)
    return b.add("pool2d", b.x, pooling_type="max" if b.op == "GlobalMaxPool" else "avg", global_pooling=True)


@rule("MatMul")
def matmul(b: PaddleBuilder) -> str:
    operands, batches = list(b.inputs), [b.shape(name)[:-2] for name in b.inputs]
    if all(batches) and not are_alike(*batches):
        # Paddle-Lite does not broadcast batch axes, so each input is added to zeros that have the other's.
        for at, other in enumerate(reversed(b.inputs)):
            axes = [b.rank(other) - 2, b.rank(other) - 1]
            corner = b.add("slice", other, axes=axes, starts=[0, 0], ends=[1, 1], infer_flags=[1, 1])
            operands[at] = b.add("elementwise_add", operands[at], b.add("fill_zeros_like", corner))
    return b.add_shaped("matmul_v2", *operands)


@rule("Gemm")
def gemm(b: PaddleBuilder) -> str:
    attrs, weights = b.attrs, b.known(1)
    if is_dense(b) and not attrs["transA"] and weights is not None and (not b.input(2) or b.known(2) is not None):
        return b.add("fc", b.x, weights.T if attrs["transB"] else b.inputs[1], *b.inputs[2:])
    if b.input(2) or attrs["alpha"] != 1:
        return b.decomposed(decompositions.gemm)
    return b.add("matmul", *b.inputs[:2], transpose_X=attrs["transA"], transpose_Y=attrs["transB"])


@rule("InstanceNormalization")
def instance_norm(b: PaddleBuilder) -> str:
    b.require_rank(4)
    return b.add("instance_norm", b.x, *b.inputs[1:], epsilon=b.attrs["epsilon"])


@rule("LayerNormalization")
def layer_norm(b: PaddleBuilder) -> str:
    axis = axis_of(b)
    sizes = b.sizes(b.x, axis)
    scale = b.fixed(1)
    bias = b.fixed(2) if b.input(2) else np.zeros(1, np.float32)
    if max(scale.ndim, bias.ndim) > len(sizes):
        raise FormatError("Paddle-Lite takes a scale and a bias only for the axes that it normalises")
    vectors = [
        b.inputs[position]
        if b.input(position) and (array.shape, len(sizes)) == (sizes, 1)
        else np.broadcast_to(array, sizes).ravel()
        for position, array in ((1, scale), (2, bias))
    ]
    return b.add("layer_norm", b.x, *vectors, begin_norm_axis=axis, epsilon=b.attrs["epsilon"])
