"""The builder for TFLite, whose pictures are channels-last."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.builder import FLOATS, Builder, Rules
from opscope_engine.formats.lowering.operands import int32s
from opscope_engine.graph import Net, Node
from opscope_engine.ops.tflite import OPS
from opscope_engine.ops.tflite.options import DOMAIN
from opscope_engine.tensors import Array, Shape

NUMBERS = (*FLOATS, "int32", "int64")
MOVABLE = (*NUMBERS, "int8", "uint8", "int16", "bool")

TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)

rule = Rules()


class TfliteBuilder(Builder):
    runtime, domain, rules = "TFLite", DOMAIN, rule

    def __init__(self, net: Net) -> None:
        super().__init__(net, overridable=[], functions={}, opsets={DOMAIN: 1})
        self._twins: dict[str, str] = {}
        """For a channels-first tensor, the same one channels-last. So a chain of ops transposes only twice."""

    def completed(self, op: Node) -> Node:
        return replace(op, attrs=OPS.declarations[op.op].complete(op.attrs))

    def delivered(self, result: str, output: str) -> str:
        if result in self._twins:
            self._twins[output] = self._twins[result]
        return result

    def contents(self, name: str) -> Array | None:
        return self.parts.constants.get(name)

    def permuted(self, name: str, order: Sequence[int]) -> str:
        if list(order) == sorted(order):
            return name
        if (array := self.contents(name)) is not None:
            return self.constant(array.reshape((1,) * (len(order) - array.ndim) + array.shape).transpose(order))
        result = self.add("TRANSPOSE", name, int32s(order))
        self.conversions.add(result)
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
        rank = self.rank()
        if rank == 4 and axis % rank == 1:
            return self.channels_first(work(self.channels_last(self.x)))
        order = [other for other in range(rank) if other != axis % rank] + [axis % rank]
        return self.permuted(work(self.permuted(self.x, order)), np.argsort(order).tolist())

    def reshaped(self, name: str, shape: Shape) -> str:
        sizes = [size if isinstance(size, int) else -1 for size in shape]
        if sizes.count(-1) > 1:
            raise FormatError("TFLite's form of it can leave only one size open")
        return self.add("RESHAPE", name, int32s(sizes))
