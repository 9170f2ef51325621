"""What one plain run has shown to hold for every run with the same input shapes.

Such a run needs no checks and no look-ups: it calls the same kernels again, or fused ones with the same bits.

A loose schedule also serves runs in which some inputs have other shapes, as a decoder's cache has at each token. Nodes
that read those are checked in every run. Where the shape of such a node's result has stayed the same, the nodes after
it count on that, and a guard raises `Resized` if it changes after all.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

from opscope_engine.backends.protocol import Tensor, named
from opscope_engine.collector import collector_paused
from opscope_engine.runtime.binding import Binder
from opscope_engine.runtime.plan import Binding, Instruction, Plan
from opscope_engine.runtime.scheduling.stages import Stage, fusable, is_certain, is_sized, kernel_name, lined_up

Sizes: TypeAlias = dict[str, tuple[Any, ...]]
"""The shape and dtype of each tensor."""


class Resized(Exception):
    """A loose schedule does not hold for this run."""


@dataclass(frozen=True)
class Work:
    """What a node did in the recorded run. `bytes` counts what it read and wrote."""

    instruction: Instruction
    flops: int
    bytes: int


class Schedule:
    """The loop tells it of each node of one run, in order. After that, `stages` repeats the run."""

    def __init__(
        self,
        plan: Plan,
        binder: Binder,
        fed: Mapping[str, Tensor],
        keep: Collection[str],
        given: Mapping[str, Tensor],
        earlier: Sizes | None = None,
    ) -> None:
        """`given` are the constants that a subgraph gets from outside.

        With the sizes of an `earlier` run, in which some of `fed` had other shapes, the schedule is loose.
        """
        self._binder, self.needed = binder, {*plan.outputs, *plan.variables, *keep}
        self.fixed: dict[str, Tensor] = {name: array for name, array in plan.constants.items() if name not in fed}
        """Constants, and what follows from them and from shapes."""
        self.fixed.update(given)
        self.work: list[Work] = []
        self.repeats = 0
        self.replays: list[Stage] | None = None
        """The stages, joined where the backend can replay them."""
        self.sizes: Sizes = {name: (tensor.shape, tensor.dtype) for name, tensor in fed.items()}
        self._earlier = earlier
        self._sized = {"", *(fed if earlier is None else self._unchanged(fed)), *self.fixed}
        self._read = set(self.needed)
        self._stages: list[Stage] = []

    def note(
        self, instruction: Instruction, binding: Binding | None, tensors: Mapping[str, Any], outputs: Sequence[Any]
    ) -> None:
        """`binding` is `None` for a node that ran subgraphs."""
        node = instruction.node
        inputs = (*node.inputs, *instruction.captures)
        moved = sum(tensor.nbytes for tensor in (*map(tensors.get, inputs), *outputs) if tensor is not None)
        self.work.append(Work(instruction, binding.flops if binding else 0, moved))
        for name, tensor in zip(node.outputs, outputs, strict=False):
            if name and tensor is not None:
                self.sizes[name] = tensor.shape, tensor.dtype
        if binding is not None and self._is_settled(instruction):
            values = {name: value for name, value in zip(node.outputs, binding.outputs, strict=True) if name}
            from_fixed = not binding.stays_packed and all(name in self.fixed for name in node.inputs if name)
            if instruction.repeats and (from_fixed or all(map(is_certain, values.values()))):
                self.fixed.update(pair for pair in zip(node.outputs, outputs, strict=False) if pair[0])
            self._sized.update(name for name, value in values.items() if name in self.fixed or is_sized(value))
            stage = None if values.keys() <= self.fixed.keys() else self._settled_stage(instruction, binding)
        else:
            stage = self._open_stage(instruction, binding)
        if stage:
            self._stages.append(stage)
            self._read.update(inputs)
        for name in instruction.last_uses:
            if name not in self._read:
                self.fixed.pop(name, None)

    @cached_property
    @collector_paused()
    def stages(self) -> list[Stage]:
        """Each covers its instructions. They are fused only now, since most shapes never come a second time."""
        return lined_up(self._stages, self.needed, self._binder.backend)

    def _unchanged(self, names: Collection[str]) -> list[str]:
        earlier = self._earlier or {}
        return [name for name in names if name in earlier and earlier[name] == self.sizes.get(name)]

    def _is_settled(self, instruction: Instruction) -> bool:
        names = instruction.node.inputs
        deciding = [names[position] for position in instruction.reads if position < len(names) and names[position]]
        return self._sized.issuperset(names) and all(name in self.fixed for name in deciding)

    def _settled_stage(self, instruction: Instruction, binding: Binding) -> Stage:
        assert binding.kernel is not None
        node = instruction.node
        link = fusable(binding.call, binding.outputs) if self._binder.backend.supports(binding.call) else None
        return Stage(node.inputs, node.outputs, binding.kernel, binding.size, link, (instruction,))

    def _open_stage(self, instruction: Instruction, binding: Binding | None) -> Stage:
        """It is checked in every run. The loop itself runs one with subgraphs, in the place of this kernel."""
        node = instruction.node
        name = kernel_name(binding.kernel, node.op) if binding and binding.kernel else "subgraph"
        self._sized.update(unchanged := self._unchanged(node.outputs))
        guards = [(node.outputs.index(output), self.sizes[output]) for output in unchanged]
        kernel = named(name, partial(_bind_and_run, self._binder, instruction, guards))
        return Stage((*node.inputs, *instruction.captures), node.outputs, kernel, covers=(instruction,))


def _bind_and_run(
    binder: Binder, instruction: Instruction, guards: Sequence[tuple[int, Any]], *tensors: Tensor | None
) -> list[Tensor | None]:
    outputs = binder.run(instruction, binder.bind(instruction, tensors), tensors)
    for position, size in guards:
        if (output := outputs[position]) is None or (output.shape, output.dtype) != size:
            raise Resized
    return outputs
