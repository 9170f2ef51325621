"""The Paddle-Lite nodes that stand for one ONNX node."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.making import Lowering
from opscope_engine.formats.lowering.source import Source
from opscope_engine.graph import Node
from opscope_engine.ops import Value
from opscope_engine.ops.paddle import OPS
from opscope_engine.ops.paddle.table import DOMAIN
from opscope_engine.tensors import Shape


class Draft(Source):
    def __init__(self, node: Node, lowering: Lowering) -> None:
        super().__init__(node, lowering)
        self.results = [lowering.analysis.values[name] for name in node.outputs if name]
        self.made: list[Node] = []

    def value(self, position: int) -> Value:
        return self.call.input(position) or Value()

    def shape(self, position: int = 0, rank: int | None = None) -> Shape:
        shape = self.value(position).shape
        if shape is None:
            raise FormatError(
                f"Paddle-Lite's form of it depends on the rank of {self.inputs[position]!r}, which is open"
            )
        if rank is not None and len(shape) != rank:
            raise FormatError(
                f"Paddle-Lite has it only for {rank} dimensions, but {self.inputs[position]!r} has {len(shape)}"
            )
        return shape

    def step(self, op: str, *inputs: Any, **attrs: Any) -> str:
        """A node on the way. Arrays among its inputs become constants."""
        name = self._fresh(op)
        self._add(name, op, inputs, (name,), attrs)
        return name

    def finish(self, op: str, *inputs: Any, **attrs: Any) -> None:
        """The last node, which has the ONNX node's name and outputs."""
        slots = OPS.declarations[op].outputs
        if not slots[-1].variadic and any(self.outputs[len(slots) :]):
            raise FormatError(f"Paddle-Lite's {op} has only {len(slots)} of its outputs")
        outputs = self.outputs if slots[-1].variadic else self.outputs[: len(slots)]
        self._add(self.node.name, op, inputs, tuple(name or self._fresh("unused") for name in outputs), attrs)

    def finish_shaped(self, op: str, *inputs: Any, **attrs: Any) -> None:
        """As `finish`, for an op that gives a vector of one where ONNX's gives a scalar."""
        if self.results[0].shape == ():
            self.finish("squeeze2", self.step(op, *inputs, **attrs), axes=[0])
        else:
            self.finish(op, *inputs, **attrs)

    def _add(
        self, name: str, op: str, inputs: tuple[Any, ...], outputs: tuple[str, ...], attrs: dict[str, Any]
    ) -> None:
        names = tuple(self._constant(given) if isinstance(given, np.ndarray) else given or "" for given in inputs)
        self.made.append(Node(name, op, names, outputs, OPS.declarations[op].coerce(attrs), DOMAIN))


Rule: TypeAlias = Callable[[Draft], None]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register
