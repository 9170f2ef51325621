"""How long a 5,000-node graph takes to appear in real JupyterLab: `python -m benchmarks.graph_on_screen`.

The clock runs from running a cell in a fresh kernel until the nodes are painted. The cell loads the widget's modules,
reads the file, infers shapes, lays the graph out and sends it. Only `import opscope` comes before.
"""

import statistics
import sys
import time

import numpy as np

import opscope
from tests.browser.lab import find_chromium, running_lab

NODES = 5000
TARGET_S = 3.0
ROUNDS = 3
HEADS = 2


def deep_net(nodes, seed=0):
    """Residual blocks, then transformer layers that share a mask. Blocks vary, so that few share a layout."""
    rng = np.random.default_rng(seed)
    net = opscope.Net("deep")
    x, width = net.input("image", ("batch", 3, 16, 16)), 3
    mask = net.add("Mul", net.input("mask", ("batch", 1, 1, 256)), -1e4, name="mask/Mul")
    while len(net.nodes) < nodes * 0.4:
        x, width = _residual_block(net, rng, f"backbone/block.{len(net.nodes)}", x, width)
    x = net.add("Transpose", net.add("Reshape", x, [0, width, 256]), perm=(0, 2, 1))
    while len(net.nodes) < nodes:
        x = _transformer_layer(net, rng, f"encoder/layer.{len(net.nodes)}", x, width, mask)
    net.output(x, "features")
    return net


def _activation(net, rng, scope, x):
    op = str(rng.choice(["Relu", "HardSwish", "Gelu", "Sigmoid"]))
    y = net.add(op, x, name=f"{scope}/{op}")
    return net.add("Mul", x, y, name=f"{scope}/Mul") if op == "Sigmoid" else y


def _residual_block(net, rng, scope, x, width):
    def conv(name, source, before, after, size):
        weight = rng.standard_normal((after, before, size, size), np.float32)
        return net.add("Conv", source, weight, name=f"{scope}/{name}/Conv", pads=(size // 2,) * 4)

    y, channels = x, width
    for index in range(rng.integers(2, 5)):
        wanted = int(rng.choice([8, 12, 16]))
        y = _activation(net, rng, f"{scope}/conv{index}", conv(f"conv{index}", y, channels, wanted, 3))
        channels = wanted
    if rng.random() < 0.4:
        pooled = net.add("GlobalAveragePool", y, name=f"{scope}/se/Pool")
        gate = net.add("Sigmoid", conv("se", pooled, channels, channels, 1), name=f"{scope}/se/Sigmoid")
        y = net.add("Mul", y, gate, name=f"{scope}/se/Mul")
    shortcut = x if channels == width else conv("shortcut", x, width, channels, 1)
    return net.add("Add", y, shortcut, name=f"{scope}/Add"), channels


def _transformer_layer(net, rng, scope, x, width, mask):
    def add(part, op, *inputs, **attrs):
        return net.add(op, *inputs, name=f"{scope}/{part}/{op}", **attrs)

    def dense(part, source, before, after):
        y = add(part, "MatMul", source, rng.standard_normal((before, after), np.float32))
        return add(part, "Add", y, np.zeros(after, np.float32)) if rng.random() < 0.7 else y

    def heads(part, perm):
        y = dense(part, x, width, width)
        shape = [0, 0, HEADS, width // HEADS]
        if rng.random() < 0.5:
            leading = add(part, "Slice", add(part, "Shape", y), [0], [2])
            shape = add(part, "Concat", leading, np.array(shape[2:]), axis=0)
        return add(part, "Transpose", add(part, "Reshape", y, shape), perm=perm)

    scores = add("scores", "MatMul", heads("query", (0, 2, 1, 3)), heads("key", (0, 2, 3, 1)))
    weights = add("scores", "Softmax", add("scores", "Add", add("scores", "Div", scores, 2.0), mask))
    mixed = add("context", "MatMul", weights, heads("value", (0, 2, 1, 3)))
    mixed = add("context", "Reshape", add("context", "Transpose", mixed, perm=(0, 2, 1, 3)), [0, 0, width])
    ones = np.ones(width, np.float32)
    x = add("norm1", "LayerNormalization", add("norm1", "Add", x, dense("out", mixed, width, width)), ones)
    hidden = int(rng.choice([24, 32, 48]))
    y = dense("down", _activation(net, rng, f"{scope}/up", dense("up", x, width, hidden)), hidden, width)
    return add("norm2", "LayerNormalization", add("norm2", "Add", x, y), ones)


def seconds_to_screen(lab, path):
    with lab.notebook("import opscope", f"opscope.GraphView({str(path)!r})", run=False) as notebook:
        notebook.run(0)
        start = time.perf_counter()
        notebook.run(1)
        notebook.page.wait_for_function("document.querySelector('.ops-kind-op .ops-title')", polling="raf")
        notebook.page.evaluate("new Promise(requestAnimationFrame)")
        return time.perf_counter() - start


def main():
    chromium = find_chromium()
    if chromium is None:
        sys.exit("This needs `chromium` on PATH, or its path in OPSCOPE_CHROMIUM.")
    net = deep_net(NODES)
    with running_lab(chromium) as lab:
        opscope.save(net, lab.folder / "deep.onnx")
        times = [seconds_to_screen(lab, lab.folder / "deep.onnx") for _ in range(ROUNDS)]
    median = statistics.median(times)
    each = ", ".join(f"{seconds:.2f}" for seconds in times)
    print(f"{len(net.nodes):,} nodes on screen in {median:.2f} s (median of {each}); the target is {TARGET_S} s")
    sys.exit(median > TARGET_S)


if __name__ == "__main__":
    main()
