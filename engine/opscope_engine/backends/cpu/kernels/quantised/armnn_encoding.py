"""Arm NN's rounding to a quantised type."""

from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import like, scalar
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.quantised.quantization import round_to_step
from opscope_engine.backends.cpu.operands import dtype_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN

_UNDER_HALF = float(np.nextafter(np.float32(0.5), np.float32(0)))
"""Adding a full half would round the largest float32 under a half up to 1."""


@scalar
def encode_half_away(x: float, scale: float, offset: Any) -> np.int32:
    """`x / scale`, rounded half away from zero, plus the offset, saturated to the offset's type."""
    steps = x / scale
    return round_to_step(np.trunc(steps + np.copysign(like(steps, _UNDER_HALF), steps)), offset)


@kernel("ArmnnEncode", domain=PRIMITIVE_DOMAIN)
def bind_encode(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(outputs[0])
    return lambda x, scale, offset: apply(context, encode_half_away, dtype, x, scale, offset)
