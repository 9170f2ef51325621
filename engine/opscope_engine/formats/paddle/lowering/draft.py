"""The Paddle-Lite nodes that stand for one ONNX node."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.graph import Node
from opscope_engine.graph.structure import Parts, unused_name
from opscope_engine.ops import Call, Value
from opscope_engine.ops.paddle import OPS
from opscope_engine.ops.paddle.table import DOMAIN
from opscope_engine.tensors import Array, Shape, frozen_copy


class Draft:
    """It adds nodes and constants to `parts`. `taken` has every name of a node or tensor."""

    def __init__(self, node: Node, call: Call, results: list[Value], parts: Parts, taken: set[str]) -> None:
        self.op, self.attrs, self.opset, self.inputs = node.op, call.attrs, call.opset, node.inputs
        self.outputs, self.results = node.outputs, results
        self._node, self._call, self._parts, self._taken = node, call, parts, taken

    def has(self, position: int) -> bool:
        return self._call.input(position) is not None

    def value(self, position: int) -> Value:
        return self._call.input(position) or Value()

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

    def known(self, position: int) -> Array | None:
        data = self.value(position).data
        return None if data is None or data.dtype == object else data

    def fixed(self, position: int) -> Array:
        if (data := self.known(position)) is None:
            raise FormatError(f"Paddle-Lite needs its input {self.inputs[position]!r} to be a constant")
        return data

    def setting(self, name: str, position: int, default: Any = None) -> Any:
        """What was an attribute in older opsets, and is an input in newer ones."""
        return self.fixed(position).tolist() if self.has(position) else self.attrs.get(name, default)

    def require(self, **values: Any) -> None:
        for name, value in values.items():
            if self.attrs.get(name, value) != value:
                raise FormatError(f"Paddle-Lite has no counterpart for {name}={self.attrs[name]!r}")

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
        self._add(self._node.name, op, inputs, tuple(name or self._fresh("unused") for name in outputs), attrs)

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
        self._parts.nodes.append(Node(name, op, names, outputs, OPS.declarations[op].coerce(attrs), DOMAIN))

    def _constant(self, array: Array) -> str:
        name = self._fresh("constant")
        self._parts.constants[name] = frozen_copy(array)
        return name

    def _fresh(self, role: str) -> str:
        name = unused_name(f"{self._node.name}/{role}", self._taken)
        self._taken.add(name)
        return name


Rule: TypeAlias = Callable[[Draft], None]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register
