"""Small nets to plant faults in."""

from functools import partial

import numpy as np

import opscope

# The verdicts do not depend on the backend, and this one needs no compiling.
compare = partial(opscope.compare, backend="reference")


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def classifier():
    """Its tensors are named `NODE:0`, with slashes, as an exporter would."""
    net = opscope.Net("classifier")
    x = net.input("image", (1, 3, 12, 10), "float32")

    def add(op, name, *inputs, **attrs):
        return net.add(op, *inputs, name=name, outputs=[f"{name}:0"], **attrs)

    x = add("Conv", "stem/conv", x, random(6, 3, 3, 3, seed=1) / 5, random(6, seed=2), pads=[1] * 4)
    x = add("Relu", "stem/relu", x)
    y = add("Conv", "block/conv", x, random(6, 6, 3, 3, seed=3) / 7, pads=[1] * 4)
    y = add("Tanh", "block/tanh", y)
    x = add("Add", "block/add", x, y)
    x = add("MaxPool", "pool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = add("Flatten", "flatten", x)
    x = add("MatMul", "head/dense", x, random(180, 10, seed=4) / 13)
    net.output(add("Softmax", "head/softmax", x))
    return net


FEEDS = {"image": random(1, 3, 12, 10, seed=5)}


def scaled(net, node, factor, slot=1):
    """A copy in which one of a node's constants is multiplied."""
    net = net.copy()
    [constant] = [each.inputs[slot] for each in net.nodes if each.name == node]
    net.connect(node, slot, net.constants[constant] * np.float32(factor))
    return net


def shifted(net, node):
    """A copy in which all of a convolution's padding is at the end."""
    net = net.copy()
    [(top, left, bottom, right)] = [each.attrs["pads"] for each in net.nodes if each.name == node]
    net.set_attrs(node, pads=[0, 0, top + bottom, left + right])
    return net


def replaced(net, node, op, **attrs):
    net = net.copy()
    net.replace(node, op, **attrs)
    return net


def dumped(net, feeds=FEEDS):
    """Every computed tensor."""
    steps = opscope.Session(net, "reference").steps(feeds)
    return {name: np.array(array) for step in steps for name, array in step.outputs.items()}


def dynamically_quantised(layers=2):
    """A float net, and its twin with the nodes and the names that ONNX Runtime's `quantize_dynamic` writes."""
    nets = opscope.Net("float"), opscope.Net("quantised")
    x, y = (net.input("x", (4, 16), "float32") for net in nets)
    for layer in range(layers):
        name, weights = (
            f"/m/distilbert/transformer/layer.{layer}/attention/out_lin/MatMul",
            random(16, 16, seed=layer) / 4,
        )
        x = nets[0].add("MatMul", x, weights, name=name, outputs=[f"{name}_output_0"])
        add, step = nets[1].add, np.abs(weights).max() / np.float32(127)
        y, scale, zero = add("DynamicQuantizeLinear", y, name=f"{name}_input_QuantizeLinear", outputs=3)
        scale = add("Mul", scale, step, name=f"{name}_quant_scales_mul")
        y = add("MatMulInteger", y, np.rint(weights / step).astype(np.int8), zero, name=f"{name}_quant")
        y = add("Cast", y, to="float32", name=f"{name}_quant_cast")
        y = add("Mul", y, scale, name=f"{name}_quant_output_scale_mul", outputs=[f"{name}_output_0"])
    for net, end in zip(nets, (x, y), strict=True):
        net.output(end)
    return *nets, {"x": random(4, 16, seed=9)}


def one_node(op, x, *constants, **attrs):
    net = opscope.Net()
    net.output(net.add(op, net.input("x", x.shape, x.dtype), *constants, name="node", **attrs), "y")
    return net
