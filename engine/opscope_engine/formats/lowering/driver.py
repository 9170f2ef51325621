"""Runs a format's rules over a net, and checks what they make."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from opscope_engine.errors import FormatError, OpscopeError, placed
from opscope_engine.formats.lowering.builder import Builder
from opscope_engine.graph import Net, Node
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import from_parts, reading

_Made = Mapping[Node, Sequence[Node]]


def lower(b: Builder, foreign: Sequence[Node] | None = None) -> Net:
    """The builder's net with the format's ops in the place of the `foreign` nodes: by default, all of other domains.

    Tensors keep their names and shapes. Of the ops that stand for a node, the last that does its work has its name.
    """
    net, parts, made = b.net, b.parts, {}
    used = {*parts.outputs, *(name for node in net.nodes for name in node.inputs if name)}
    for node in [node for node in net.nodes if node.domain != b.domain] if foreign is None else foreign:
        try:
            made[node] = _ops_for(b, node, used)
        except OpscopeError as error:
            raise (error if error.node else placed(FormatError(str(error)), node.name, node.op)) from None

    # Drop what nothing came to need, such as a conversion back to ONNX's layout, or a weight in that layout.
    needed = {*parts.outputs, *(net.constants.keys() - used)}
    for node in reversed(net.nodes):
        for op in reversed(made.get(node, [node])):
            if op.name == node.name or not needed.isdisjoint(op.outputs):
                parts.nodes.append(op)
                needed.update(op.inputs)
    parts.nodes.reverse()
    parts.constants = {name: array for name, array in parts.constants.items() if name in needed}
    return _checked(b, from_parts(Net, parts), made)


def _ops_for(b: Builder, node: Node, used: Set[str]) -> list[Node]:
    if node.domain not in ("", "ai.onnx") or b.analysis.scope.is_call(node):
        raise FormatError(f"it is an op of the domain {node.domain!r}, which {b.runtime} cannot hold")
    if problem := b.analysis.problems.get(node.name):
        raise FormatError(f"it cannot work, so it has no counterpart in {b.runtime}: {problem}")
    if node.name not in b.analysis.calls:
        raise FormatError(f"{b.runtime} has no counterpart of this op")
    b.begin(node)
    if b.may_fold(node.op, node.outputs) and _folded(b):
        return []
    b.check()
    results = b.apply(b.call, node.outputs)
    if not any(results[0] in op.outputs for op in b.made):
        # Only an op's output can take another name.
        copy = replace(b.call, op="Identity", attrs={}, inputs=(b.values[results[0]],), input_names=(results[0],))
        results = b.apply(copy, node.outputs)
    for position, name in enumerate(node.outputs[len(results) :], len(results)):
        b.require(
            name not in used, f"counterpart of its output {position}, and gives only {len(results)} of its outputs"
        )
    principal = next((op for op in reversed(b.made) if op.name not in b.conversions), b.made[-1])
    names = {b.delivered(result, name): name for result, name in zip(results, node.outputs, strict=False) if name}
    return [
        replace(
            reading(op, names),
            name=node.name if op is principal else op.name,
            outputs=tuple(names.get(name, name) for name in op.outputs),
        )
        for op in b.made
    ]


def _folded(b: Builder) -> bool:
    known = {name: b.values[name].data for name in b.outputs if name}
    if b.op == "Constant" and isinstance(b.node.attrs.get("value"), np.ndarray):
        known = dict.fromkeys(known, b.node.attrs["value"])
    fixed = {name: data for name, data in known.items() if data is not None and data.dtype != object}
    if len(fixed) < len(known):
        return False
    for name, data in fixed.items():
        b.store(name, data)
    return True


def _checked(b: Builder, result: Net, made: _Made) -> Net:
    """Ops that do not give their node's shapes and dtypes are never written."""
    problems, got, wanted = result.problems, result.tensors, b.net.tensors
    for node, ops in made.items():
        causes = [problems[op.name] for op in ops if op.name in problems]
        for name in filter(got.__contains__, node.outputs):
            if not any(
                compatible(got[name], replace(wanted[name], dtype=held)) for held in b.holds(wanted[name].dtype)
            ):
                causes.append(f"they give {got[name]}, not {wanted[name]}")
        if causes:
            raise placed(FormatError(f"{b.runtime}'s ops cannot stand in for it: {causes[0]}"), node.name, node.op)
    return result
