"""A graph made ready to run: what can be worked out once, before any shape is known."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from opscope_engine.backends.protocol import Kernel, Tensor
from opscope_engine.errors import OpscopeError
from opscope_engine.graph.scope import FUNCTION_FAMILY, UNKNOWN_FAMILY, Scope
from opscope_engine.graph.structure import Graph, Node, captures, free_names, parts_of, subgraphs
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.runners import RUNNERS, VARIABLE_NAMES
from opscope_engine.ops.variables import Updating


@dataclass(eq=False)
class Binding:
    """A node, checked for one set of input shapes."""

    call: Call
    outputs: tuple[Value, ...]
    flops: int
    size: int
    """Of its outputs, in bytes."""
    folds: bool
    kernel: Kernel | None = None
    folded: list[Tensor | None] | None = None
    stays_packed: bool = False
    """Whether it is computed in every run though it could be folded, since its result is much larger."""


@dataclass(eq=False)
class Instruction:
    graph: Graph
    node: Node
    scope: Scope
    family: str
    reads: frozenset[int]
    """The inputs whose contents decide the output shapes."""
    is_control: bool
    """Whether it runs subgraphs, or works on variables, instead of a kernel."""
    captures: tuple[str, ...]
    steady: frozenset[str]
    """Those of its inputs and captures that are constants, or computed from constants alone."""
    repeats: bool
    """Whether the same inputs give the same outputs."""
    foldable: bool
    """Whether its outputs are the same in every run."""
    last_uses: list[str] = field(default_factory=list)
    bindings: dict[Hashable, Binding] = field(default_factory=dict)
    is_weight: bool = False
    """Whether it is foldable, and only the right side of one MatMul reads it."""
    kind: int | None = None
    """The binder's number for nodes that are alike."""

    @cached_property
    def bodies(self) -> dict[str, "Plan"]:
        graphs, inner = self.scope.bodies(self.node)
        if not self.scope.is_call(self.node):
            return {name: Plan(graph, inner, self.steady, updates=True) for name, graph in graphs.items()}
        [(name, graph)] = graphs.items()
        arguments = zip(graph.inputs, filter(None, self.node.inputs), strict=True)
        return {name: Plan(graph, inner, [formal for formal, actual in arguments if actual in self.steady], True)}


class Plan:
    """`steady` names the tensors from outside that never change: captured ones, or a function's arguments.

    With `updates`, a node that overwrites a constant has it among its outputs too, and `variables` names those.
    """

    def __init__(
        self, graph: Graph, scope: Scope, steady: Collection[str] = (), is_function: bool = False, updates: bool = False
    ) -> None:
        parts = parts_of(graph)
        self.graph = graph
        self.inputs = tuple(parts.inputs)
        self.outputs = tuple(parts.outputs)
        self.constants = parts.constants
        self.captured = () if is_function else free_names(graph)
        self.steady = tuple(name for name in steady if is_function or name in self.captured)
        known = {*parts.constants, *self.steady}
        nodes = [_with_updates(node, scope, parts.constants) for node in parts.nodes] if updates else parts.nodes
        added = (name for old, new in zip(parts.nodes, nodes, strict=True) for name in new.outputs[len(old.outputs) :])
        self.variables = tuple(dict.fromkeys(filter(None, added)))
        known.difference_update(self.variables)
        self.recent: tuple[tuple[Hashable, ...], ...] = ()
        """The schedule keys of its last few plain runs."""
        self.instructions = []
        for node in nodes:
            self.instructions.append(instruction := _instruction(graph, node, scope, known))
            if instruction.foldable:
                known.update(node.outputs)

        last_users = {
            name: instruction
            for instruction in self.instructions
            for name in (*instruction.node.inputs, *instruction.captures, *instruction.node.outputs)
        }
        needed_at_the_end = {"", *self.outputs, *self.variables}
        for name, instruction in last_users.items():
            if name not in needed_at_the_end:
                instruction.last_uses.append(name)

        reads = Counter(name for each in self.instructions for name in (*each.node.inputs, *each.captures))
        weights = {name for node in nodes if node.op == "MatMul" for name in node.inputs[1:] if reads[name] == 1}
        weights -= needed_at_the_end
        for instruction in self.instructions:
            instruction.is_weight = instruction.foldable and not weights.isdisjoint(instruction.node.outputs)


def variable_names(plan: Plan) -> Iterator[str]:
    """Those that the nodes of a graph and its subgraphs name. One may come more than once."""
    for instruction in plan.instructions:
        node = instruction.node
        if name_of := VARIABLE_NAMES.get((node.domain, node.op)):
            yield name_of(node.attrs)
        for key in subgraphs(node):
            yield from variable_names(instruction.bodies[key])


def _with_updates(node: Node, scope: Scope, constants: Collection[str]) -> Node:
    try:
        declaration = scope.declaration(node)
    except OpscopeError:
        return node
    if not isinstance(declaration, Updating) or len(node.outputs) != len(declaration.outputs):
        return node
    updated = [name if name in constants else "" for at, name in enumerate(node.inputs) if at in declaration.updates]
    return replace(node, outputs=(*node.outputs, *updated)) if len(updated) == len(declaration.updates) else node


def _instruction(graph: Graph, node: Node, scope: Scope, known: set[str]) -> Instruction:
    family, reads, repeats = FUNCTION_FAMILY, frozenset[int](), False
    if not scope.is_call(node):
        try:
            declaration = scope.declaration(node)
            family, reads, repeats = declaration.family, declaration.reads, not declaration.random
        except OpscopeError:
            # Binding raises this again when the run arrives here.
            family = UNKNOWN_FAMILY
    is_control = scope.is_call(node) or bool(subgraphs(node)) or (node.domain, node.op) in RUNNERS
    captured = captures(node)
    steady = frozenset(known.intersection((*node.inputs, *captured)))
    foldable = repeats and not is_control and all(name in steady for name in node.inputs if name)
    return Instruction(graph, node, scope, family, reads, is_control, captured, steady, repeats, foldable)
