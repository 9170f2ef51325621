"""One ONNX node, and the layers that are made for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.making import Lowering
from opscope_engine.formats.lowering.source import Source
from opscope_engine.graph import Node
from opscope_engine.ops.armnn import OPS
from opscope_engine.ops.armnn.table import DOMAIN
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import DType, TensorInfo, shape_text

Rule: TypeAlias = Callable[["Site"], str | Sequence[str]]
"""Adds layers, and gives the tensors of the last one."""

RULES: dict[str, Rule] = {}

FLOATS = ("float32", "float16")
_MOST_DIMENSIONS = 5
"""What every release of Arm NN takes."""


def rule(*ops: str, dtypes: Sequence[str] | None = FLOATS) -> Callable[[Rule], Rule]:
    """`dtypes` are those of the first input for which the layers compute the same; `None` stands for any."""

    def register(function: Rule) -> Rule:
        def checked(site: Site) -> str | Sequence[str]:
            if dtypes and site.dtype.name not in dtypes:
                raise FormatError(
                    f"Arm NN has a counterpart of it for {' and '.join(dtypes)}, but not {site.dtype.name}"
                )
            return function(site)

        RULES.update(dict.fromkeys(ops, checked))
        return function

    return register


class Site(Source):
    def __init__(self, node: Node, lowering: Lowering) -> None:
        super().__init__(node, lowering)
        self._analysis, self._parts = lowering.analysis, lowering.parts
        self._layers: list[Node] = []
        self.x = node.inputs[0]
        self.result_shape = self.shape(node.outputs[0])
        self.dtype, self.result_dtype = self.dtype_of(self.x), self.dtype_of(node.outputs[0])
        if not 0 < len(self.result_shape) <= _MOST_DIMENSIONS:
            raise FormatError(f"it gives {shape_text(self.result_shape)}, but a layer gives 1 to 5 dimensions")

    def shape(self, name: str) -> tuple[int, ...]:
        value = self._analysis.find(name)
        sizes = numbers(value.shape) if value else None
        if sizes is None:
            raise FormatError(
                f"Arm NN needs fixed sizes, but {name!r} is {shape_text(value.shape if value else None)}. "
                "net.set_tensor(shape=) fixes those of an input."
            )
        return sizes

    def dtype_of(self, name: str) -> DType:
        dtype = self._analysis.values[name].dtype
        if dtype is None:
            raise FormatError(f"the dtype of {name!r} is unknown")
        return dtype

    def constant(self, label: str, values: Any, dtype: DType | None = None) -> str:
        return self._constant(np.asarray(values, self.dtype if dtype is None else dtype), label)

    def add(self, op: str, *inputs: str | None, **attrs: Any) -> str:
        return self.add_with_outputs(op, 1, *inputs, **attrs)[0]

    def add_with_outputs(self, op: str, count: int, *inputs: str | None, **attrs: Any) -> tuple[str, ...]:
        outputs = tuple(self._fresh(op) for _ in range(count))
        attrs = OPS.declarations[op].coerce(attrs)
        self._layers.append(Node(outputs[0], op, tuple(filter(None, inputs)), outputs, attrs, DOMAIN))
        return outputs

    def reshaped(self, name: str, old: Sequence[int], new: Sequence[int]) -> str:
        if tuple(old) == tuple(new):
            return name
        if name in self._parts.constants and not self._parts.declared.get(name, TensorInfo()).quantization:
            values = self._parts.constants[name]
            return self.constant(name.rpartition("/")[2], values.reshape(new), values.dtype)
        return self.add("Reshape", name, targetShape=new)

    def broadcastable(self, name: str) -> str:
        """An input with as many dimensions as the result, as Arm NN's broadcasting needs."""
        sizes = self.shape(name)
        return self.reshaped(name, sizes, (1,) * (len(self.result_shape) - len(sizes)) + sizes)

    def number(self, label: str, value: float) -> str:
        return self.constant(label, np.full([1] * len(self.result_shape), value))

    def finish(self, results: str | Sequence[str]) -> list[Node]:
        results = (results,) if isinstance(results, str) else tuple(results)
        if not self._layers or self._layers[-1].outputs != results:
            results = (self.add("Reshape", results[0], targetShape=self.result_shape),)
        for position, name in enumerate(self.outputs[len(results) :], len(results)):
            if self._lowering.is_used(name):
                raise FormatError(f"Arm NN has no counterpart of its output {position}")
        outputs = self.outputs[: len(results)]
        for name in filter(None, outputs):
            stated = self._parts.declared.get(name, TensorInfo())
            self._parts.declared[name] = replace(stated, shape=None, dtype=self._analysis.values[name].dtype)
        return [*self._layers[:-1], replace(self._layers[-1], name=self.node.name, outputs=outputs)]
