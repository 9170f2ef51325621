"""An ONNX node, as the rules of every format read it."""

from typing import Any

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.making import Lowering
from opscope_engine.graph import Node
from opscope_engine.tensors import Array


class Source:
    """Each format adds its own ways to make ops."""

    def __init__(self, node: Node, lowering: Lowering) -> None:
        self.node, self.call, self._lowering = node, lowering.analysis.calls[node.name], lowering
        self.op, self.attrs, self.opset = node.op, self.call.attrs, self.call.opset
        self.inputs, self.outputs = node.inputs, node.outputs

    def has(self, position: int) -> bool:
        return self.call.input(position) is not None

    def known(self, position: int) -> Array | None:
        """An input's values, if no run can change them."""
        value = self.call.input(position)
        if value is None:
            return None
        data = self._lowering.parts.constants.get(self.inputs[position], value.data)
        return None if data is None or data.dtype == object else data

    def fixed(self, position: int) -> Array:
        if (data := self.known(position)) is None:
            raise FormatError(f"{self._lowering.runtime} needs its input {position} to be a constant")
        return data

    def setting(self, attribute: str, position: int, default: Any = None) -> Any:
        """What is an attribute in older opsets, and an input in newer ones."""
        return self.fixed(position).tolist() if self.has(position) else self.attrs.get(attribute, default)

    def expect(self, **values: Any) -> None:
        for name, value in values.items():
            if self.attrs.get(name, value) != value:
                raise FormatError(f"{self._lowering.runtime} has no counterpart of it with {name}={self.attrs[name]!r}")

    def _fresh(self, role: str) -> str:
        return self._lowering.fresh(f"{self.node.name}/{role}")

    def _constant(self, array: Array, role: str = "constant") -> str:
        return self._lowering.constant(f"{self.node.name}/{role}", array)
