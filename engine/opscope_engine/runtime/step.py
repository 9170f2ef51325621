"""What a run shows of itself at each node."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opscope_engine.containers import as_given, is_container
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Node, Path
from opscope_engine.runtime.frame import Frame
from opscope_engine.tensors import Array, TensorInfo


@dataclass(frozen=True)
class OperatorInfo:
    """A node's name, its op as written, its kernel family, and its operations (two for a multiply-add)."""

    name: str
    op: str
    type: str
    flops: int


class Step:
    """One node of a run. Its arrays are read-only, and stay valid after the run moves on."""

    def __init__(self, info: OperatorInfo, inputs: MutableMapping[str, Array], frame: Frame) -> None:
        self.info = info
        self.inputs = inputs
        self.outputs: MutableMapping[str, Array] = {}
        self.path: Path = frame.path
        """For a node in a subgraph, the outer node and the name of its body, at each level."""
        self.iterations = frame.iterations
        """For each level of `path`, how often that body has run before."""
        self._frame: Frame | None = frame
        self._has_lists = False

    def replace(self, name: str, array: Any) -> None:
        """Let later nodes see `array` for the tensor `name`: one of this step's, or any that is still needed."""
        if self._frame is None:
            raise InvalidError(f"the run has moved past node {self.info.name!r}; replace a tensor at the current step")
        replacement = self._frame.replace(name, array)
        for shown in (self.inputs, self.outputs):
            if name in shown:
                shown[name] = as_given(replacement) if self._has_lists else replacement

    def __repr__(self) -> str:
        outputs = ", ".join(f"{name!r} {_type_text(array)}" for name, array in self.outputs.items())
        return f"<Step {self.info.name!r} ({self.info.op}): {outputs or 'not run yet'}>"


def _type_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return str(TensorInfo(value.shape, value.dtype))
    return "None" if value is None else f"list of {len(value)}"


def with_lists(step: Step) -> Step:
    """The step as users get it, whose sequences are lists."""
    step._has_lists = True
    for shown in (step.inputs, step.outputs):
        for name in shown:
            if step._frame and is_container(step._frame.tensors[name].dtype):
                shown[name] = as_given(shown[name])
    return step


@dataclass(eq=False)
class Pause:
    """A halt before or after a node, at which the driver of the run may steer it."""

    step: Step
    node: Node
    bodies: tuple[str, ...]
    """The names of the node's subgraphs."""
    tensors: Mapping[str, Array] = field(repr=False)
    """The tensors that are alive in the node's graph."""
    entered: bool
    done: bool = False
    skipped: bool = False

    def arrays(self) -> list[Array]:
        """What this half's callback gets: an array for each connected input or output, in the node's order."""
        names, arrays = (self.node.outputs, self.step.outputs) if self.done else (self.node.inputs, self.step.inputs)
        return [arrays[name] for name in names if name in arrays]

    def skip(self) -> None:
        """Do not run the node: its outputs will be zeros."""
        self.skipped = self.skipped or not self.done

    def enter(self) -> None:
        """Pause at the nodes of its subgraphs too."""
        self.entered = True

    def end(self) -> None:
        """The run moves on, so the step lets go of the other tensors."""
        self.step._frame = None
