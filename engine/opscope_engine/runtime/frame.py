"""The tensors of one pass through one graph."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

from opscope_engine.backends.protocol import Resident, Tensor, on_host
from opscope_engine.containers import is_sequence
from opscope_engine.errors import FeedError, InvalidError
from opscope_engine.graph import Analysis, Path
from opscope_engine.graph.scope import missing_tensor
from opscope_engine.ops.variables import Variables
from opscope_engine.runtime.feeds import checked_tensor
from opscope_engine.runtime.plan import Plan
from opscope_engine.tensors import Array, Shape, TensorInfo


class Shown(MutableMapping[str, Array]):
    """Tensors as arrays. One on a device comes to the host only when it is looked up."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors

    def __getitem__(self, name: str) -> Array:
        return on_host(self._tensors[name])

    def __setitem__(self, name: str, array: Array) -> None:
        self._tensors[name] = array

    def __delitem__(self, name: str) -> None:
        del self._tensors[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(eq=False)
class Frame:
    """It begins with what the graph is given. The loop adds the constants."""

    plan: Plan
    tensors: dict[str, Tensor]
    analysis: Callable[[], Analysis]
    """Of the whole net. Only a replacement needs it."""
    variables: Variables
    parent: "Frame | None" = None
    path: Path = ()
    iterations: tuple[int, ...] = ()

    def child(self, plan: Plan, inputs: Sequence[Tensor], key: tuple[str, str], iteration: int) -> "Frame":
        if len(inputs) != len(plan.inputs):
            raise InvalidError(f"its subgraph {key[1]!r} takes {len(plan.inputs)} inputs, not {len(inputs)}")
        tensors = {name: self.tensors[name] for name in plan.captured if name in self.tensors}
        tensors.update(zip(plan.inputs, inputs, strict=True))
        path = (*self.path, key)
        return Frame(plan, tensors, self.analysis, self.variables, self, path, (*self.iterations, iteration))

    def overwritten(self) -> dict[str, Array]:
        """At the end of the pass, the new values of the plan's `variables`."""
        return {name: on_host(self.tensors[name]) for name in self.plan.variables}

    def gather(self, names: Sequence[str]) -> list[Tensor | None]:
        try:
            return [self.tensors[name] if name else None for name in names]
        except KeyError as error:
            raise missing_tensor(error.args[0]) from None

    def store(self, names: Sequence[str], outputs: Sequence[Tensor | None]) -> None:
        for name, tensor in zip(names, outputs, strict=False):
            if name and tensor is not None:
                self.tensors[name] = tensor

    def shown(self, names: Sequence[str]) -> MutableMapping[str, Array]:
        present: dict[str, Any] = {name: self.tensors[name] for name in names if name in self.tensors}
        return Shown(present) if any(isinstance(tensor, Resident) for tensor in present.values()) else present

    def results(self, names: Sequence[str]) -> list[Tensor]:
        for name in names:
            if name not in self.tensors:
                raise InvalidError(f"nothing in {self.plan.graph.name!r} computes its output {name!r}")
        return [self.tensors[name] for name in names]

    def replace(self, name: str, value: Any) -> Array:
        if not isinstance(name, str) or name not in self.tensors:
            raise FeedError(f"cannot replace {name!r}: at this step no such tensor is computed and still needed")
        expected = TensorInfo(self._replacement_shape(name), self.tensors[name].dtype)
        array = checked_tensor(value, expected, f"the replacement for {name!r}")
        frame: Frame | None = self
        while frame:
            frame.tensors[name] = array
            frame = frame.parent if name in frame.plan.captured else None
        return array

    def _replacement_shape(self, name: str) -> Shape:
        """The tensor's present shape, but free where the data decides a size, as for the boxes that NMS keeps."""
        present = self.tensors[name].shape
        inferred = dict(self.analysis().everywhere()).get(self.path)
        shape = inferred.tensors.get(name, TensorInfo()).shape if inferred else None
        if is_sequence(self.tensors[name].dtype):
            shape = (shape or (None,))[:1]
        if shape is None or len(shape) != len(present):
            return present
        return tuple(None if dim is None else size for dim, size in zip(shape, present, strict=True))
