"""What the graph's panel says of a node, a tensor, a folded scope or a whole graph. Every value is text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from opscope.state.quantised import range_text, scales_text
from opscope.state.statistics import elided, exact_text, glance_at, short_text, stated_text, statistics_of
from opscope.views.graph.diagram import Box
from opscope.views.graph.palette import tint_of
from opscope.views.graph.scene import cause_of, info_of
from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Analysis, Node
from opscope_engine.graph.signatures import signature_names
from opscope_engine.graph.structure import Graph, parts_of, tensors_read
from opscope_engine.tensors import Array, TensorInfo
from opscope_engine.units import bytes_text, counted

MOST_ROWS = 40
LISTED_VALUES = 8


@dataclass(frozen=True)
class Row:
    """`link` says what a click on `text` does: select that node or tensor, open that body, or fold that scope."""

    label: str
    text: str
    link: Literal["node", "tensor", "body", "scope"] | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Section:
    title: str
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Details:
    kind: Literal["graph", "node", "tensor", "fold"]
    title: str
    name: str
    sections: tuple[Section, ...]
    colour: str | None = None
    problem: str | None = None


def graph_details(analysis: Analysis) -> Details:
    net = analysis.net
    weights = net.constants.values()
    size = f"{counted(sum(array.size for array in weights), 'value')}, {bytes_text(sum(a.nbytes for a in weights))}"
    opsets = ", ".join(f"{domain or 'ONNX'} {version}" for domain, version in net.opsets.items())
    facts = [Row("nodes", f"{len(net.nodes):,}"), Row("weights", size), Row("opset", opsets or "as its outer graph")]
    known_as = signature_names(net)
    faults = [Row("", node.name, "node", (cause,)) for node in net.nodes if (cause := cause_of(analysis, node))]
    sections = _sections(
        ("Summary", facts),
        ("Faults", faults),
        ("Inputs", [_tensor_row(analysis, known_as.get(name, ""), name) for name in net.inputs]),
        ("Outputs", [_tensor_row(analysis, known_as.get(name, ""), name) for name in parts_of(net).outputs]),
        ("Ops", _op_counts(net.nodes)),
        ("Metadata", [Row(key, elided(value)) for key, value in net.metadata.items()]),
    )
    return Details("graph", "Graph", net.name, sections)


def node_details(analysis: Analysis, node: Node, scopes: Sequence[str]) -> Details:
    input_slots, output_slots = _slot_names(analysis, node)
    read = [(slot, name) for slot, name in zip(input_slots, node.inputs, strict=True) if name]
    read += [("captured", name) for name in tensors_read(node) if name not in node.inputs]
    written = [(slot, name) for slot, name in zip(output_slots, node.outputs, strict=True) if name]
    weights = {name for _, name in read if _constant(analysis, name) is not None}
    bodies = [
        Row("open", name, "body", (counted(len(body.net.nodes), "node"),))
        for (owner, name), body in analysis.bodies.items()
        if owner == node.name
    ]
    attributes = [Row(name, _value_text(value)) for name, value in node.attrs.items() if not isinstance(value, Graph)]
    sections = _sections(
        ("Subgraphs", bodies),
        ("Attributes", attributes),
        ("Inputs", [_tensor_row(analysis, slot, name) for slot, name in read if name not in weights]),
        ("Weights", [_tensor_row(analysis, slot, name) for slot, name in read if name in weights]),
        ("Outputs", [_tensor_row(analysis, slot, name) for slot, name in written]),
        ("Scopes", [Row("fold", scope, "scope") for scope in scopes]),
    )
    title = f"{node.domain}.{node.op}" if node.domain else node.op
    colour = tint_of(analysis.families[node.name]).colour
    return Details("node", title, node.name, sections, colour, cause_of(analysis, node))


def tensor_details(analysis: Analysis, name: str) -> Details:
    net, info = analysis.net, info_of(analysis, name)
    constant = _constant(analysis, name)
    facts = [Row("type", str(info))]
    if alias := signature_names(net).get(name):
        facts.append(Row("in signature", alias))
    if constant is not None:
        facts.append(Row("values", values_text(constant)))
    if (pairs := info.quantization) is not None:
        facts.append(Row("scale", range_text(pairs.scale, _value_text)))
        facts.append(Row("zero point", range_text(pairs.zero_point, str)))
        if len(pairs.scale) > 1:
            facts.append(Row("channels", f"{len(pairs.scale):,} along axis {pairs.axis}"))
    sections = _sections(
        ("Summary", facts),
        ("Written by", [Row(node.op, node.name, "node") for node in net.nodes if name in node.outputs]),
        ("Read by", [Row(node.op, node.name, "node") for node in net.nodes if name in tensors_read(node)]),
    )
    roles = {"Input": name in net.inputs, "Output": name in parts_of(net).outputs, "Weight": constant is not None}
    title = next((role for role, holds in roles.items() if holds), "Tensor")
    problem = None if analysis.find(name) else "it is no input, no constant and no output of a node"
    return Details("tensor", title, name, sections, problem=problem)


def fold_details(analysis: Analysis, fold: Box, scopes: Sequence[str]) -> Details:
    """`scopes` are those around the fold."""
    nodes, inside = analysis.net.nodes, set(fold.nodes)
    members = [nodes[index] for index in fold.nodes]
    made = dict.fromkeys(name for node in members for name in node.outputs if name)
    read = dict.fromkeys(name for node in members for name in tensors_read(node) if name not in made)
    wanted = {name for index, node in enumerate(nodes) if index not in inside for name in tensors_read(node)}
    wanted.update(parts_of(analysis.net).outputs)
    sections = _sections(
        ("Inputs", [_tensor_row(analysis, "", name) for name in read if _constant(analysis, name) is None]),
        ("Outputs", [_tensor_row(analysis, "", name) for name in made if name in wanted]),
        ("Ops", _op_counts(members)),
        ("Scopes", [Row("fold", scope, "scope") for scope in scopes]),
    )
    return Details("fold", counted(len(members), "node"), fold.name, sections)


def values_text(array: Array) -> str:
    """A few values in full, or else the range and mean of the finite ones."""
    if array.size > LISTED_VALUES and (glance := glance_at(array)).low is not None:
        if glance.nonfinite or array.dtype != np.float32:
            mean = statistics_of(array).mean
        else:
            # The panel follows every step, and this is several times quicker on a large weight.
            mean = float(array.mean(dtype=np.float64))
        figures = [f"min {short_text(glance.low)}", f"max {short_text(glance.high)}", f"mean {short_text(mean)}"]
        return ", ".join(figures + [f"has {kind}" for kind in glance.nonfinite])
    listed = [exact_text(value) for value in array.flat[:LISTED_VALUES]] + ["…"] * (array.size > LISTED_VALUES)
    return elided(f"[{', '.join(listed)}]" if array.ndim else listed[0])


def _sections(*titled: tuple[str, list[Row]]) -> tuple[Section, ...]:
    def capped(rows: list[Row]) -> list[Row]:
        return rows if len(rows) <= MOST_ROWS else [*rows[:MOST_ROWS], Row("", f"and {len(rows) - MOST_ROWS:,} more")]

    return tuple(Section(title, tuple(capped(rows))) for title, rows in titled if rows)


def _op_counts(nodes: Sequence[Node]) -> list[Row]:
    return [Row(f"{count:,} ×", op) for op, count in Counter(node.op for node in nodes).most_common()]


def _constant(analysis: Analysis, name: str) -> Array | None:
    if name in analysis.values:
        return analysis.net.constants.get(name)
    outer = analysis.outer.get(name)
    return outer.data if outer and outer.data is not None and outer.data.dtype == outer.dtype else None


def _tensor_row(analysis: Analysis, label: str, name: str) -> Row:
    constant, info = _constant(analysis, name), info_of(analysis, name)
    values = () if constant is None else (values_text(constant),)
    scales = () if info.quantization is None else (scales_text(info.quantization),)
    return Row(label, name, "tensor", (str(info), *values, *scales))


def _slot_names(analysis: Analysis, node: Node) -> tuple[list[str], list[str]]:
    """The op's own names for the node's inputs and outputs, or their positions where it has none."""

    def names(slots: Sequence[Any], count: int) -> list[str]:
        named = [slot.name for slot in slots if not slot.variadic][:count]
        return named + [str(position) for position in range(len(named), count)]

    try:
        declaration = analysis.scope.declaration(node)
    except OpscopeError:
        return names((), len(node.inputs)), names((), len(node.outputs))
    return names(declaration.inputs, len(node.inputs)), names(declaration.outputs, len(node.outputs))


def _value_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{TensorInfo(value.shape, value.dtype)} {values_text(value)}"
    if isinstance(value, tuple | list):
        most = 2 * LISTED_VALUES
        rest = [f"… {len(value):,} in all"] if len(value) > most else []
        return f"[{', '.join([_value_text(item) for item in value[:most]] + rest)}]"
    if isinstance(value, float):
        return stated_text(value)
    return elided(str(value))
