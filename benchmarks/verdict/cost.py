"""python -m benchmarks.verdict.cost: how the time of a comparison grows with the nodes."""

import time
from string import ascii_lowercase

import numpy as np
from onnx import TensorProto, helper

import opscope


def chain(length, prefix, spare=0):
    ops = ["Identity"] * spare + ["Sin", "Neg"] * (length // 2)
    names = ["x", *(f"{prefix}{at}" for at in range(len(ops) - 1)), "y"]
    nodes = [helper.make_node(op, [names[at]], [names[at + 1]]) for at, op in enumerate(ops)]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [8]) for name in "xy")
    return opscope.load(helper.make_model(helper.make_graph(nodes, "chain", [x], [y])).SerializeToString())


def seconds(length, spare):
    net, other = chain(length, "a"), chain(length, "b", spare)
    start = time.process_time()
    report = opscope.compare(net, {"x": np.linspace(-1, 1, 8, dtype=np.float32)}, other, backend="reference")
    assert report.ok, report
    return time.process_time() - start


def dump_seconds(count):
    """Against float16 dumps that have other names and no order."""
    random, net = np.random.default_rng(0), opscope.Net()
    x = net.input("x", (64,), "float32")
    for _ in range(count):
        x = net.add("Mul", x, random.choice(np.float32([-1, 1]), 64))
    net.output(x)
    feeds = {"x": random.standard_normal(64, np.float32)}
    arrays = [
        each.astype(np.float16)
        for step in opscope.Session(net, "reference").steps(feeds)
        for each in step.outputs.values()
    ]
    dumps = {"".join(random.choice(list(ascii_lowercase), 12)): arrays[at] for at in random.permutation(count)}
    start = time.process_time()
    report = opscope.compare(net, feeds, dumps, backend="reference")
    assert (report.ok, report.unpaired) == (True, ()), report
    return time.process_time() - start


if __name__ == "__main__":
    seconds(10, 1)
    for label, spare in (("wired alike", 0), ("wired otherwise", 1)):
        print(f"{label}: ten times the nodes take {seconds(10_000, spare) / seconds(1000, spare):.1f} times as long")
    print(f"unnamed dumps: ten times the nodes take {dump_seconds(2000) / dump_seconds(200):.1f} times as long")
