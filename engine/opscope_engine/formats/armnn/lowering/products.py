"""Matrix products."""

import math

import numpy as np

from opscope_engine.formats.armnn.lowering.site import Site, rule


@rule("MatMul")
def mat_mul(site: Site) -> str:
    left, right = map(site.shape, site.inputs)
    if site.known(1) is not None and len(right) <= 2:
        rows, matrix = (math.prod(left[:-1]), left[-1]), (*right, 1)[:2]
        y = site.add("FullyConnected", site.reshaped(site.x, left, rows), site.reshaped(site.inputs[1], right, matrix))
        return site.reshaped(y, (rows[0], matrix[1]), site.result_shape)
    rank = max(len(left), len(right), 2)
    shapes = [(1,) * (rank - len(sizes)) + sizes for sizes in (left, right if len(right) > 1 else (*right, 1))]
    y = site.add("BatchMatMul", *map(site.reshaped, site.inputs, (left, right), shapes))
    batch = np.broadcast_shapes(shapes[0][:-2], shapes[1][:-2])
    return site.reshaped(y, (*batch, shapes[0][-2], shapes[1][-1]), site.result_shape)


@rule("Gemm")
def gemm(site: Site) -> str:
    alpha, beta, weights, bias = site.attrs["alpha"], site.attrs["beta"], site.known(1), site.known(2)
    x = site.add("Transpose", site.x, dimMappings=(1, 0)) if site.attrs["transA"] else site.x
    if weights is None:
        y = _scaled(site, site.add("BatchMatMul", x, site.inputs[1], transposeY=site.attrs["transB"]), alpha)
    else:
        operands = [x, site.inputs[1] if alpha == 1 else site.constant("weights", weights * alpha)]
        if bias is not None and (bias.ndim < 2 or len(bias) == 1):
            row = np.broadcast_to(bias.ravel() * beta, site.result_shape[1:])
            operands.append(site.inputs[2] if beta == 1 and bias.shape == row.shape else site.constant("biases", row))
        y = site.add("FullyConnected", *operands, transposeWeightsMatrix=site.attrs["transB"])
        if len(operands) == 3:
            return y
    return site.add("Addition", y, _scaled(site, site.broadcastable(site.inputs[2]), beta)) if site.has(2) else y


def _scaled(site: Site, x: str, factor: float) -> str:
    return x if factor == 1 else site.add("Activation", x, activationFunction="Linear", a=factor)
