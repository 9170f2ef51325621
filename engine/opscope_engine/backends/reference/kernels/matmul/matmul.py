"""Matrix products."""

import numpy as np

from opscope_engine.backends.reference.kernels.quantised.quantization import centred, requantized
from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.tensors import Array


@override("MatMul")
def matmul(use: Use, a: Array, b: Array) -> Array:
    return wide(a) @ wide(b)


@override("Gemm", when=lambda use: use.dtype.kind not in "iu")
def gemm(use: Use, a: Array, b: Array, c: Array | None = None) -> Array:
    a = a.swapaxes(-1, -2) if use.attrs["transA"] and a.ndim > 1 else a
    y = use.attrs["alpha"] * matmul(use, a, b.T if use.attrs["transB"] else b)
    return y if c is None or not use.attrs["beta"] else y + use.attrs["beta"] * wide(c)


@override("Einsum")
def einsum(use: Use, *inputs: Array) -> Array:
    return np.einsum(use.attrs["equation"].replace(" ", ""), *map(wide, inputs), optimize=len(inputs) > 1)


def _by_row(parameter: Array) -> Array:
    if parameter.size == 1:
        return parameter.reshape(())
    return parameter[:, None] if parameter.ndim == 1 else parameter


@override("MatMulInteger")
def matmul_integer(use: Use, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    return (centred(a, None if a_zero is None else _by_row(a_zero)) @ centred(b, b_zero)).astype(np.int64)


@override("QLinearMatMul", when=lambda use: use.dtype.kind in "iu")
def qlinear_matmul(use: Use, *inputs: Array) -> Array:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    sums = matmul_integer(use, np.atleast_2d(a), b[:, None] if b.ndim == 1 else b, a_zero, b_zero)
    scale = _by_row(a_scale).astype(np.float32) * b_scale.astype(np.float32) / y_scale.astype(np.float32)
    return requantized(sums, scale, y_zero).reshape(use.shape)
