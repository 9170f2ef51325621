"""The roundings of TFLite and Arm NN, whose ops are the same in float and which state each tensor's scale."""

from dataclasses import replace

import numpy as np

from opscope_engine.analysis.quantisation.grids import Dynamic, Grid, bias_grid, grid_of
from opscope_engine.analysis.quantisation.lifting.operators import refusal
from opscope_engine.analysis.quantisation.lifting.qdq import FLOAT, assembled, live
from opscope_engine.analysis.quantisation.model import TFLITE, Activation, Model, Weight, data_input
from opscope_engine.graph import Net, Node
from opscope_engine.graph.run_scales import scales_fit
from opscope_engine.graph.structure import names_in_use, parts_of, subgraphs, unused_name

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "Quantize", "Dequantize")
_PRESCRIBED = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")
_COPYING = {
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK", "PAD"),
    *("MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR", "DEPTH_TO_SPACE"),
    *("SPACE_TO_DEPTH", "GATHER"),
}
_HYBRID = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def lift_stated(net: Net) -> Model:
    grids = {name: grid for name in net.tensors if (grid := _grid(net, name))}
    constants, outputs = dict(net.constants), parts_of(net).outputs
    weights = {
        name: Weight(grid.real(constants[name]), grid, constants[name])
        for name, grid in grids.items()
        if name in constants
    }
    activations = {
        name: Activation(grid, is_fixed=name in net.inputs or name in outputs)
        for name, grid in grids.items()
        if name not in constants
    }
    domain = next(node.domain for node in net.nodes if node.domain)
    form = {"tflite": TFLITE, "armnn": "Arm NN"}.get(domain, domain)
    nodes, copies, taken = [], set(), names_in_use(net)
    for node in net.nodes:
        _check(node, grids)
        source, result = next(iter(node.inputs), ""), node.outputs[0]
        if node.op in CONVERSIONS and source in constants:
            weight = weights.get(source) or Weight(constants[source].astype(FLOAT))
            weights[result] = replace(weight, nodes=(node.name,))
            continue
        if node.op in CONVERSIONS:
            node = Node(node.name, "Identity", node.inputs, node.outputs)
        elif node.op in _PRESCRIBED and result in activations:
            activations[result] = replace(activations[result], is_fixed=True)
        elif node.op in _COPYING and result in activations:
            source = node.inputs[1] if node.op == "SPLIT" else source
            if source in activations:
                copies.add(node.name)
                for name in (name for name in node.outputs if not grids[source].same(grids[name])):
                    activations[name] = replace(activations[name], written_as=grids[source])
        elif node.op in _HYBRID and source not in grids and node.inputs[1] in grids:
            taken.add(rounded := unused_name(f"{node.name}/input", taken))
            nodes.append(Node(rounded, "Identity", (source,), (rounded,)))
            activations[rounded] = Activation(_hybrid(node, constants[node.inputs[1]].shape, grids[node.inputs[1]]))
            node = replace(node, inputs=(rounded, *node.inputs[1:]))
        nodes.append(node)
        _as_added(node, weights, grids)
    nodes = live(nodes, outputs)
    constants |= {name: weight.rounded for name, weight in weights.items()}
    lifted = assembled(net, nodes, constants, activations)
    # An op such as CAST goes by the dtype that is stated for its output.
    parts_of(lifted).declared = {
        name: replace(info, dtype=FLOAT, quantization=None) if name in grids else info
        for name, info in parts_of(net).declared.items()
    }
    present = {*lifted.inputs, *(name for node in nodes for name in node.outputs)}
    activations = {name: each for name, each in activations.items() if name in present}
    weights = {name: weight for name, weight in weights.items() if name in lifted.constants}
    return Model(net, lifted, activations, weights, form, copies=frozenset(copies))


def _grid(net: Net, name: str) -> Grid | None:
    info = net.tensors[name]
    if info.quantization is None or info.dtype is None or "int" not in info.dtype.name:
        return None
    if not scales_fit(info.quantization, net.constants[name].shape if name in net.constants else ()):
        # Converters give a bias the axis of its weights.
        is_bias = name in net.constants and net.constants[name].shape == (len(info.quantization.scale),)
        return grid_of(info.quantization.scale, info.quantization.zero_point, info.dtype) if is_bias else None
    return grid_of(info.quantization.scale, info.quantization.zero_point, info.dtype, info.quantization.axis)


def _check(node: Node, grids: dict[str, Grid]) -> None:
    if subgraphs(node) and any(name in grids for name in (*node.inputs, *node.outputs)):
        raise refusal(node, "its subgraph is quantised")


def _hybrid(node: Node, weights: tuple[int, ...], grid: Grid) -> Dynamic:
    if node.op == "FULLY_CONNECTED":
        return Dynamic(not node.attrs.get("asymmetric_quantize_inputs"), weights[-1])
    return Dynamic(is_symmetric=node.op == "CONV_2D" and grid.axis is None)


def _as_added(node: Node, weights: dict[str, Weight], grids: dict[str, Grid]) -> None:
    """Give a bias the values that the kernel adds."""
    for name in node.inputs[2:]:
        bias = weights.get(name)
        if bias and bias.is_bias and bias.stored is not None and {data_input(node), node.inputs[1]} <= grids.keys():
            grid = bias_grid(grids[data_input(node)], grids[node.inputs[1]], bias.stored.dtype)
            if bias.stored.ndim == 1 and grid.scale.size in (1, bias.stored.size):
                added = grid.real(bias.stored)
                weights[name] = bias if np.allclose(added, bias.rounded, rtol=1e-3) else replace(bias, added=added)
