"""RotaryEmbedding."""

import operator

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.elementwise.formulas import scale_shift
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.movement.copying import copy_into
from opscope_engine.backends.cpu.kernels.movement.indices import check_range
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


@numeric("RotaryEmbedding")
def bind_rotary_embedding(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    # [batch, heads, sequence, head size] as given, or [batch, sequence, heads, head size] out of three axes.
    by_head, heads_axis = shape, 1
    if len(shape) == 3:
        by_head, heads_axis = (*shape[:2], call.attrs["num_heads"], shape[2] // call.attrs["num_heads"]), 2
    turned = call.attrs["rotary_embedding_dim"] or by_head[3]
    if call.attrs["interleaved"]:
        real, imaginary = slice(0, turned, 2), slice(1, turned, 2)
    else:
        real, imaginary = slice(0, turned // 2), slice(turned // 2, turned)

    def run(x: Array, cos: Array, sin: Array, positions: Array | None = None) -> Array:
        if positions is not None:
            check_range(positions, 0, len(cos) - 1, "position", f"caches of {len(cos)} rows")
            cos, sin = cos[positions], sin[positions]
        cos, sin = (np.expand_dims(table[..., : turned // 2], heads_axis) for table in (cos, sin))
        x, out = x.reshape(by_head), np.empty(by_head, dtype)
        for own, other, weight in ((real, imaginary, -sin), (imaginary, real, sin)):
            cross = apply(context, operator.mul, dtype, x[..., other], weight)
            copy_into(context, out[..., own], apply(context, scale_shift, dtype, x[..., own], cos, cross))
        copy_into(context, out[..., turned:], x[..., turned:])
        return out.reshape(shape)

    return run
