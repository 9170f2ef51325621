"""Changes of structure, each from one graph to a changed copy."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from opscope_engine.errors import InvalidError
from opscope_engine.graph.arguments import checked_name, checked_shape
from opscope_engine.graph.structure import (
    G,
    Graph,
    Node,
    captures,
    copied,
    names_in_use,
    parts_of,
    reading,
    renamed,
    subgraphs,
    unused_name,
)
from opscope_engine.ops import FORMAT_DOMAINS
from opscope_engine.ops.runners import RUNNERS, VARIABLE_NAMES
from opscope_engine.tensors import TensorInfo


def node_named(graph: Graph, name: str | Node) -> Node:
    name = name.name if isinstance(name, Node) else checked_name(name, "a node")
    for node in parts_of(graph).nodes:
        if node.name == name:
            return node
    raise InvalidError(f"the net has no node {name!r}")


def reads(node: Node) -> tuple[str, ...]:
    return (*filter(None, node.inputs), *captures(node))


def needed_for(graph: Graph, tensors: Iterable[str], given: Collection[str] = ()) -> tuple[list[Node], set[str]]:
    """The nodes that compute `tensors` from `given` ones and the graph's own sources, and the tensors on the way."""
    producers = {name: node for node in graph.nodes for name in node.outputs if name and name not in given}
    nodes, seen, waiting = set(), set(tensors), list(tensors)
    while waiting:
        node = producers.get(waiting.pop())
        if node is not None and node not in nodes:
            nodes.add(node)
            waiting += [name for name in reads(node) if name not in seen]
            seen.update(reads(node))
    return [node for node in graph.nodes if node in nodes], seen


def _with_assignments(graph: Graph, outputs: Sequence[str], given: Collection[str]) -> tuple[list[Node], set[str]]:
    """As `needed_for`, with the nodes that give the variables on the way their values. Those have no outputs."""
    writers = [node for node in graph.nodes if (node.domain, node.op) in RUNNERS and not node.outputs]
    handles = {
        name: VARIABLE_NAMES[node.domain, node.op](node.attrs)
        for node in graph.nodes
        if (node.domain, node.op) in VARIABLE_NAMES
        for name in node.outputs
    }
    kept: list[Node] = []
    while True:
        nodes, used = needed_for(graph, [*outputs, *(name for node in kept for name in reads(node))], given)
        variables = {variable for name, variable in handles.items() if name in used}
        if any(subgraphs(node) for node in nodes):
            needed = writers
        else:
            needed = [
                node
                for node in writers
                if (handles.get(node.inputs[0]) in variables if node.inputs else bool(variables))
            ]
        if len(needed) == len(kept):
            chosen = {*nodes, *kept}
            return [node for node in graph.nodes if node in chosen], used
        kept = needed


def cut(graph: G, inputs: Mapping[str, TensorInfo], outputs: Sequence[str]) -> G:
    parts = parts_of(graph)
    nodes, used = _with_assignments(graph, outputs, inputs)
    taken = names_in_use(graph)

    def without_new_inputs(node: Node) -> Node:
        """A node may be needed for one output while another of its outputs is now fed."""
        names = tuple(unused_name(name, taken) if name in inputs else name for name in node.outputs)
        taken.update(names)
        return node if names == node.outputs else replace(node, outputs=names)

    fed = {
        name: parts.inputs.get(name) or TensorInfo(checked_shape(info.shape), info.dtype, info.quantization)
        for name, info in inputs.items()
    }
    fed |= {name: info for name, info in parts.inputs.items() if name in used}
    constants = {name: array for name, array in parts.constants.items() if name in used and name not in fed}
    return copied(
        graph,
        inputs=fed,
        outputs=list(dict.fromkeys(outputs)),
        nodes=list(map(without_new_inputs, nodes)),
        constants=constants,
        overridable=[name for name in parts.overridable if name in constants],
        declared={
            name: info if name in outputs else replace(info, binding_id=None)
            for name, info in parts.declared.items()
            if name not in fed
        },
    )


def rerouted(graph: G, old: str, new: str, readers: Collection[str] | None = None) -> G:
    """Nodes that read `old` read `new` instead: all of them, or those named."""
    nodes = [reading(node, {old: new}) if readers is None or node.name in readers else node for node in graph.nodes]
    return copied(graph, nodes=nodes)


def detached_output(graph: G, output: str, new: str) -> G:
    """The tensor behind an output is now called `new`. The output keeps its name, and awaits another producer."""
    old, changed = parts_of(graph), renamed(graph, {output: new})
    parts = parts_of(changed)
    parts.outputs, parts.positions = list(old.outputs), dict(old.positions)
    if output in old.declared:
        producer = next(node for node in old.nodes if output in node.outputs)
        stated = old.declared[output]
        parts.declared |= {output: _left_by(producer, stated), new: replace(stated, binding_id=None)}
    return changed


