"""An ONNX net's roundings: its QuantizeLinear and DequantizeLinear nodes, and its float16 tensors."""

from collections import Counter
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from opscope_engine.analysis.quantisation.grids import Grid, Half, grid_of
from opscope_engine.analysis.quantisation.lifting.operators import Rewritten, refusal, run_alone, without_integer_ops
from opscope_engine.analysis.quantisation.model import ONNX, QDQ, Activation, Model, Weight
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import copied, parts_of, reading
from opscope_engine.graph.surgery import reads
from opscope_engine.tensors import Array, DType, TensorInfo

FLOAT = np.dtype(np.float32)


def lift_onnx(net: Net) -> Model:
    found, outputs = without_integer_ops(net), parts_of(net).outputs
    is_dynamic = bool(found.activations or found.weights)
    nodes, copies = _without_pairs(net, found)
    is_static = any(isinstance(each.rounding, Grid) for each in found.activations.values())
    nodes = live(_merged(nodes, found, outputs), outputs)
    halves = _without_halves(net, nodes, found)
    form = ONNX
    if is_static or (halves and is_dynamic):
        form = "mixed kinds of ONNX quantisation" if is_dynamic or halves else QDQ
    lifted = assembled(net, nodes, found.constants, found.activations)
    present = {*lifted.inputs, *(name for node in nodes for name in node.outputs)}
    activations = {
        name: replace(each, is_fixed=name in net.inputs or name in outputs)
        for name, each in found.activations.items()
        if name in present
    }
    weights = {name: weight for name, weight in found.weights.items() if name in lifted.constants}
    return Model(net, lifted, activations, weights, form, found.absorbed, frozenset(copies))


def live(nodes: list[Node], outputs: list[str]) -> list[Node]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(filter(None, reads(node)))
            kept.append(node)
    return kept[::-1]


def assembled(net: Net, nodes: list[Node], constants: dict[str, Array], activations: dict[str, Activation]) -> Net:
    used = {*parts_of(net).outputs, *(name for node in nodes for name in reads(node))}
    return copied(
        net,
        nodes=nodes,
        constants={name: array for name, array in constants.items() if name in used},
        inputs={
            name: TensorInfo(info.shape, FLOAT) if name in activations else info for name, info in net.inputs.items()
        },
        declared={},
        overridable=[],
        opsets={"": 21, **net.opsets},
    )


def _grid(node: Node, found: Rewritten, dtype: DType | None) -> Grid:
    scale, zero = (*node.inputs[1:], "")[:2]
    if scale not in found.constants or (zero and zero not in found.constants):
        raise refusal(node, "its scale is computed in the run")
    dtype = found.constants[zero].dtype if zero else dtype or np.dtype(np.uint8)
    if "int" not in dtype.name or node.attrs.get("block_size"):
        raise refusal(node, "it rounds activations by blocks, or to 8-bit floats")
    grid = grid_of(found.constants[scale], found.constants.get(zero, 0), dtype, node.attrs.get("axis", 1))
    if not np.all(np.isfinite(grid.scale) & (grid.scale > 0)):
        raise refusal(node, f"its scale {scale!r} is not a positive number")
    return grid


