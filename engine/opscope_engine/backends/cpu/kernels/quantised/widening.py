"""The primitive FixedWiden. It works on weights, once, so NumPy's speed serves."""

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN


@kernel("FixedWiden", domain=PRIMITIVE_DOMAIN)
def bind_widen(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    return lambda x: x.astype(np.int8)
