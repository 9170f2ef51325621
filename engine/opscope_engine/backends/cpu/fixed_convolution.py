"""FixedConv and FixedMatMul, on the kernel of `fixed_product`."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.fixed_product import Layout, loaded, pack_channels, pack_weights, plan_product
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.ops.windows import Window, window
from opscope_engine.tensors import Array


def _bind_product(
    call: Call, y: Value, context: Context, layout: Layout, sizes: tuple[int, ...], placed: Window, own: bool = False
) -> Callable[..., Array]:
    w, bias, how = call.inputs[1], call.input(2), call.attrs["rescale"]
    assert w is not None
    plan = plan_product(layout, sizes, dtype_of(call.inputs[0]), placed, call.attrs["x_zero"], how, own)
    weights = context.prepared(w, pack_weights, call.attrs["w_zero"], layout)

    def kernel_for(w: Array, bias: Array | None) -> Callable[..., Array]:
        return loaded(context, plan, weights(w), pack_channels(bias, how, layout), y)

    if w.data is not None and (bias is None or bias.data is not None):
        return kernel_for(w.data, None if bias is None else bias.data)
    return lambda x, w, bias=None: kernel_for(w, bias)(x, w, bias)


@kernel("FixedConv", domain=PRIMITIVE_DOMAIN)
def bind_conv(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (_, height, width, channels), (filters, *taps, per_group) = shape_of(call.inputs[0]), shape_of(call.inputs[1])
    placed, groups = window(call.attrs["window"], (height, width), taps), channels // per_group
    layout = Layout(filters, tuple(taps), per_group, groups, groups == 1 and placed.dilations[1] == 1)
    return _bind_product(call, outputs[0], context, layout, (height, width), placed)


@kernel("FixedMatMul", domain=PRIMITIVE_DOMAIN)
def bind_matmul(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    x_shape, w_shape, shape = shape_of(call.inputs[0]), shape_of(call.inputs[1]), shape_of(outputs[0])
    if 0 in shape:
        return lambda *inputs: np.empty(shape, dtype_of(outputs[0]))
    batch, own = shape[:-2], math.prod(w_shape[:-2]) > 1
    sizes = (shape[-2] if own else math.prod(shape[:-1]), 1)
    layout = Layout(shape[-1], (1, 1), x_shape[-1], 1, True)
    x_full, w_full = (*batch, *x_shape[-2:]), (*batch, *w_shape[-2:]) if own else w_shape
    w = call.inputs[1]
    if w_full != w_shape and w is not None:
        spread = Value(w_full, w.dtype, None if w.data is None else np.broadcast_to(w.data, w_full))
        call = replace(call, inputs=(call.inputs[0], spread, call.input(2)))
    run = _bind_product(call, outputs[0], context, layout, sizes, window({}, sizes, (1, 1)), own)
    if (x_full, w_full) == (x_shape, w_shape):
        return run
    return lambda x, w, bias=None: run(np.broadcast_to(x, x_full), np.broadcast_to(w, w_full), bias)
