"""The builder for Paddle-Lite."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.formats.lowering.builder import Builder, Rules
from opscope_engine.graph import Net
from opscope_engine.ops.paddle.table import DOMAIN, OPSET
from opscope_engine.ops.paddle.terms import DTYPE_NUMBERS
from opscope_engine.tensors import DType

FLOAT32 = np.dtype(np.float32)
_DTYPES = ("float32", "int32", "int64", "bool")

rule = Rules()


class PaddleBuilder(Builder):
    runtime, domain, rules = "Paddle-Lite", DOMAIN, rule

    def __init__(self, net: Net) -> None:
        super().__init__(net, opsets={DOMAIN: OPSET}, functions={})
        self.parts.declared |= {name: info for name, info in net.outputs.items() if name not in self.parts.inputs}

    def check(self) -> None:
        for name in filter(None, (*self.inputs, *self.outputs)):
            dtype = self.values[name].dtype
            self.require(dtype is None or dtype.name in _DTYPES, f"counterpart for {dtype} tensors")

    def may_fold(self, op: str, outputs: Sequence[str]) -> bool:
        """A .nb file takes inputs of any size, so what is computed from their shapes is no constant."""
        return op == "Constant"

    def add_shaped(self, op: str, *inputs: Any, **attrs: Any) -> str:
        """For an op that gives a vector of one where ONNX's gives a scalar."""
        y = self.add(op, *inputs, **attrs)
        return self.add("squeeze2", y, axes=[0]) if self.values[self.y].shape == () else y

    def cast(self, name: str, old: DType, new: DType) -> str:
        if old == new:
            return name
        if old.kind == "i" and new.kind == "b":
            # Paddle-Lite has no such cast.
            name, old = self.cast(name, old, FLOAT32), FLOAT32
        return self.add("cast", name, in_dtype=DTYPE_NUMBERS[old], out_dtype=DTYPE_NUMBERS[new])
