"""The net that is being made of one with ONNX's ops."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError, OpscopeError, placed
from opscope_engine.graph import Net, Node
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.structure import copied, from_parts, names_in_use, parts_of, unused_name
from opscope_engine.tensors import Array, frozen_copy


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except OpscopeError as error:
        raise (error if error.node else placed(FormatError(str(error)), node.name, node.op)) from None


class Lowering:
    """`parts` begin as the net's, with `changes` and without nodes. `runtime` is the format's name in a refusal."""

    def __init__(self, net: Net, runtime: str, **changes: Any) -> None:
        self.net, self.runtime, self.analysis = net, runtime, current_analysis(net)
        self.parts = parts_of(copied(net, nodes=[], **changes))
        self.read = {name for node in net.nodes for name in node.inputs if name}
        self._taken = names_in_use(net) | {node.name for node in net.nodes}

    def fresh(self, wish: str) -> str:
        """A name that no node or tensor has."""
        self._taken.add(name := unused_name(wish, self._taken))
        return name

    def constant(self, wish: str, array: Array) -> str:
        self.parts.constants[name := self.fresh(wish)] = frozen_copy(array)
        return name

    def is_used(self, name: str) -> bool:
        return name in self.read or name in self.parts.outputs

    def check(self, node: Node) -> None:
        """Only a working op of ONNX's own has a counterpart."""
        if node.domain not in ("", "ai.onnx") or self.analysis.scope.is_call(node):
            raise FormatError(f"it is an op of the domain {node.domain!r}, which {self.runtime} cannot hold")
        if problem := self.analysis.problems.get(node.name):
            raise FormatError(f"it cannot work, so it has no counterpart in {self.runtime}: {problem}")

    def rule_for(self, node: Node, rules: Mapping[str, Any]) -> Any:
        if node.op not in rules or node.name not in self.analysis.calls:
            raise FormatError(f"{self.runtime} has no counterpart of this op")
        return rules[node.op]

    def fold(self, node: Node) -> bool:
        """If its results are known already, as sizes often are, they become constants."""
        known = {name: self.analysis.values[name].data for name in node.outputs if name}
        if node.op == "Constant" and isinstance(node.attrs.get("value"), np.ndarray):
            known = dict.fromkeys(known, node.attrs["value"])
        fixed = {name: frozen_copy(data) for name, data in known.items() if data is not None and data.dtype != object}
        if len(fixed) < len(known):
            return False
        self.parts.constants |= fixed
        return True

    def finished(self) -> Net:
        """Without the constants that only the ONNX nodes read."""
        parts = self.parts
        idle = self.net.constants.keys() - self.read
        kept = {*idle, *parts.outputs, *(name for node in parts.nodes for name in node.inputs)}
        parts.constants = {name: array for name, array in parts.constants.items() if name in kept}
        return from_parts(Net, parts)

    def checked(self, made: Mapping[Node, Sequence[Node]]) -> Net:
        """As `finished`. Ops that do not give their node's shapes and dtypes are never written."""
        result = self.finished()
        problems, got, wanted = result.problems, result.tensors, self.net.tensors
        for node, ops in made.items():
            causes = [problems[op.name] for op in ops if op.name in problems]
            for name in filter(got.__contains__, node.outputs):
                if not compatible(got[name], wanted[name]):
                    causes.append(f"they give {got[name]}, not {wanted[name]}")
            if causes:
                refusal = FormatError(f"{self.runtime}'s ops cannot stand in for it: {causes[0]}")
                raise placed(refusal, node.name, node.op)
        return result
