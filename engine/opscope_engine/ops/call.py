"""One use of an op, as shape rules and kernels see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from opscope_engine.tensors import Array, DType, Quantization, Shape, TensorInfo


@dataclass(frozen=True, eq=False)
class Value:
    """What is known of a tensor before the op runs. `None` stands for unknown.

    `data` holds the contents where they are certain. While shapes are symbolic, that of a small integer
    tensor may be an object array of dimensions.
    """

    shape: Shape | None = None
    dtype: DType | None = None
    data: Array | None = None


@runtime_checkable
class Body(Protocol):
    """A subgraph attribute. It already knows the outer tensors that it reads."""

    @property
    def input_count(self) -> int: ...

    @property
    def output_count(self) -> int: ...

    def infer(self, inputs: Sequence[Value]) -> tuple[Value, ...]:
        """Its outputs for these inputs. A faulty node inside is marked there, and gives unknown values."""


@dataclass(frozen=True, eq=False)
class Call:
    """An op with its attributes and what is known of its inputs.

    In a run every input's shape and dtype are concrete, and `data` is set exactly for those inputs that will hold
    the same contents whenever the kernel bound to this call runs: constants, and those in `Declaration.reads`.
    """

    op: str
    domain: str
    opset: int
    """The version of `domain` that the net imports."""
    attrs: Mapping[str, Any]
    """Checked, with the declared defaults filled in: int, float, str, array, `Body`, or a tuple of those."""
    inputs: tuple[Value | None, ...]
    """`None` for an optional input that is left out. Trailing ones may be missing altogether."""
    input_names: tuple[str, ...]
    wanted: tuple[bool, ...]
    """For each output slot of the node, whether it is connected."""
    quantizations: tuple[Quantization | None, ...] = ()
    """For an op with an expansion, that of each input."""
    stated: tuple[TensorInfo, ...] = ()
    """For an op with an expansion, what the net states of each output."""

    def input(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None
