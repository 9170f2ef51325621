"""ONNX's integer ops, as the float ops that they stand for."""

from dataclasses import dataclass, field, replace

import numpy as np

from opscope_engine.analysis.quantisation.grids import Dynamic, grid_of
from opscope_engine.analysis.quantisation.model import Activation, Weight
from opscope_engine.errors import UnsupportedError
from opscope_engine.graph import Net, Node
from opscope_engine.graph.run_scales import QUANTISED_SLOTS
from opscope_engine.graph.structure import Parts, from_parts, names_in_use, parts_of, subgraphs, unused_name
from opscope_engine.runtime import Executor
from opscope_engine.tensors import Array, TensorInfo

_STATIC = ("Conv", "MatMul", "Add", "Mul", "Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")
_FLOAT_OPS = {f"QLinear{op}": op for op in (*_STATIC, "Concat")} | {"QGemm": "Gemm"}
_DYNAMIC_OPS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}
_QUANTISED_OPS = {*QUANTISED_SLOTS, *_DYNAMIC_OPS, "MatMulNBits", "MatMulBnb4"}
_BIAS_SLOTS = {"QLinearConv": 8, "QGemm": 6}


@dataclass
class Rewritten:
    """`nodes` has float ops, QuantizeLinear and DequantizeLinear only. Some may be dead."""

    constants: dict[str, Array]
    taken: set[str]
    nodes: list[Node] = field(default_factory=list)
    activations: dict[str, Activation] = field(default_factory=dict)
    weights: dict[str, Weight] = field(default_factory=dict)
    absorbed: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def fresh(self, wish: str) -> str:
        self.taken.add(name := unused_name(wish, self.taken))
        return name

    def weight(self, name: str, weight: Weight) -> str:
        self.weights[name], self.constants[name] = weight, weight.rounded
        return name


def refusal(node: Node, why: str) -> UnsupportedError:
    return UnsupportedError(f"the quantisation of node {node.name!r} ({node.op}) cannot be studied: {why}")


def constants_of(net: Net) -> dict[str, Array]:
    """With the tensors of Constant nodes."""
    held = {node.outputs[0]: node.attrs.get("value") for node in net.nodes if node.op == "Constant" and not node.domain}
    return {**net.constants, **{name: value for name, value in held.items() if isinstance(value, np.ndarray)}}


def run_alone(net: Net, node: Node, constants: dict[str, Array], feeds: dict[str, Array]) -> Array:
    parts = Parts(
        inputs={name: TensorInfo(array.shape, array.dtype) for name, array in feeds.items()},
        outputs=[node.outputs[0]],
        constants={name: constants[name] for name in node.inputs if name in constants},
        nodes=[node],
        opsets=parts_of(net).opsets,
    )
    return np.asarray(Executor(from_parts(Net, parts)).run(feeds)[node.outputs[0]], np.float32)


def without_integer_ops(net: Net) -> Rewritten:
    found = Rewritten(constants_of(net), names_in_use(net) | {node.name for node in net.nodes})
    writers = {name: node for node in net.nodes for name in node.outputs}
    replaced: set[str] = set()
    for node in net.nodes:
        if node.name in replaced or (node.op == "Constant" and node.outputs[0] in found.constants):
            continue
        if node.op in _FLOAT_OPS:
            _static(found, net, node)
        elif node.op == "DynamicQuantizeLinear":
            found.nodes.append(Node(node.name, "Identity", node.inputs, node.outputs[:1]))
            found.activations[node.outputs[0]] = Activation(Dynamic())
        elif node.op in _DYNAMIC_OPS:
            replaced.update(_dynamic(found, net, node, writers))
        elif node.op in ("MatMulNBits", "MatMulBnb4"):
            _packed_product(found, net, node)
        elif node.op == "GatherBlockQuantized":
            _packed_table(found, net, node)
        elif node.op in QUANTISED_SLOTS and node.op not in ("QuantizeLinear", "DequantizeLinear"):
            raise refusal(node, "it is a fused op. Study the model as the quantiser wrote it, before it was optimised")
        elif _quantises_inside(node):
            raise refusal(node, "its subgraph is quantised")
        else:
            found.nodes.append(node)
    return found


def _quantises_inside(node: Node) -> bool:
    inner = [each for body in subgraphs(node).values() for each in body.nodes]
    return any(each.op in _QUANTISED_OPS or _quantises_inside(each) for each in inner)


