"""The primitives UnpackBlocks and BlockMatMul."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.ops.fixed.block_weights import LEAST_INT8_PEAK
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


def _in_int8_steps(a: Array, block: int) -> Array:
    peaks = np.maximum.reduceat(np.abs(a), np.arange(0, a.shape[-1], block), axis=-1).repeat(block, -1)[
        ..., : a.shape[-1]
    ]
    return np.rint(a * np.where(peaks > LEAST_INT8_PEAK, 127 / peaks, 0)) * (peaks / 127)


@override("BlockMatMul")
def block_matmul(use: Use, a: Array, *weights: Array | None) -> Array:
    matrices = [each.reshape(use.attrs["rows"], -1) for each in weights if each is not None]
    left = _in_int8_steps(a, use.attrs["block"]) if use.attrs.get("in_int8") else a
    if "levels" in use.attrs:
        codes, scales = matrices
        picks = np.stack([codes >> 4, codes & 15], axis=2).reshape(len(codes), -1)
        real = np.array(use.attrs["levels"], np.float32)[picks] * scales.repeat(use.attrs["block"], 1)
    else:
        real = unpack_blocks(use, *matrices)
    return wide(left) @ wide(real[:, : a.shape[-1]]).T
