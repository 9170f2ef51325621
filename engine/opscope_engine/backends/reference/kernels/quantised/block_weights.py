"""The primitives UnpackBlocks and BlockMatMul."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.tensors import Array


def _fields(packed: Array, bits: int) -> Array:
    fields = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & ((1 << bits) - 1)
    return fields.reshape(len(packed), packed.shape[1] * 8 // bits).astype(np.float32)


@override("UnpackBlocks")
def unpack_blocks(use: Use, codes: Array, scales: Array, zeros: Array | None = None) -> Array:
    steps = _fields(codes, bits := use.attrs["bits"])
    blocks = np.arange(steps.shape[1]) // use.attrs["block"]
    if zeros is None:
        return (steps - 2 ** (bits - 1)) * scales[:, blocks]
    return (steps - (_fields(zeros, bits) if zeros.dtype == np.uint8 else zeros)[:, blocks]) * scales[:, blocks]


@override("BlockMatMul")
def block_matmul(use: Use, a: Array, codes: Array, scales: Array, zeros: Array | None = None) -> Array:
    return wide(a) @ wide(unpack_blocks(use, codes, scales, zeros)[:, : a.shape[1]]).T
