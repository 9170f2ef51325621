"""Conversions between dtypes."""

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.halves import HALVES, narrow, round_to, widen
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, is_plain
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

# ONNX's numbers for the plain types: float32 to int64, bool to uint64, and bfloat16.
_PLAIN_TARGETS = {*range(1, 8), *range(9, 14), 16}


def convert(context: Context, x: Array, dtype: DType) -> Array:
    """Floats are truncated to integers, and narrow integers take the low bits."""
    if x.dtype == dtype:
        return x
    if x.dtype.name in HALVES and (dtype == FLOAT32 or dtype.name in HALVES):
        return convert(context, widen(context, x), dtype)
    if x.dtype == FLOAT32 and dtype.name in HALVES:
        return narrow(context, round_to(context, x, dtype), dtype)
    if x.dtype.kind in "biu" and dtype.kind in "biu":
        return x.astype(dtype)
    if dtype.kind not in "iu":
        return x.astype(dtype)
    # NumPy's result for a float that is out of range depends on which of its loops meets it.
    wide = x if x.itemsize >= 4 else x.astype(FLOAT32)
    if np.can_cast(dtype, np.int32):
        return apply(context, formulas.truncate_to_int32, dtype, wide)
    return apply(
        context, formulas.truncate_to_uint64 if dtype == np.uint64 else formulas.truncate_to_int64, dtype, wide
    )


def _is_between_plain_types(call: Call) -> bool:
    return is_plain(call) and (call.op == "CastLike" or call.attrs["to"] in _PLAIN_TARGETS)


@kernel("Cast", "CastLike", when=_is_between_plain_types)
def bind_cast(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(outputs[0])
    return traceable(lambda x, model=None: convert(context, x, dtype))


@kernel("BitCast", when=_is_between_plain_types)
def bind_bit_cast(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(outputs[0])
    # Compiled code counts on a bool being 0 or 1.
    return (lambda x: np.asarray(x != 0)) if dtype.kind == "b" else (lambda x: x.view(dtype))
