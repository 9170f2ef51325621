"""Copies of boxes, with their weights and the wires among them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from opscope.views.graph.layout_dot import Point
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net, Node, drafting
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.structure import Place, parts_of, reading, unused_name
from opscope_engine.graph.surgery import reads
from opscope_engine.ops import FORMAT_DOMAINS
from opscope_engine.tensors import Array, TensorInfo

_KEYWORDS = ("name", "domain", "outputs", "check")


@dataclass(frozen=True)
class Clipping:
    inputs: Mapping[str, TensorInfo]
    constants: Mapping[str, Array]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    centres: Mapping[Place, Point]
    stated: Mapping[str, TensorInfo]
    """The scales of its tensors, and the dtypes that another format's ops go by."""


def clip(net: Net, chosen: Collection[Place], centres: Mapping[Place, Point]) -> Clipping:
    nodes = tuple(node for node in net.nodes if ("node", node.name) in chosen)
    for node in nodes:
        if clash := node.attrs.keys() & _KEYWORDS:
            raise InvalidError(f"node {node.name!r} cannot be copied: `Net.add` takes no attribute {clash.pop()!r}")
    weights = {name for node in nodes for name in reads(node) if ("constant", name) not in centres}
    typed = {name for node in nodes if node.domain in FORMAT_DOMAINS for name in node.outputs}
    stated = {
        name: TensorInfo(None, info.dtype if name in typed else None, info.quantization)
        for name, info in parts_of(net).declared.items()
    }
    return Clipping(
        {name: info for name, info in net.inputs.items() if ("input", name) in chosen},
        {name: array for name, array in net.constants.items() if name in weights or ("constant", name) in chosen},
        nodes,
        tuple(name for name in net.outputs if ("output", name) in chosen),
        {place: centres[place] for place in chosen if place[0] != "missing"},
        stated,
    )


def paste(net: Net, clipping: Clipping) -> dict[Place, Point]:
    """Adds the copies under free names, and returns where their originals lay. Wires from outside are left off."""
    names: dict[str, str] = {}
    made = [name for node in clipping.nodes for name in node.outputs if name]
    for name in dict.fromkeys((*clipping.inputs, *clipping.constants, *made, *clipping.outputs)):
        names[name] = drafting.fresh(net, name, names.values())
    for name, info in clipping.inputs.items():
        net.input(names[name], info.shape, info.dtype, quantization=info.quantization)

    def state(name: str) -> None:
        info = clipping.stated.get(name, TensorInfo())
        if info.quantization:
            net.set_tensor(names[name], quantization=info.quantization)
        if info.dtype is not None:
            net.set_tensor(names[name], dtype=info.dtype)

    for name, array in clipping.constants.items():
        net.constant(names[name], array)
        state(name)
    node_names = {}
    for node in clipping.nodes:
        node_names[node.name] = unused_name(node.name, current_analysis(net).families)
        inputs = [names[name] if name in names and names[name] in net.tensors else None for name in node.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attrs = reading(replace(node, inputs=()), names).attrs
        outputs = [names.get(name, "") for name in node.outputs]
        domain = drafting.domain_argument(node)
        net.add(node.op, *inputs, name=node_names[node.name], domain=domain, outputs=outputs, check=False, **attrs)
        for name in filter(None, node.outputs):
            state(name)
    for name in clipping.outputs:
        net.output(names[name] if names[name] in net.tensors else None, names[name])
    return {
        (kind, (node_names if kind == "node" else names)[name]): centre
        for (kind, name), centre in clipping.centres.items()
    }
