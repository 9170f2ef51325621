"""A node from the arguments of `Net.add` and its kin. Nothing here changes the net."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from opscope_engine import ops
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.graph import arguments, nesting
from opscope_engine.graph.editing import Editable
from opscope_engine.graph.structure import (
    G,
    Graph,
    Node,
    copied,
    free_names,
    function_key,
    names_in_use,
    parts_of,
    renamed,
    subgraphs,
    unused_name,
)
from opscope_engine.ops.attributes import coerce
from opscope_engine.ops.declarations import literal_dtype
from opscope_engine.ops.registry import homes_of
from opscope_engine.tensors import Array

_NEW_DOMAIN_VERSION = 1


def resolved(net: Editable, tensor: str) -> str:
    """The present name of a tensor that `Net.output` may have renamed."""
    arguments.checked_name(tensor, "a tensor")
    return tensor if net._analysis.find(tensor) else net._history.former_names.get(tensor, tensor)


def existing(net: Editable, tensor: str) -> str:
    tensor = resolved(net, tensor)
    if net._analysis.find(tensor) is None:
        raise InvalidError(f"the net has no tensor {tensor!r}")
    return tensor


def free(net: Editable, tensor: str) -> str:
    if net._analysis.find(arguments.checked_name(tensor, "a tensor")):
        raise InvalidError(f"the net already has a tensor named {tensor!r}")
    return tensor


def fresh(net: Editable, wish: str, besides: Collection[str] = ()) -> str:
    """A tensor name like `wish` that nothing in the net, or in its subgraphs, has or awaits."""
    others = dict.fromkeys([*net._dangling, *nesting.inner_names(net._analysis), *besides])
    return unused_name(wish, ChainMap[str, Any](net._analysis.visible, others))


def domain_argument(node: Node) -> str:
    """The `domain` with which `Net.add` makes this node again. Left out, it would be guessed for an unknown op."""
    return node.domain or ("" if homes_of(node.op) in ([], [""]) else "ai.onnx")


def node_name(net: Editable, name: str | None, op: str) -> str:
    taken = net._analysis.families
    if name is None:
        return unused_name(arguments.checked_name(op, "an op").lower(), taken, start=len(taken))
    if arguments.checked_name(name, "a node") in taken:
        raise InvalidError(f"the net already has a node named {name!r}")
    return name


@dataclass(eq=False)
class NodeBuilder:
    """A node on its way into `net`, with the constants and the opset that it brings along."""

    net: Editable
    node: Node
    constants: dict[str, Array] = field(default_factory=dict)
    opsets: dict[str, int] = field(default_factory=dict)
    declaration: ops.Declaration | None = None

    @classmethod
    def of(cls, net: Editable, node: Node) -> "NodeBuilder":
        draft = cls(net, node)
        scope = net._analysis.scope
        if not scope.is_call(node):
            if node.domain not in scope.opsets:
                draft.opsets[node.domain] = _NEW_DOMAIN_VERSION if node.domain else ops.NEWEST_OPSET
            with suppress(OpscopeError):
                draft.declaration = replace(scope, opsets={**scope.opsets, **draft.opsets}).declaration(node)
        return draft

    @classmethod
    def new(cls, net: Editable, name: str, op: str, domain: str) -> "NodeBuilder":
        """An op that ONNX lacks needs no `domain` if just one other domain has it, or just one that the net uses."""
        arguments.checked_name(op, "an op")
        if not isinstance(domain, str):
            raise InvalidError(f"a domain is a string, not {domain!r}")
        if domain == "ai.onnx":
            domain = ""
        elif not domain and ("", op, "") not in parts_of(net).functions:
            homes = homes_of(op)
            homes = [home for home in homes if home in net.opsets] or homes
            domain = homes[0] if len(homes) == 1 else ""
        return cls.of(net, Node(name, op, (), (), {}, domain))

    def set_attrs(self, given: Mapping[str, Any]) -> None:
        """`None` takes an attribute away."""
        bodies = {name: self._adopted(value) for name, value in given.items() if isinstance(value, Graph)}
        values = coerce(self.declaration.attributes if self.declaration else {}, {**given, **bodies})
        kept = {name: value for name, value in self.node.attrs.items() if name not in given or name in values}
        checked = {name: arguments.checked_attribute(name, value) for name, value in values.items()}
        self.node = replace(self.node, attrs=kept | checked)
        for body in bodies.values():
            self.opsets |= {domain: version for domain, version in body.opsets.items() if domain not in self.net.opsets}

    def _adopted(self, body: Graph) -> Graph:
        """`body` as a subgraph of the net, which may have grown, or renamed a tensor, since `body` was begun."""
        net = self.net
        if "" in net.opsets:
            nesting.check_opset(body, net.opsets[""])
        body = renamed(copied(body, nested=True), {name: resolved(net, name) for name in free_names(body)})
        # Only a new node comes after all others. One that stays in its place may share names with later ones.
        is_new = self.node.name not in net._analysis.families
        return nesting.kept_apart(body, net._analysis.visible) if is_new else body

    def set_inputs(self, inputs: Sequence[Any]) -> None:
        names = [resolved(self.net, given) if isinstance(given, str) and given else "" for given in inputs]
        known = [self.net._analysis.find(name) for name in names]
        slots = self.declaration.inputs if self.declaration else ()
        for position, given in enumerate(inputs):
            if given is None or isinstance(given, str):
                continue
            if isinstance(given, list | tuple) and given and all(map(self._is_tensor, given)):
                raise InvalidError(f"give each of the tensors {list(given)} as an argument of its own, as in *tensors")
            label = slots[position].name if position < len(slots) and not slots[position].variadic else position
            names[position] = fresh(self.net, f"{self.node.name}/{label}", self.constants)
            dtype = literal_dtype(self.declaration, position, known) if self.declaration else None
            self.constants[names[position]] = arguments.constant_array(given, dtype)
        self.node = replace(self.node, inputs=tuple(names))

    def _is_tensor(self, name: object) -> bool:
        return isinstance(name, str) and bool(name) and self.net._analysis.find(resolved(self.net, name)) is not None

    def set_outputs(self, outputs: int | Sequence[str] | None) -> None:
        """Given a number, the outputs that the node already has keep their names."""
        node = self.node
        if not outputs and self.most("outputs") == 0:
            self.node = replace(node, outputs=())
            return
        outputs = self.usual_output_count() if outputs is None else outputs
        if isinstance(outputs, int | np.integer) and 0 < outputs <= arguments.MAX_OUTPUTS:
            wishes = [node.name] if outputs == 1 else [f"{node.name}:{position}" for position in range(outputs)]
            besides = set(self.constants).union(*map(names_in_use, subgraphs(node).values()))
            new = [fresh(self.net, wish, besides) for wish in wishes[len(node.outputs) :]]
            self.node = replace(node, outputs=(*node.outputs[:outputs], *new))
            return
        names = [outputs] if isinstance(outputs, str) else outputs
        if not isinstance(names, Sequence) or not any(names):
            raise InvalidError(
                f"outputs= takes their names, or their number up to {arguments.MAX_OUTPUTS}, not {outputs!r}"
            )
        connected = [name if name in node.outputs else free(self.net, name) for name in names if name]
        if len({*connected, *self.constants}) < len(connected) + len(self.constants):
            raise InvalidError(f"two of its tensors have the same name: {connected}")
        self.node = replace(node, outputs=tuple(name or "" for name in names))

    def usual_output_count(self) -> int:
        node = self.node
        if function := parts_of(self.net).functions.get(function_key(node)):
            return len(parts_of(function.body).outputs)
        if self.declaration is None:
            return 1
        values = [
            ops.Value(self.constants[name].shape) if name in self.constants else self.net._analysis.find(name)
            for name in node.inputs
        ]
        return arguments.usual_output_count(node.op, self.declaration, node.attrs, values)

    def most(self, side: Literal["inputs", "outputs"]) -> int | None:
        """How many tensors the op can have on that side, if there is a limit."""
        slots = getattr(self.declaration, side, None)
        return None if slots is None or any(slot.variadic for slot in slots) else len(slots)

    def kept_output_count(self) -> int:
        """As many outputs as the node has, as far as its op allows."""
        most, present = self.most("outputs"), max(len(self.node.outputs), 1)
        return present if most is None else min(max(present, self.usual_output_count()), most)

    def slot(self, slot: int | str) -> int:
        """The position of an input slot that is given by number or by name."""
        names = [each.name for each in self.declaration.inputs] if self.declaration else []
        if isinstance(slot, str) and slot in names:
            return names.index(slot)
        if isinstance(slot, int | np.integer) and 0 <= slot <= max(len(names) - 1, len(self.node.inputs)):
            return int(slot)
        raise InvalidError(f"it has no input slot {slot!r}" + (f"; its slots are {', '.join(names)}" if names else ""))

    def joined(self, graph: G, position: int | None = None) -> G:
        """A copy of `graph` with the node in the place of its namesake, or else at `position` or the end."""
        nodes = list(graph.nodes)
        namesake = next((at for at, node in enumerate(nodes) if node.name == self.node.name), None)
        if namesake is None:
            nodes.insert(len(nodes) if position is None else position, self.node)
        else:
            nodes[namesake] = self.node
        constants, opsets = {**graph.constants, **self.constants}, {**graph.opsets, **self.opsets}
        return copied(graph, nodes=nodes, constants=constants, opsets=opsets)
