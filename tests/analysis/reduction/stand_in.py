"""A runtime with a planted fault: where a Tanh reads a Sin, the first output that depends on it is too large.

As a script, it takes a model, its inputs and the file for the outputs.
"""

import sys

import numpy as np

import opscope


def fused_pairs(net):
    writers = {name: node for node in net.nodes for name in node.outputs}
    # As with a real fusion, asking for the tensor between them hides the fault.
    return [
        node
        for node in net.nodes
        if node.op.lower() == "tanh"
        and node.inputs[0] in writers
        and writers[node.inputs[0]].op.lower() == "sin"
        and node.inputs[0] not in net.outputs
    ]


def run(path, feeds):
    net = opscope.load(path)
    for node in fused_pairs(net):
        net.insert(node.outputs[0], "Neg")
    return opscope.Session(net, "reference").run(feeds)


def long_net(blocks=36, faulty=(20,)):
    """Residual blocks of three nodes. Most have a Sin or a Tanh, and only the faulty ones have both."""
    net = opscope.Net("long")
    x = net.input("x", (2, 8), "float32")
    for at in range(blocks):
        ops = ("Sin", "Tanh") if at in faulty else [("Sin", "Abs"), ("Cos", "Tanh"), ("Tanh", "Sin")][at % 3]
        y = net.add(ops[0], x, name=f"first{at}", outputs=[f"first{at}"])
        y = net.add(ops[1], y, name=f"second{at}", outputs=[f"second{at}"])
        x = net.add("Sub" if at % 2 else "Add", x, y, name=f"join{at}", outputs=[f"join{at}"])
    net.output(x)
    return net, {"x": np.random.default_rng(0).standard_normal((2, 8)).astype(np.float32)}


if __name__ == "__main__":
    model, inputs, outputs = sys.argv[1:]
    np.savez(outputs, **run(model, dict(np.load(inputs))))
