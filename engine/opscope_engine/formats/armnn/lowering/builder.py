"""The builder for Arm NN, whose layers have fixed sizes and broadcast only between equal ranks."""

from collections.abc import Sequence
from dataclasses import replace

from opscope_engine.formats.lowering.builder import Builder, Rules
from opscope_engine.graph import Node
from opscope_engine.ops.armnn.table import DOMAIN
from opscope_engine.tensors import TensorInfo, shape_text

FLOATS = ("float32", "float16")
_MOST_DIMENSIONS = 5
"""What every release of Arm NN takes."""

rule = Rules(FLOATS)


class ArmnnBuilder(Builder):
    runtime, domain, rules = "Arm NN", DOMAIN, rule

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.sizes(self.y)

    def check(self) -> None:
        """The sizes of the input and the result must be fixed."""
        self.require(len(self.sizes()) <= _MOST_DIMENSIONS, "tensor of more than 5 dimensions")
        fits = 0 < len(self.result_shape) <= _MOST_DIMENSIONS
        self.require(fits, f"result of the shape {shape_text(self.result_shape)}: a layer gives 1 to 5 dimensions")

    def completed(self, op: Node) -> Node:
        return replace(op, inputs=tuple(filter(None, op.inputs)))

    def delivered(self, result: str, output: str) -> str:
        """A layer such as Cast takes its dtype from its output."""
        stated = self.parts.declared.get(output, TensorInfo())
        self.parts.declared[output] = replace(stated, shape=None, dtype=self.dtype(output))
        return result

    def reshaped(self, name: str, old: Sequence[int], new: Sequence[int]) -> str:
        if tuple(old) == tuple(new):
            return name
        if name in self.parts.constants and not self.parts.declared.get(name, TensorInfo()).quantization:
            return self.constant(self.parts.constants[name].reshape(new), name.rpartition("/")[2])
        return self.add("Reshape", name, targetShape=new)

    def all_broadcastable(self) -> list[str]:
        return [self.broadcastable(name) for name in self.inputs]

    def broadcastable(self, name: str) -> str:
        """An input with as many dimensions as the result."""
        sizes = self.sizes(name)
        return self.reshaped(name, sizes, (1,) * (self.rank(self.y) - len(sizes)) + sizes)
