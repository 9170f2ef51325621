"""A file lists its subgraphs by name, and wires them to an op by their tensors' names. A node goes by position."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from opscope_engine.errors import FormatError
from opscope_engine.formats.mnn.passthrough import EXTRA, Fields, opened, packed
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import Graph, copied, parts_of, subgraphs
from opscope_engine.ops.mnn.control import BODIES, BRANCH_INPUTS
from opscope_engine.ops.mnn.parameters import op_table

_ALIASES = ("aliases_inputs", "aliases_outputs")


def has_bodies(node: Node) -> bool:
    """TensorFlow's form of `While`, with a `cond_graph`, keeps its subgraphs among the passthrough fields."""
    names = BODIES.get(node.op, ())
    return bool(names) and all(name in node.attrs for name in names) and "cond_graph" not in node.attrs


def with_bodies(node: Node, body_named: Callable[[str], Net]) -> Node:
    attrs = dict(node.attrs) | {key: body_named(node.attrs[key]) for key in BODIES[node.op]}
    if node.op != "If":
        return replace(node, attrs=attrs)
    op = opened(op_table(), node._extras[EXTRA])
    inputs, outputs = ([entry.get("data", []) for entry in op["main"].pop(field, ())] for field in _ALIASES)
    positions = {name: position for position, names in enumerate(inputs) for name in names}
    for side, key in enumerate(BODIES["If"]):
        parts = parts_of(attrs[key])
        results = [pair[side] if len(pair) == 2 else "" for pair in outputs] or parts.outputs
        if not positions.keys() >= parts.inputs.keys() or not set(parts.outputs).issuperset(results):
            raise FormatError(f"its aliases do not name the inputs and outputs of its subgraph {parts.name!r}")
        attrs[key] = attrs[key] if results == parts.outputs else copied(attrs[key], outputs=results)
        if (taken := tuple(positions[name] for name in parts.inputs)) != tuple(range(1, len(node.inputs))):
            attrs[BRANCH_INPUTS[key]] = taken
    return replace(node, attrs=attrs, _extras={**node._extras, EXTRA: packed(op_table(), op)})


def without_bodies(node: Node, write_body: Callable[[Graph], str]) -> tuple[Node, Fields]:
    """The node with its subgraphs' names, and the further fields of its parameter table."""
    bodies = subgraphs(node)
    if not bodies:
        return node, {}
    attrs = {name: value for name, value in node.attrs.items() if name not in BRANCH_INPUTS.values()}
    named = replace(node, attrs=attrs | {key: write_body(body) for key, body in bodies.items()})
    return named, _aliases(node, bodies) if node.op == "If" else {}


def _aliases(node: Node, bodies: Mapping[str, Graph]) -> Fields:
    if bodies.keys() != set(BODIES["If"]):
        raise FormatError("it needs a then_graph and an else_graph")
    positions: dict[str, int] = {}
    for key, body in bodies.items():
        taken = node.attrs.get(BRANCH_INPUTS[key], range(1, len(node.inputs)))
        if len(taken) != len(body.inputs) or len(parts_of(body).outputs) != len(node.outputs):
            raise FormatError(f"its {key} must take {len(taken)} inputs, and give {len(node.outputs)} outputs")
        for name, position in zip(body.inputs, taken, strict=True):
            if positions.setdefault(name, position) != position or not 0 <= position < len(node.inputs):
                raise FormatError(f"MNN goes by names, so {name!r} must be the same one of its inputs in both branches")
    inputs = [[name for name, at in positions.items() if at == position] for position in range(len(node.inputs))]
    outputs = zip(*(parts_of(bodies[key]).outputs for key in BODIES["If"]), strict=True)
    return {
        field: [{"data": list(names) or None} for names in lists]
        for field, lists in zip(_ALIASES, (inputs, outputs), strict=True)
    }
