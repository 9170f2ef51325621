"""Shapes for every tensor of a net, and a reason for every node that cannot work."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TypeAlias

from opscope_engine.containers import when_present
from opscope_engine.errors import InvalidError, OpscopeError, UnsupportedError, placed
from opscope_engine.graph.scope import (
    FUNCTION_BODY,
    FUNCTION_FAMILY,
    UNKNOWN_FAMILY,
    Scope,
    missing_tensor,
    stated_around,
)
from opscope_engine.graph.structure import Graph, Node, captures, free_names, parts_of, stated_info
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.registry import DOMAINS, Domain
from opscope_engine.tensors import Array, Shape, TensorInfo

Path: TypeAlias = tuple[tuple[str, str], ...]
"""The way into a subgraph: for each level, the outer node's name and the name of its body."""

MAX_BODIES = 100_000
"""How many subgraphs and function calls one net may unfold to. A tiny file can ask for billions."""


@dataclass(eq=False)
class Analysis:
    """What is known of one graph before a run. Except for tensors, the keys are node names."""

    net: Graph
    scope: Scope
    outer: MutableMapping[str, Value] = field(default_factory=dict)
    unfolded: Iterator[int] = field(default_factory=count)
    values: dict[str, Value] = field(default_factory=dict)
    tensors: dict[str, TensorInfo] = field(default_factory=dict)
    problems: dict[str, OpscopeError] = field(default_factory=dict)
    families: dict[str, str] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    captures: dict[str, tuple[str, ...]] = field(default_factory=dict)
    bodies: dict[tuple[str, str], "Analysis"] = field(default_factory=dict)
    settled: dict[Node, tuple[str, Call, tuple[Value, ...]]] = field(default_factory=dict)
    """The family, call and outputs of each sound node without subgraphs, for the analysis after the next edit."""
    domains: dict[str, Domain] = field(default_factory=DOMAINS.copy)

    @property
    def is_outdated(self) -> bool:
        """Whether an op has been registered or unregistered since."""
        return self.domains != DOMAINS

    def inside(self, path: Path) -> "Analysis":
        return self.bodies[path[0]].inside(path[1:]) if path else self

    def everywhere(self, path: Path = ()) -> Iterator[tuple[Path, "Analysis"]]:
        """This graph and all those within it."""
        yield path, self
        for key, body in self.bodies.items():
            yield from body.everywhere((*path, key))

    @property
    def visible(self) -> MutableMapping[str, Value]:
        """The tensors that a subgraph of this graph may read."""
        return ChainMap(self.values, self.outer)

    def find(self, name: str) -> Value | None:
        return self.values.get(name) or self.outer.get(name)

    def define(self, name: str, value: Value, earlier: "Analysis | None" = None) -> None:
        stated, info = stated_info(self.net, name), None
        if earlier and earlier.values.get(name) is value:
            info = earlier.tensors[name]
        if info is None or info.quantization is not stated.quantization or info.binding_id != stated.binding_id:
            info = TensorInfo(value.shape, value.dtype, stated.quantization, stated.binding_id)
        self.values[name], self.tensors[name] = value, info

    def define_constant(self, name: str, array: Array, earlier: "Analysis | None" = None) -> None:
        known = earlier and earlier.values.get(name)
        self.define(name, known if known and known.data is array else Value(array.shape, array.dtype, array), earlier)

    def infer(self, node: Node) -> tuple[Value, ...]:
        """The node's outputs, or the cause of its fault as an error."""
        self.families[node.name] = UNKNOWN_FAMILY
        self.captures[node.name] = captures(node)
        graphs, inner = self.scope.bodies(node)
        bodies = {name: _Body(graph, self, (node.name, name), inner) for name, graph in graphs.items()}
        try:
            return self._infer(node, bodies)
        finally:
            # A faulty node's subgraphs can still be drawn.
            for body in bodies.values():
                if body.key not in self.bodies:
                    body.infer([Value()] * body.input_count)

    def _infer(self, node: Node, bodies: Mapping[str, "_Body"]) -> tuple[Value, ...]:
        is_call = self.scope.is_call(node)
        self.families[node.name] = FUNCTION_FAMILY if is_call else self.scope.declaration(node).family
        for name in (*node.inputs, *self.captures[node.name]):
            if name and self.find(name) is None:
                raise missing_tensor(name)
        inputs = [self.find(name) if name else None for name in node.inputs]
        if is_call:
            outputs = bodies[FUNCTION_BODY].infer([value for value in inputs if value])
            # Unlike a branch, a function's body always runs: a fault in it is the caller's too.
            for problem in self.bodies[node.name, FUNCTION_BODY].problems.values():
                raise type(problem)(f"in its body, {problem}")
            return outputs
        call = self.scope.call(self.net, node, inputs, bodies.__getitem__)
        outputs = self.scope.declaration(node).infer(call)
        self.calls[node.name] = call
        if not bodies:
            self.settled[node] = self.families[node.name], call, outputs
        return outputs

    def recall(self, node: Node, earlier: "Analysis") -> tuple[Value, ...] | None:
        """What `infer` gave in an earlier analysis, if the node reads what it read then."""
        if (known := earlier.settled.get(node)) is None:
            return None
        family, call, outputs = known
        if call.stated and (call.quantizations, call.stated) != stated_around(self.net, node):
            return None
        for name, value in zip(node.inputs, call.inputs, strict=True):
            if name and (now := self.find(name)) is not value and not _alike(now, value):
                return None
        self.families[node.name], self.calls[node.name], self.captures[node.name] = family, call, ()
        self.settled[node] = known
        return outputs

    def record(self, node: Node, outputs: Sequence[Value], earlier: "Analysis | None" = None) -> None:
        for name, value in zip(node.outputs, outputs, strict=True):
            if name:
                self.define(name, value, earlier)

    def forget(self, node: Node) -> None:
        """Undo `infer` for a node that does not join the net after all."""
        for by_node in (self.families, self.captures, self.calls):
            by_node.pop(node.name, None)
        for key in [key for key in self.bodies if key[0] == node.name]:
            del self.bodies[key]


