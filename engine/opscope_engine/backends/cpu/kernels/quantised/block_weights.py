"""The primitive UnpackBlocks, which reads weights of a few bits where they lie."""

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.operands import FLOAT32
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array


@jit
def _unpack(
    start: int,
    stop: int,
    codes: Array,
    scales: Array,
    packed_zeros: Array,
    zeros: Array,
    bits: int,
    size: int,
    y: Array,
) -> None:
    """`y = (code − zero) × scale`, in blocks of `size` bytes. Zero points that are not given have no rows."""
    each, mask = 8 // bits, (1 << bits) - 1
    for row in range(start, stop):
        for block in range(scales.shape[1]):
            scale, zero = scales[row, block], np.float32(1 << (bits - 1))
            if len(zeros):
                zero = zeros[row, block]
            elif len(packed_zeros):
                zero = np.float32((packed_zeros[row, block // each] >> (block % each * bits)) & mask)
            source, target = codes[row, block * size : (block + 1) * size], y[row, block * size * each :]
            # The usual width has a loop of its own, which LLVM can vectorise.
            if bits == 4:
                for at in range(len(source)):
                    target[2 * at] = (np.float32(np.int32(source[at] & 15)) - zero) * scale
                    target[2 * at + 1] = (np.float32(np.int32(source[at] >> 4)) - zero) * scale
            else:
                for at in range(len(source)):
                    for place in range(each):
                        target[each * at + place] = (np.float32((source[at] >> (place * bits)) & mask) - zero) * scale


def _dense(array: Array | None, dtype: type) -> Array:
    """Read-only and in C order, so that one compiled form serves."""
    view = (np.empty((0, 0), dtype) if array is None else np.require(array, dtype, ["C", "A"])).view()
    view.flags.writeable = False
    return view


def _unpacked(context: Context, call: Call, codes: Array, scales: Array, zeros: Array | None) -> Array:
    bits = call.attrs["bits"]
    y = context.empty((len(codes), codes.shape[1] * 8 // bits), FLOAT32)
    packed, floats = (zeros, None) if zeros is not None and zeros.dtype == np.uint8 else (None, zeros)
    weights = _dense(codes, np.uint8), _dense(scales, np.float32), _dense(packed, np.uint8), _dense(floats, np.float32)
    context.parallel(_unpack, len(y), 2 * y.size, *weights, bits, call.attrs["block"] * bits // 8, y)
    return y


@kernel("UnpackBlocks", domain=PRIMITIVE_DOMAIN)
def bind_unpack(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    return lambda codes, scales, zeros=None: _unpacked(context, call, codes, scales, zeros)
