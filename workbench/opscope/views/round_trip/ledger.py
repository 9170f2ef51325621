"""Two nets or scopes value by value, in text that is exact: what a round trip lists under its verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from opscope.state.document import GraphPath, Selection
from opscope.state.statistics import exact_text, is_real, short_text, stated_text
from opscope.views.diff.changes import subject_of
from opscope_engine.graph import Net, Node
from opscope_engine.graph.diff import Change, array_change
from opscope_engine.graph.structure import Graph, parts_of, subgraphs
from opscope_engine.tensors import Array, TensorInfo

LISTED_VALUES = 8
ROUNDED_DIGITS = 3
LONGEST_TEXT = 300

_Key: TypeAlias = tuple[str, Selection]
_ROLES = ("input", "output", "tensor", "constant", "node")


@dataclass(frozen=True)
class Line:
    """`before` or `after` is `None` where the thing is absent. `change` is empty if it came back the same."""

    role: str
    name: str
    before: str | None
    after: str | None
    change: str = ""
    target: Selection | None = None
    memory: tuple[str, ...] = ()
    """For a `Scope`: where the array lies after each way of restoring it."""
    rounded: str = ""
    """For a run's result, whose last bits depend on the processor: the values that a repr can state."""


def net_lines(before: Net, after: Net | None, changes: Sequence[Change]) -> list[Line]:
    old, new = dict(_described(before, ())), dict(_described(after, ())) if after else {}
    details: dict[tuple[str, Selection | None], list[str]] = defaultdict(list)
    lines = []
    for change in changes:
        key = change.subject, subject_of(change)
        if key in old or key in new:
            details[key].append(change.detail if change.kind == "changed" else change.kind)
        else:
            lines.append(Line(change.subject, change.name, None, None, str(change)))
    for key in sorted({**old, **new}, key=lambda key: _ROLES.index(key[0])):
        role, target = key
        name = " › ".join([*(f"{node} {body}" for node, body in target.path), target.name])
        role = "weight" if role == "constant" else role
        lines.append(Line(role, name, old.get(key), new.get(key), "; ".join(details[key]), target))
    return lines


def array_lines(role: str, before: Mapping[str, Array], after: Mapping[str, Array] | None) -> list[Line]:
    """`after` is `None` where there is nothing to compare with."""
    lines = []
    for name in {**before, **(after or {})}:
        old, new = before.get(name), None if after is None else after.get(name)
        if after is None:
            change = ""
        else:
            change = "added" if old is None else "removed" if new is None else array_change(old, new)
        old_text, new_text = (None if array is None else _value_text(array) for array in (old, new))
        rounded = _rounded_text(before[name] if new is None else new) if role == "result" else ""
        lines.append(Line(role, name, old_text, new_text, change, Selection("tensor", name), rounded=rounded))
    return lines


def _described(graph: Graph, path: GraphPath) -> Iterator[tuple[_Key, str]]:
    parts = parts_of(graph)
    outputs = graph.outputs if isinstance(graph, Net) and not path else {}
    infos = {
        "input": parts.inputs,
        "output": {name: outputs.get(name) or parts.declared.get(name, TensorInfo()) for name in parts.outputs},
        "tensor": {n: info for n, info in parts.declared.items() if info.quantization and n not in parts.outputs},
    }
    for role, named in infos.items():
        yield from (((role, Selection("tensor", name, path)), _info_text(info)) for name, info in named.items())
    for name, array in parts.constants.items():
        yield ("constant", Selection("tensor", name, path)), _value_text(array)
    for node in parts.nodes:
        yield ("node", Selection("node", node.name, path)), _node_text(node)
        for attribute, body in subgraphs(node).items():
            yield from _described(body, (*path, (node.name, attribute)))


def _info_text(info: TensorInfo) -> str:
    facts = [] if info.shape is None and info.dtype is None else [str(info)]
    if quantization := info.quantization:
        for label, values in (("scale", quantization.scale), ("zero point", quantization.zero_point)):
            facts.append(f"{label} {_value_text(values[0] if len(values) == 1 else values)}")
        facts += [] if quantization.axis is None else [f"along axis {quantization.axis}"]
    facts += [] if info.binding_id is None else [f"binding id {info.binding_id}"]
    return ", ".join(facts) or "no stated type"


def _node_text(node: Node) -> str:
    attributes = [f"{name}={_value_text(value)}" for name, value in node.attrs.items()]
    op = f"{node.domain}.{node.op}" if node.domain else node.op
    return _cut(f"{op}({', '.join([*node.inputs, *attributes])}) → {', '.join(node.outputs)}")


def _value_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        values = _listing([exact_text(item) for item in value.flat[:LISTED_VALUES]], value.size)
        return _cut(f"{TensorInfo(value.shape, value.dtype)}: {values}")
    if isinstance(value, tuple):
        return _listing([_value_text(item) for item in value[:LISTED_VALUES]], len(value))
    if isinstance(value, float):
        return stated_text(value)
    return "a subgraph" if isinstance(value, Graph) else _cut(exact_text(value))


def _rounded_text(array: Array) -> str:
    shown = array.flat[:LISTED_VALUES]
    texts = [short_text(item, ROUNDED_DIGITS) if is_real(array.dtype) else exact_text(item) for item in shown]
    return _cut(f"{TensorInfo(array.shape, array.dtype)}: {_listing(texts, array.size)}")


def _listing(texts: list[str], count: int) -> str:
    return f"[{', '.join(texts + ['…'] * (count > len(texts)))}]"


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
