"""Small nets for the CUDA checks."""

import numpy as np

import opscope


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def small_cnn():
    """It takes `x` [N, 2, 6, 5]. Its chains are a residual block, a SiLU, a hard swish and a GELU."""
    net = opscope.Net()
    x = net.input("x", ("N", 2, 6, 5), "float32")
    y = net.add("Conv", x, normal(2, 2, 3, 3), normal(2), pads=(1, 1, 1, 1), name="conv")
    y = net.add("BatchNormalization", y, *(normal(2, seed=seed) for seed in range(3)), np.float32([2, 3]))
    y = net.add("Relu", net.add("Add", x, y), name="relu")
    y = net.add("Conv", y, normal(4, 1, 3, 3), group=2)
    y = net.add("MaxPool", net.add("Mul", y, net.add("Sigmoid", y)), kernel_shape=(2, 2))
    gate = net.add("Clip", net.add("Add", y, np.float32(3)), np.float32(0), np.float32(6))
    y = net.add("GlobalAveragePool", net.add("Div", net.add("Mul", y, gate), np.float32(6)))
    flat = net.add("Concat", net.add("Slice", net.add("Shape", y), [0], [1]), [-1], axis=0)
    y = net.add("Gemm", net.add("Reshape", y, flat), normal(3, 4) / 4, normal(3), transB=1)
    tail = net.add("Add", net.add("Erf", net.add("Div", y, np.float32(2**0.5))), np.float32(1))
    net.output(net.add("Softmax", net.add("Mul", net.add("Mul", y, tail), np.float32(0.5))), "y")
    return net


def one_op(op, shape, *constants, **attrs):
    net = opscope.Net()
    net.output(net.add(op, net.input("x", shape, "float32"), *constants, name="node", **attrs), "y")
    return net
