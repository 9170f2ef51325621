"""The MNN nodes that stand for one ONNX node."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opscope_engine import ops
from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.making import Lowering
from opscope_engine.formats.lowering.source import Source
from opscope_engine.formats.mnn.layouts import CHANNELS_LAST, GROUPED, PLAIN, layout_attrs, output_layout
from opscope_engine.formats.mnn.nodes import with_defaults
from opscope_engine.formats.mnn.passthrough import DOMAIN
from opscope_engine.graph import Net, Node
from opscope_engine.tensors import Shape, as_array

_INT32 = np.iinfo(np.int32)


class Target(Lowering):
    def __init__(self, net: Net, layouts: Mapping[str, str]) -> None:
        super().__init__(net, "MNN")
        self.layouts = dict(layouts)
        self.converted: dict[tuple[str, str], str] = {}


class Emitter(Source):
    def __init__(self, node: Node, target: Target) -> None:
        super().__init__(node, target)
        self._target = target

    def shape(self, position: int = 0) -> Shape:
        value = self.call.input(position)
        if value is None or value.shape is None:
            raise FormatError(f"the rank of {self.inputs[position]!r} must be known")
        return value.shape

    def dtype(self, position: int = 0) -> Any:
        return self._target.analysis.values[self.inputs[position]].dtype

    def output_shape(self, position: int = 0) -> Shape | None:
        return self._target.analysis.values[self.node.outputs[position]].shape

    def is_constant(self, position: int) -> bool:
        return self.inputs[position] in self._target.parts.constants

    def require(self, condition: object, lacking: str) -> None:
        if not condition:
            raise FormatError(f"MNN has no counterpart for {lacking}")

    def constant(self, value: Any) -> str:
        """Beyond int32, an int64 can only mean the far end of an axis."""
        array = as_array(value)
        if array.dtype == np.int64:
            array = np.clip(array, -_INT32.max, _INT32.max).astype(np.int32)
        self._target.layouts[name := self._constant(array)] = PLAIN
        return name

    def add(self, op: str, *inputs: Any, outputs: int | None = None, **attrs: Any) -> Any:
        """An input is a tensor's name, or a value for a constant."""
        target, name = self._target, self._fresh(op)
        names = tuple(given if isinstance(given, str) else self.constant(given) for given in inputs)
        results = (name,) if outputs is None else tuple(target.fresh(name) for _ in range(outputs))
        declaration = ops.declaration(DOMAIN, op, 1)
        node = Node(name, op, names, results, with_defaults(op, declaration.coerce(attrs)), DOMAIN)
        target.parts.nodes.append(node := replace(node, attrs={**node.attrs, **layout_attrs(node, target.layouts)}))
        target.layouts |= dict.fromkeys(results, output_layout(node, target.layouts, target.parts))
        return name if outputs is None else results

    def binary(self, kind: str, a: Any, b: Any) -> str:
        return self.add("BinaryOp", a, b, opType=kind)

    def layout(self, name: str) -> str:
        return self._target.layouts[name]

    def in_layout(self, name: str, layout: str, rank: int) -> str:
        """The same values and shape, which MNN holds otherwise. A permutation undoes what NHWC would move."""
        source, converted = self.layout(name), self._target.converted
        if source != layout and (name, layout) not in converted:
            moves = rank > 2 and (source == CHANNELS_LAST) != (layout == CHANNELS_LAST)
            order = [0, *range(2, rank), 1] if source == CHANNELS_LAST else [0, rank - 1, *range(1, rank - 1)]
            moved = self.add("Permute", name, dims=order) if moves else name
            converted[name, layout] = self.add("ConvertTensor", moved, source=source, dest=layout)
        return converted.get((name, layout), name)

    def plain(self, position: int = 0) -> str:
        """An input in NCHW, which every op reads by position."""
        name = self.inputs[position]
        if self.is_constant(position) and self.dtype(position) in (np.int64, np.bool_):
            return self.constant(self.fixed(position).astype(np.int64))
        return name if self.layout(name) == PLAIN else self.in_layout(name, PLAIN, len(self.shape(position)))

    def grouped(self, position: int = 0) -> str:
        """An input in NC4HW4, as MNN's image ops want it."""
        return self.in_layout(self.inputs[position], GROUPED, len(self.shape(position)))

    def any_layout(self) -> str:
        return self.plain() if self.is_constant(0) else self.inputs[0]


Rule: TypeAlias = Callable[[Emitter], str | tuple[str, ...]]

RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register