def _left_by(producer: Node, output: TensorInfo) -> TensorInfo:
    """What stays with an output that loses its producer. Another format's op takes its dtype and scale along."""
    return TensorInfo(binding_id=output.binding_id) if producer.domain in FORMAT_DOMAINS else output


def taken_over(output: TensorInfo, source: TensorInfo | None) -> TensorInfo:
    """What is stated of a tensor that takes an output's name. Its own scale says what its values mean, so that wins."""
    if source is None:
        return output
    if source.quantization:
        return replace(source, binding_id=output.binding_id)
    return output if source.dtype is None else replace(output, dtype=source.dtype)


def without_tensors(graph: G, gone: Collection[str]) -> G:
    """The slots that read these tensors are left unconnected, and an output among them awaits another producer."""
    parts, lost = parts_of(graph), set(gone)

    def unplugged(node: Node) -> Node:
        if lost.isdisjoint(node.inputs):
            return node
        return replace(node, inputs=tuple("" if name in gone else name for name in node.inputs))

    return copied(
        graph,
        nodes=list(map(unplugged, parts.nodes)),
        inputs={name: info for name, info in parts.inputs.items() if name not in gone},
        constants={name: array for name, array in parts.constants.items() if name not in gone},
        overridable=[name for name in parts.overridable if name not in gone],
    )


def without_orphans(graph: G, former: Node) -> G:
    """Without the constants that `former` read, if nothing reads them any more."""
    orphans = {name for name in reads(former) if name in graph.constants}
    orphans.difference_update(parts_of(graph).outputs, *map(reads, graph.nodes))
    return without_tensors(graph, orphans) if orphans else graph


def without_node(graph: G, node: Node) -> G:
    """If the node has one input besides its weights, that input takes the place of its first output."""
    graph = copied(graph, nodes=[other for other in graph.nodes if other is not node])
    declared = parts_of(graph).declared
    declared |= {name: _left_by(node, declared[name]) for name in node.outputs if name in declared}
    connected = {name for name in node.inputs if name}
    sources = connected.difference(graph.constants) or connected
    gone = [name for name in node.outputs if name]
    if len(sources) == 1 and gone and gone[0] not in sources:
        graph = _joined(graph, sources.pop(), gone.pop(0))
    return without_orphans(without_tensors(graph, gone), node)


def _joined(graph: G, source: str, result: str) -> G:
    parts = parts_of(graph)
    if result not in parts.outputs:
        return rerouted(graph, result, source)
    is_computed = any(source in node.outputs for node in parts.nodes)
    if is_computed and source not in parts.outputs:
        # The net's interface stays: the source takes the output's name.
        declared = dict(parts.declared)
        if result in declared:
            declared[result] = taken_over(declared[result], declared.pop(source, None))
        return renamed(copied(graph, declared=declared), {source: result})
    outputs = [source if name == result else name for name in parts.outputs]
    return copied(rerouted(graph, result, source), outputs=outputs if parts.nested else list(dict.fromkeys(outputs)))


def with_node_renamed(graph: G, node: Node, name: str) -> G:
    positions = {
        ("node", name) if place == ("node", node.name) else place: point
        for place, point in parts_of(graph).positions.items()
    }
    nodes = [replace(node, name=name) if other is node else other for other in graph.nodes]
    return copied(graph, nodes=nodes, positions=positions)


def opened_for(graph: G, node: Node, readers: Collection[str] | None, spare: str) -> tuple[G, Node, int]:
    """The graph with its readers moved from the new node's first input to its first output; the node; and its place.

    If that moves an output of the net, the node takes over the output's name, and its input is called `spare`.
    """
    parts, source, result = parts_of(graph), node.inputs[0], node.outputs[0]
    position = next((at + 1 for at, other in enumerate(parts.nodes) if source in other.outputs), 0)
    if source in parts.outputs and not readers:
        if position:
            graph = detached_output(graph, source, spare)
            node = replace(reading(node, {source: spare}), outputs=(source, *node.outputs[1:]))
            source, result = spare, source
        else:
            graph = copied(graph, outputs=[result if name == source else name for name in parts.outputs])
    return rerouted(graph, source, result, readers), node, position


def refuse_cycle(graph: Graph, node: Node) -> None:
    for name in sorted(needed_for(graph, reads(node))[1].intersection(node.outputs)):
        raise InvalidError(f"it would read what is computed from its own output {name!r}")
