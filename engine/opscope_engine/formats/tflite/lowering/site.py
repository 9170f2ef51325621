"""The place of one ONNX node, where a rule puts TFLite's ops. Tensors go by their names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.making import Lowering
from opscope_engine.formats.lowering.source import Source
from opscope_engine.graph import Node
from opscope_engine.ops.rules.operands import listed, numbers
from opscope_engine.ops.tflite import OPS
from opscope_engine.ops.tflite.options import DOMAIN
from opscope_engine.tensors import Array, DType, Shape

Lower: TypeAlias = Callable[["Site"], str | Sequence[str]]

FLOATS = ("float32",)
NUMBERS = (*FLOATS, "int32", "int64")
MOVABLE = (*NUMBERS, "int8", "uint8", "int16", "bool")

TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class Rule:
    lower: Lower
    dtypes: tuple[str, ...]
    """Those of the first input that LiteRT has kernels for."""


RULES: dict[str, Rule] = {}


def rule(*ops: str, dtypes: tuple[str, ...] = FLOATS) -> Callable[[Lower], Lower]:
    def register(lower: Lower) -> Lower:
        RULES.update(dict.fromkeys(ops, Rule(lower, dtypes)))
        return lower

    return register


def int32s(values: Any) -> Array:
    return np.clip(np.array(values, np.int64), -(2**31) + 1, 2**31 - 1).astype(np.int32)


class Site(Source):
    """`twins` has, for a channels-first tensor, the same one channels-last. So a chain of ops transposes only twice."""

    def __init__(self, node: Node, lowering: Lowering, twins: dict[str, str]) -> None:
        super().__init__(node, lowering)
        self.x, self.y, self._twins = node.inputs[0], node.outputs[0], twins
        self._made: list[Node] = []
        self._layout_changes: set[Node] = set()

    def apply(self, chosen: Rule) -> list[Node]:
        if (dtype := self.dtype(self.x)).name not in chosen.dtypes:
            raise FormatError(f"TFLite has it for {', '.join(chosen.dtypes)}, but {self.x!r} is {dtype.name}")
        results = chosen.lower(self)
        results = [results] if isinstance(results, str) else results
        if any(map(self._lowering.is_used, self.outputs[len(results) :])):
            raise FormatError(f"TFLite has no counterpart of its output {len(results)}")
        names = {result: name for result, name in zip(results, self.node.outputs, strict=False) if name}
        twins = self._twins
        twins |= {name: twins[result] for result, name in names.items() if result in twins}
        principal = next((node for node in reversed(self._made) if node not in self._layout_changes), self._made[-1])
        return [
            replace(
                node,
                name=self.node.name if node is principal else node.name,
                inputs=tuple(names.get(name, name) for name in node.inputs),
                outputs=tuple(names.get(name, name) for name in node.outputs),
            )
            for node in self._made
        ]

    def input(self, position: int) -> str:
        return self.node.inputs[position] if position < len(self.node.inputs) else ""

    def dtype(self, name: str) -> DType:
        if (dtype := self._lowering.analysis.values[name].dtype) is None:
            raise FormatError(f"the dtype of {name!r} must be known")
        return dtype

    def shape(self, name: str) -> Shape:
        """Of a tensor that the ONNX net has."""
        if (shape := self._lowering.analysis.values[name].shape) is None:
            raise FormatError(f"the rank of {name!r} must be known")
        return shape

    def rank(self, name: str) -> int:
        return len(self.shape(name))

    def sizes(self, name: str, start: int = 0) -> tuple[int, ...]:
        if (sizes := numbers(self.shape(name)[start:])) is None:
            raise FormatError(f"TFLite's form of it needs fixed sizes for {name!r}, from axis {start} on")
        return sizes

    def contents(self, name: str) -> Array | None:
        return self._lowering.parts.constants.get(name)

    def numbers(self, attribute: str, position: int) -> tuple[int, ...]:
        """A list that older opsets give as an attribute, and newer ones as an input."""
        if (values := numbers(listed(self.call, attribute, position))) is None:
            raise FormatError(f"TFLite's form of it needs its {attribute} to be constant")
        return values

    def scalar(self, value: Any) -> Array:
        return np.array(value, self.dtype(self.x))

    def constant(self, array: Array) -> str:
        return self._constant(array)

    def add_many(self, op: str, count: int, *inputs: str | Array, **attrs: Any) -> tuple[str, ...]:
        declaration = OPS.declarations[op]
        names = tuple(given if isinstance(given, str) else self.constant(given) for given in inputs)
        outputs = tuple(self._fresh(op.lower()) for _ in range(count))
        self._made.append(Node(outputs[0], op, names, outputs, declaration.complete(declaration.coerce(attrs)), DOMAIN))
        return outputs

    def add(self, op: str, *inputs: str | Array, **attrs: Any) -> str:
        return self.add_many(op, 1, *inputs, **attrs)[0]

    def permuted(self, name: str, order: Sequence[int]) -> str:
        if list(order) == sorted(order):
            return name
        if (array := self.contents(name)) is not None:
            return self.constant(array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(order))
        result = self.add("TRANSPOSE", name, int32s(order))
        self._layout_changes.add(self._made[-1])
        return result

    def channels_last(self, name: str) -> str:
        if name not in (twins := self._twins):
            twins[name] = self.permuted(name, TO_LAST)
        return twins[name]

    def channels_first(self, twin: str) -> str:
        self._twins[name := self.permuted(twin, TO_FIRST)] = twin
        return name

    def prefers_channels_last(self, *names: str) -> bool:
        """Whether one of the tensors is channels-last already, and the others can be made so."""
        computed = [name for name in names if self.contents(name) is None]
        fit = self.rank(self.y) == 4 and all(self.rank(name) == 4 for name in computed)
        return fit and any(name in self._twins for name in computed)

    def along_last_axis(self, axis: int, work: Callable[[str], str]) -> str:
        """For an op that TFLite has only for the last axis."""
        rank = self.rank(self.x)
        if rank == 4 and axis % rank == 1:
            return self.channels_first(work(self.channels_last(self.x)))
        order = [other for other in range(rank) if other != axis % rank] + [axis % rank]
        return self.permuted(work(self.permuted(self.x, order)), np.argsort(order).tolist())

    def reshaped(self, name: str, shape: Shape) -> str:
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        if sizes.count(-1) > 1:
            raise FormatError("TFLite's form of it can leave only one size open")
        return self.add("RESHAPE", name, int32s(sizes))