@dataclass(frozen=True, eq=False)
class UnseenBody:
    """A subgraph's inputs and outputs alone: enough for a control op's rule to check its own arguments."""

    graph: Graph

    @property
    def input_count(self) -> int:
        return len(parts_of(self.graph).inputs)

    @property
    def output_count(self) -> int:
        return len(parts_of(self.graph).outputs)

    def infer(self, inputs: Sequence[Value]) -> tuple[Value, ...]:
        return (Value(),) * self.output_count


@dataclass(frozen=True, eq=False)
class _Body(UnseenBody):
    """A subgraph whose nodes are inferred too."""

    around: Analysis
    key: tuple[str, str]
    scope: Scope

    def infer(self, inputs: Sequence[Value]) -> tuple[Value, ...]:
        if next(self.around.unfolded) >= MAX_BODIES:
            raise UnsupportedError(f"the net unfolds to more than {MAX_BODIES:,} subgraphs and function calls")
        parts = parts_of(self.graph)
        if len(inputs) != len(parts.inputs):
            raise InvalidError(f"its subgraph {self.key[1]!r} takes {len(parts.inputs)} inputs, not {len(inputs)}")
        is_function = len(self.scope.callers) > len(self.around.scope.callers)
        outer = {} if is_function else self.around.visible
        given = {
            name: Value(value.shape, when_present(info.dtype) if value.dtype is None else value.dtype, value.data)
            for (name, info), value in zip(parts.inputs.items(), inputs, strict=True)
        }
        analysis = _fill(Analysis(self.graph, self.scope, outer, self.around.unfolded), given)
        self.around.bodies[self.key] = analysis
        return tuple(analysis.find(name) or Value() for name in parts.outputs)


def analyse(
    net: Graph,
    inputs: Mapping[str, TensorInfo] | None = None,
    *,
    outer: MutableMapping[str, Value] | None = None,
    earlier: Analysis | None = None,
) -> Analysis:
    """Infer the whole net. `inputs` narrows the declared inputs, usually to the sizes of one run.

    `outer` holds the tensors around a subgraph; without it, those that it reads count as unknown. `earlier` is an
    analysis from before an edit, which spares the work on the nodes that the edit has not reached.
    """
    parts = parts_of(net)
    infos = {name: (inputs or {}).get(name, info) for name, info in parts.inputs.items()}
    if outer is None:
        outer = dict.fromkeys(free_names(net), Value()) if parts.nested else {}
    scope, values = Scope.of(net), {name: value_of(info) for name, info in infos.items()}
    if earlier and (earlier.scope != scope or earlier.is_outdated):
        earlier = None
    return _fill(Analysis(net, scope, outer), values, earlier)


def value_of(info: TensorInfo) -> Value:
    return Value(info.shape, when_present(info.dtype))


def _alike(a: Value | None, b: Value | None) -> bool:
    if a is b or a is None or b is None:
        return a is b
    if a.data is not b.data or a.shape != b.shape or (a.dtype is None) != (b.dtype is None) or a.dtype != b.dtype:
        return False
    # A formula equals the plain symbol that has its text, but knows more.
    return all(type(x) is type(y) for x, y in zip(a.shape or (), b.shape or (), strict=True))


def _fill(analysis: Analysis, inputs: Mapping[str, Value], earlier: Analysis | None = None) -> Analysis:
    parts = parts_of(analysis.net)
    for name, value in inputs.items():
        analysis.define(name, value)
    for name, array in parts.constants.items():
        analysis.define_constant(name, array, earlier)
    for node in parts.nodes:
        try:
            outputs = (analysis.recall(node, earlier) if earlier else None) or analysis.infer(node)
        except OpscopeError as error:
            analysis.problems[node.name] = placed(error, node.name, node.op)
            outputs = tuple(value_of(parts.declared.get(name, TensorInfo())) for name in node.outputs)
        analysis.record(node, outputs, earlier)
    return analysis


def completed(first: TensorInfo, second: TensorInfo) -> TensorInfo:
    """`first`, with its gaps filled from `second` unless the two contradict each other."""
    if not compatible(first, second):
        return first
    shape: Shape | None = second.shape if first.shape is None else first.shape
    if first.shape is not None and second.shape is not None:
        shape = tuple(b if a is None else a for a, b in zip(first.shape, second.shape, strict=True))
    return replace(first, shape=shape, dtype=second.dtype if first.dtype is None else first.dtype)


def compatible(a: TensorInfo, b: TensorInfo) -> bool:
    """Whether one tensor could fit both. A symbol may stand for any size."""
    if a.dtype is not None and b.dtype is not None and a.dtype != b.dtype:
        return False
    if a.shape is None or b.shape is None:
        return True
    return len(a.shape) == len(b.shape) and all(
        x == y for x, y in zip(a.shape, b.shape, strict=True) if isinstance(x, int) and isinstance(y, int)
    )