def _without_pairs(net: Net, found: Rewritten) -> tuple[list[Node], set[str]]:
    """A QuantizeLinear becomes an Identity whose result is rounded, and a DequantizeLinear goes."""
    nodes, copies, aliases, activations = [], set(), dict[str, str](), found.activations
    unread: set[str] = set()
    for node in found.nodes:
        node = reading(node, aliases)
        source, result = next(iter(node.inputs), ""), node.outputs[0]
        if node.op == "QuantizeLinear":
            grid = _grid(node, found, net.tensors[result].dtype if result in net.tensors else None)
            if source in found.constants:
                found.constants[result] = grid.stored(found.constants[source])
                continue
            nodes.append(Node(node.name, "Identity", (source,), (result,)))
            activations[result] = Activation(grid, (node.name,))
            unread.add(result)
        elif node.op == "DequantizeLinear" and source in found.constants:
            found.weight(result, _weight(net, node, found))
        elif node.op == "DequantizeLinear":
            grid = _grid(node, found, net.tensors[source].dtype if source in net.tensors else None)
            if source not in activations and source not in net.inputs:
                # Integers that some other op has made, such as rows of a quantised table.
                writer = next(each for each in nodes if source in each.outputs)
                if writer.op != "Gather" or writer.inputs[0] not in found.constants or grid.axis is not None:
                    raise refusal(node, f"no quantiser made the integers that it gets from {writer.name!r}")
                stored = found.constants[writer.inputs[0]]
                table = found.weight(found.fresh(f"{writer.inputs[0]}/real"), Weight(grid.real(stored), grid, stored))
                nodes[nodes.index(writer)] = replace(writer, inputs=(table, *writer.inputs[1:]), outputs=(result,))
                found.absorbed[writer.name] = (node.name,)
                continue
            known = activations.get(source, Activation(grid))
            if not grid.same(known.rounding):
                if source not in unread or not isinstance(known.rounding, Grid):
                    raise refusal(node, f"another node reads {source!r} with another scale; `compare` finds the fault")
                known = replace(known, rounding=grid, written_as=known.rounding)
            unread.discard(source)
            activations[source] = replace(known, nodes=(*known.nodes, node.name))
            if result in parts_of(net).outputs:
                nodes.append(Node(node.name, "Identity", (source,), (result,)))
            aliases[result] = source
        else:
            nodes.append(node)
            dtype = net.tensors[result].dtype if result in net.tensors else None
            stated = net.tensors[source].dtype if source in net.tensors else None
            known_source = activations.get(source)
            is_integer = dtype is not None and dtype == stated and dtype.name in ("int8", "uint8", "int16", "uint16")
            if known_source and is_integer and isinstance(known_source.rounding, Grid):
                activations[result] = Activation(known_source.rounding)
                unread.add(result)
                copies.add(node.name)
                if node.op == "Pad":
                    nodes[-1] = _with_real_padding(node, known_source.rounding, found)
    return nodes, copies


def _with_real_padding(node: Node, grid: Grid, found: Rewritten) -> Node:
    """A Pad of integers states its value as an integer, which is mostly the zero point."""
    value = (*node.inputs, "", "")[2]
    if node.attrs.get("mode", "constant") == "constant" and len(node.inputs) > 1:
        if value and value not in found.constants:
            raise refusal(node, "the value that it pads with is computed in the run")
        stored = found.constants[value] if value else np.zeros((), grid.dtype)
        found.constants[value := found.fresh(f"{node.name}/value")] = real = grid.real(stored)
        if real.any():
            found.weight(value, Weight(real, grid, stored))
        return replace(node, inputs=(*node.inputs[:2], value, *node.inputs[3:]))
    return replace(node, inputs=tuple("" if slot == 2 else name for slot, name in enumerate(node.inputs)))


def _weight(net: Net, node: Node, found: Rewritten) -> Weight:
    stored = found.constants[node.inputs[0]]
    if node.attrs.get("block_size") or "int" not in stored.dtype.name:
        return Weight(run_alone(net, node, found.constants, {}), nodes=(node.name,))
    grid = _grid(node, found, stored.dtype)
    return Weight(grid.real(stored), grid, stored, (node.name,))


def _merged(nodes: list[Node], found: Rewritten, outputs: list[str]) -> list[Node]:
    """A rounding that alone reads a node's result becomes part of that node."""
    readers = Counter([*outputs, *(name for node in nodes for name in reads(node))])
    computed = {name for node in nodes for name in node.outputs if name not in found.activations}
    renames, kept = {}, []
    for node in nodes:
        rounded = found.activations.get(node.outputs[0])
        is_rounding = node.op == "Identity" and rounded is not None and node.name in rounded.nodes
        if is_rounding and readers[node.inputs[0]] == 1 and node.inputs[0] in computed:
            renames[node.inputs[0]] = node.outputs[0]
        else:
            kept.append(node)
    return [replace(node, outputs=tuple(renames.get(name, name) for name in node.outputs)) for node in kept]


def _without_halves(net: Net, nodes: list[Node], found: Rewritten) -> bool:
    """Whether the net has any float16."""
    halves = [name for name, info in net.tensors.items() if info.dtype == np.float16]
    for name in halves:
        if name in found.constants:
            found.weight(name, Weight(found.constants[name].astype(FLOAT)))
        else:
            found.activations.setdefault(name, Activation(Half()))
    for position, node in enumerate(nodes if halves else ()):
        attrs = {key: value.astype(FLOAT) for key, value in node.attrs.items() if getattr(value, "dtype", None) == "e"}
        if node.op == "Cast" and node.attrs.get("to") == TensorProto.FLOAT16:
            attrs["to"] = TensorProto.FLOAT
        nodes[position] = replace(node, attrs={**node.attrs, **attrs})
    return bool(halves)
