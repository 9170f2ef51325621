"""FixedConv and FixedMatMul, on the kernel of `fixed_product`.

ONNX's integer products are bound here too. For those, `rescale` may be a `Scaling`, and a fed `x_zero` is `None`.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opscope_engine.backends.cpu.channels_last import aligned_empty
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.kernels.quantised.fixed_packing import (
    Layout,
    pack_channels,
    pack_weights,
    share_repeated,
    signed_zeros,
)
from opscope_engine.backends.cpu.kernels.quantised.fixed_product import STAGING_BYTES, plan_product
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.cpu.simd.fixed_vectors import HAS_VNNI, LARGEST_PAIR
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.fixed.rescale import Rescale
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.ops.windows import Window, window
from opscope_engine.tensors import Array

_FEW_ROWS = 4
"""So few wait for their weights, which as quads are half as large."""

_QUADS_PACE = 1.2
"""Without VNNI, one term of quads is this much quicker than two of pairs."""

_BYTE = np.dtype(np.uint8)


def _takes_quads(layout: Layout, w: Value, rows: int, has_zeros: bool) -> bool:
    """Whether that is quicker than pairs."""
    if layout.depthwise:
        return False
    # For weights with a zero point the windows are summed too, which takes half as long as a block.
    work = 1 + has_zeros / (2 * -(-layout.filters // (layout.sections * layout.width)))
    if HAS_VNNI or rows <= _FEW_ROWS:
        return work < 1.5
    if not LARGEST_PAIR or w.data is None or w.data.size != len(w.data) * layout.depth:
        return False
    work *= (1 + share_repeated(w.data, layout)) * 2 * -(-layout.run // 4) / -(-layout.run // 2)
    return work < _QUADS_PACE


def _bind_product(
    call: Call, y: Value, context: Context, layout: Layout, pictures: Ints, placed: Window, own: bool = False
) -> Callable[..., Array]:
    """`pictures` is the shape that the input is seen in. After the bias come the last arrays of the launch."""
    w, bias, how, x_zero = call.inputs[1], call.input(2), call.attrs["rescale"], call.attrs["x_zero"]
    assert w is not None
    x = Value(pictures, dtype_of(call.inputs[0]))
    has_zeros = bool(signed_zeros(call.attrs["w_zero"], dtype_of(w)).any())
    rows = math.prod(placed.output) * (1 if own else pictures[0])
    layout = replace(layout, quads=dtype_of(x).itemsize == 1 and _takes_quads(layout, w, rows, has_zeros))
    launch, staging = plan_product(context, layout, x, placed, x_zero, how, own, layout.quads and has_zeros)
    allocate, scratch = context.allocator(shape_of(y), dtype_of(y)), context.allocator(staging, _BYTE)
    shared = context.planned(_staging) if staging[1] == STAGING_BYTES else None
    weights = context.prepared(w, pack_weights, call.attrs["w_zero"], layout)
    is_fed, fixed = bias is not None and bias.data is None, how if isinstance(how, Rescale) else None
    channels = pack_channels(None if bias is None else bias.data, fixed, layout)

    def run(x: Array, w: Array, bias: Array | None = None, *others: Array) -> Array:
        y, table = allocate(), pack_channels(bias, fixed, layout) if is_fed else channels
        launch(contiguous(context, x), *weights(w), table, y, scratch() if shared is None else shared, *others)
        return y

    return traceable(run)


def _staging(context: Context) -> Array:
    """A session runs one kernel at a time, so its layers can share this, and find it in the cache."""
    return aligned_empty((context.threads, STAGING_BYTES), _BYTE)


@kernel("FixedConv", domain=PRIMITIVE_DOMAIN)
def bind_conv(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (_, height, width, channels), (filters, *taps, per_group) = shape_of(call.inputs[0]), shape_of(call.inputs[1])
    placed, groups = window(call.attrs["window"], (height, width), taps), channels // per_group
    layout = Layout(filters, tuple(taps), per_group, groups, groups == 1 and placed.dilations[1] == 1)
    return _bind_product(call, outputs[0], context, layout, shape_of(call.inputs[0]), placed)


@kernel("FixedMatMul", domain=PRIMITIVE_DOMAIN)
def bind_matmul(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    x_shape, w_shape, shape = shape_of(call.inputs[0]), shape_of(call.inputs[1]), shape_of(outputs[0])
    if 0 in shape:
        return lambda *inputs: np.empty(shape, dtype_of(outputs[0]))
    batch, own = shape[:-2], math.prod(w_shape[:-2]) > 1
    sizes = (shape[-2] if own else math.prod(shape[:-1]), 1)
    pictures = (math.prod(batch) if own else 1, *sizes, x_shape[-1])
    layout = Layout(shape[-1], (1, 1), x_shape[-1], 1, True)
    x_full, w_full = (*batch, *x_shape[-2:]), (*batch, *w_shape[-2:]) if own else w_shape
    w = call.inputs[1]
    if w_full != w_shape and w is not None:
        spread = Value(w_full, w.dtype, None if w.data is None else np.broadcast_to(w.data, w_full))
        call = replace(call, inputs=(call.inputs[0], spread, call.input(2)))
    run = _bind_product(call, outputs[0], context, layout, pictures, window({}, sizes, (1, 1)), own)
    if (x_full, w_full) == (x_shape, w_shape):
        return run
    return traceable(lambda x, w, *others: run(np.broadcast_to(x, x_full), np.broadcast_to(w, w_full), *others))