def _static(found: Rewritten, net: Net, node: Node) -> None:
    given, slots = (*node.inputs, *[""] * 9), QUANTISED_SLOTS[node.op]
    if node.attrs.get("channels_last"):
        raise refusal(node, "it works channels-last")
    if node.op == "QLinearConcat":
        slots += tuple((slot, slot + 1, 1) for slot in range(2, len(node.inputs), 3))

    def real(stored: str, scale: str, zero: str, axis: int) -> str:
        name = found.fresh(f"{stored}/real")
        found.nodes.append(Node(name, "DequantizeLinear", (stored, scale, zero), (name,), {"axis": axis}))
        return name

    inputs = [
        real(given[slot], given[scale], given[scale + 1], 0 if node.attrs.get("transB") else axis)
        for slot, scale, axis in slots
        if slot >= 0
    ]
    if node.op in _BIAS_SLOTS and (bias := given[_BIAS_SLOTS[node.op]]):
        if not {given[1], given[4]} <= found.constants.keys():
            raise refusal(node, "its scales are computed in the run")
        found.constants[scale := found.fresh(f"{bias}/scale")] = found.constants[given[1]] * found.constants[given[4]]
        inputs.append(real(bias, scale, "", 0))
    [at] = [scale for slot, scale, _ in slots if slot < 0]
    result = found.fresh(f"{node.outputs[0]}/float") if given[at] else node.outputs[0]
    attrs = {key: value for key, value in node.attrs.items() if key not in ("channels_last", "opset")}
    found.nodes.append(Node(node.name, _FLOAT_OPS[node.op], tuple(inputs), (result,), attrs))
    if given[at]:
        found.nodes.append(Node(result, "QuantizeLinear", (result, given[at], given[at + 1]), node.outputs))


def _dynamic(found: Rewritten, net: Net, node: Node, writers: dict[str, Node]) -> tuple[str, ...]:
    """Quantisers write `Cast(product) × (input's scale × weights' scale)`. Returns the nodes after the product."""

    def reader(name: str, op: str) -> Node:
        readers = [each for each in net.nodes if name in each.inputs]
        if len(readers) != 1 or readers[0].op != op:
            raise refusal(node, "its result is not cast and scaled as ONNX Runtime's quantiser does it")
        return readers[0]

    cast = reader(node.outputs[0], "Cast")
    scaling = reader(cast.outputs[0], "Mul")
    scales = writers.get(next((name for name in scaling.inputs if name != cast.outputs[0]), ""))
    source, weights, _, zero = (*node.inputs, "", "")[:4]
    fixed = [found.constants[name] for name in scales.inputs if name in found.constants] if scales else []
    if scales is None or source not in found.activations or len(fixed) != (weights in found.constants):
        raise refusal(node, "its scales do not come from DynamicQuantizeLinear and a constant")
    if fixed:
        stored = found.constants[weights]
        grid = grid_of(fixed[0], found.constants.get(zero, 0), stored.dtype, 0 if node.op == "ConvInteger" else -1)
        holders = weights, next(name for name in scales.inputs if name in found.constants), zero
        is_plain = node.op == "MatMulInteger" and all(name in net.constants for name in holders)
        weight = Weight(grid.real(stored), grid, stored, holders=holders if is_plain else ())
        weights = found.weight(found.fresh(f"{weights}/real"), weight)
    found.nodes.append(Node(node.name, _DYNAMIC_OPS[node.op], (source, weights), scaling.outputs, node.attrs))
    found.absorbed[node.name] = cast.name, scales.name, scaling.name
    return cast.name, scaling.name


def _packed_product(found: Rewritten, net: Net, node: Node) -> None:
    """The product with a unit matrix unpacks the weights, whatever their bits and blocks."""
    if any(node.inputs[5:]):
        raise refusal(node, "it has a bias. Study the model as the quantiser wrote it, before it was optimised")
    exact = replace(node, attrs={key: value for key, value in node.attrs.items() if key != "accuracy_level"})
    weights = _unpacked(found, net, exact, 0, np.eye(node.attrs["K"], dtype=np.float32))
    found.nodes.append(Node(node.name, "MatMul", (node.inputs[0], weights), node.outputs))


def _packed_table(found: Rewritten, net: Net, node: Node) -> None:
    """Gathering every row unpacks the table."""
    axis, table = node.attrs.get("gather_axis", 0), found.constants.get(node.inputs[0])
    weights = _unpacked(found, net, node, 1, np.arange(0 if table is None else table.shape[axis]))
    found.nodes.append(Node(node.name, "Gather", (weights, node.inputs[1]), node.outputs, {"axis": axis}))


def _unpacked(found: Rewritten, net: Net, node: Node, slot: int, probe: Array) -> str:
    """The weights that a node gives when its input at `slot` is `probe`. Its scales are its third input."""
    packed = [name for position, name in enumerate(node.inputs) if name and position != slot]
    if not all(name in found.constants for name in packed) or found.constants[node.inputs[2]].dtype != np.float32:
        raise refusal(node, "its packed weights are computed in the run, or have float16 scales")
    fed = found.fresh("probe")
    probed = replace(node, inputs=(*node.inputs[:slot], fed, *node.inputs[slot + 1 :]))
    rounded = run_alone(net, probed, found.constants, {fed: probe})
    return found.weight(found.fresh(f"{packed[0]}/real"), Weight(rounded))
