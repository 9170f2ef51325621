"""The builder for MNN, which tracks each tensor's layout and computes in int32 what ONNX does in int64 and bool."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.builder import Builder, Rules
from opscope_engine.formats.lowering.operands import int32s
from opscope_engine.formats.mnn.blobs import type_name
from opscope_engine.formats.mnn.layouts import CHANNELS_LAST, GROUPED, PLAIN, layout_attrs, output_layout
from opscope_engine.formats.mnn.lowering.magnitudes import Magnitudes
from opscope_engine.formats.mnn.nodes import with_defaults
from opscope_engine.formats.mnn.passthrough import DOMAIN, USUAL_OPSETS
from opscope_engine.graph import Net, Node
from opscope_engine.tensors import Array, DType

_DTYPES = ("float32", "int32", "int64", "uint8", "int8", "bool")

rule = Rules()


class MnnBuilder(Builder):
    runtime, domain, rules = "MNN", DOMAIN, rule

    def __init__(self, net: Net, layouts: Mapping[str, str]) -> None:
        super().__init__(net)
        self.parts.opsets = USUAL_OPSETS | self.parts.opsets
        self.layouts = dict(layouts)
        self.converted: dict[tuple[str, str], str] = {}
        self._magnitudes = Magnitudes()
        self._leaving = {*net.outputs, *(name for node in net.nodes if node.domain == DOMAIN for name in node.inputs)}
        """What is read by others than ONNX's ops keeps its layout and dtype."""

    def check(self) -> None:
        for name in filter(None, (*self.inputs, *self.outputs)):
            dtype = self.values[name].dtype
            if dtype is None or dtype.name not in _DTYPES or (name in self._leaving and name in self.outputs):
                type_name(dtype, f"tensor {name!r}")
            elif name in self.parts.inputs and dtype in (np.int64, np.bool_):
                # The rules take these dtypes to be held as int32, but an input keeps its own.
                raise FormatError(
                    f"input {name!r} is {dtype}, but for MNN it must be int32. "
                    f"Insert a Cast to {dtype} after it, and then set the input's dtype to int32."
                )
        self._magnitudes.follow(self)

    def may_fold(self, op: str, outputs: Sequence[str]) -> bool:
        return self._leaving.isdisjoint(outputs)

    def store(self, name: str, array: Array) -> None:
        super().store(name, array)
        self.layouts[name] = PLAIN

    def add_many(self, op: str, count: int, *inputs: Any, **attrs: Any) -> tuple[str, ...]:
        narrowed = (int32s(given) if np.asarray(given).dtype == np.int64 else given for given in inputs)
        return super().add_many(op, count, *narrowed, **attrs)

    def completed(self, op: Node) -> Node:
        op = replace(op, attrs=with_defaults(op.op, op.attrs))
        op = replace(op, attrs={**op.attrs, **layout_attrs(op, self.layouts)})
        self.layouts |= dict.fromkeys(op.outputs, output_layout(op, self.layouts, self.parts))
        return op

    def delivered(self, result: str, output: str) -> str:
        if output in self._leaving:
            result = self.in_layout(result, self.layouts[output], len(self.values[output].shape or ()))
        self.layouts[output] = self.layouts[result]
        return result

    def holds(self, dtype: DType | None) -> Sequence[DType | None]:
        return [dtype, np.dtype(np.int32)] if dtype in (np.int64, np.bool_) else [dtype]

    def is_constant(self, position: int) -> bool:
        return self.inputs[position] in self.parts.constants

    def binary(self, kind: str, a: Any, b: Any) -> str:
        return self.add("BinaryOp", a, b, opType=kind)

    def layout(self, name: str) -> str:
        return self.layouts[name]

    def in_layout(self, name: str, layout: str, rank: int) -> str:
        """The same values and shape, which MNN holds otherwise. A permutation undoes what NHWC would move."""
        source, converted = self.layout(name), self.converted
        if source != layout and (name, layout) not in converted:
            moves = rank > 2 and (source == CHANNELS_LAST) != (layout == CHANNELS_LAST)
            order = [0, *range(2, rank), 1] if source == CHANNELS_LAST else [0, rank - 1, *range(1, rank - 1)]
            moved = self.add("Permute", name, dims=order) if moves else name
            converted[name, layout] = self.add("ConvertTensor", moved, source=source, dest=layout)
        return converted.get((name, layout), name)

    def plain(self, position: int = 0) -> str:
        """An input in NCHW, which every op reads by position."""
        name = self.inputs[position]
        if self.is_constant(position) and self.dtype(name) in (np.int64, np.bool_):
            return self.constant(int32s(self.fixed(position)))
        return name if self.layout(name) == PLAIN else self.in_layout(name, PLAIN, self.rank(name))

    def all_plain(self) -> list[str]:
        return [self.plain(position) for position in range(len(self.inputs))]

    def grouped(self) -> str:
        """The first input in NC4HW4, as MNN's image ops want it."""
        return self.in_layout(self.x, GROUPED, self.rank())

    def first_input(self) -> str:
        """In whichever layout it has."""
        return self.plain() if self.is_constant(0) else self.x
