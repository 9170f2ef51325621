"""Faults as converters and people make them. Each changes one node of a net, or returns False if it does not apply."""

import numpy as np

_WEIGHTED = (
    "Conv",
    "ConvTranspose",
    "Gemm",
    "MatMul",
    "LSTM",
    "GRU",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "FULLY_CONNECTED",
)
_NORMS = ("BatchNormalization", "LayerNormalization", "InstanceNormalization")


def _constant(ops, slot, change):
    def plant(net, node):
        name = node.inputs[slot] if node.op in ops and slot < len(node.inputs) else ""
        # TFLite's float16 weights come through a DEQUANTIZE.
        name = next((each.inputs[0] for each in net.nodes if each.op == "DEQUANTIZE" and name in each.outputs), name)
        if name not in net.constants or sum(name in each.inputs for each in net.nodes) > 1:
            return False
        old = net.constants[name]
        new = change(np.array(old))
        if new.shape != old.shape or np.array_equal(new, old):
            return False
        net.set_constants({name: new.astype(old.dtype)})
        return True

    return plant


def _op(swaps):
    def plant(net, node):
        if node.op not in swaps:
            return False
        op, attrs = swaps[node.op]
        kept = {name: node.attrs[name] for name in ("kernel_shape", "strides", "pads") if name in node.attrs}
        net.replace(node.name, op, **attrs, **kept)
        return True

    return plant


def _quarter_zeroed(weights):
    weights.reshape(-1)[: weights.size // 4] = 0
    return weights


def _padding(net, node):
    pads = list(node.attrs.get("pads", ()))
    if node.op != "Conv" or not any(pads[: len(pads) // 2]):
        return False
    half = len(pads) // 2
    net.set_attrs(node.name, pads=[0] * half + [a + b for a, b in zip(pads[:half], pads[half:], strict=True)])
    return True


def _no_activation(net, node):
    if node.attrs.get("fused_activation_function", "NONE") != "NONE":
        net.set_attrs(node.name, fused_activation_function="NONE")
        return True
    return _op(dict.fromkeys(("Relu", "Tanh"), ("Identity", {})))(net, node)


def _axis(net, node):
    rank = len(net.tensors[node.inputs[0]].shape or ()) if node.op == "Softmax" else 0
    if rank < 3:
        return False
    net.set_attrs(node.name, axis=rank - 2)
    return True


def _order(net, node):
    if node.op not in ("Concat", "CONCATENATION") or net.tensors[node.outputs[0]].dtype != np.float32:
        return False
    net.connect(node.name, 0, node.inputs[-1])
    net.connect(node.name, len(node.inputs) - 1, node.inputs[0])
    return len(node.inputs) > 1


def _sign(net, node):
    return (
        node.op == "Add" and net.tensors[node.outputs[0]].dtype == np.float32 and _op({"Add": ("Sub", {})})(net, node)
    )


FAULTS = {
    "scaled weights": _constant(_WEIGHTED + _NORMS, 1, lambda weights: weights * 1.25),
    "negated weights": _constant(_WEIGHTED, 1, np.negative),
    "reversed weights": _constant(_WEIGHTED, 1, lambda weights: np.flip(weights, np.argmax(weights.shape))),
    "transposed weights": _constant(_WEIGHTED, 1, lambda weights: weights.swapaxes(*np.argsort(weights.shape)[:2])),
    "lost weights": _constant(_WEIGHTED, 1, _quarter_zeroed),
    "lost bias": _constant(set(_WEIGHTED + _NORMS) - {"LSTM", "GRU"}, 2, np.zeros_like),
    "padding": _padding,
    "other activation": _op(
        {"Relu": ("LeakyRelu", {"alpha": 0.2}), "Sigmoid": ("HardSigmoid", {}), "Erf": ("Tanh", {})}
    ),
    "no activation": _no_activation,
    "other pool": _op({"MaxPool": ("AveragePool", {}), "AveragePool": ("MaxPool", {})}),
    "softmax axis": _axis,
    "concat order": _order,
    "sign": _sign,
}
