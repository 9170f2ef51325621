"""Bound kernels in a straight line: their fusion, and the few instructions that it takes to run one."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.protocol import Backend, Kernel, Link, Resident
from opscope_engine.memory import WORTH_ASKING, check_room
from opscope_engine.ops.call import Call, Value

Tensors: TypeAlias = dict[Any, Any]
"""By key. A slot that is left out has the key `ABSENT`, under which there must be `None`."""

ABSENT = ""

_LONGEST_CHAIN = 12


@dataclass(eq=False)
class Stage:
    inputs: tuple[Hashable, ...]
    outputs: tuple[Hashable, ...]
    kernel: Kernel
    size: int = 0
    """Of its outputs, in bytes."""
    fusable: tuple[Call, Value] | None = None
    """The call and its one output, if the kernel is the chosen backend's own."""
    covers: tuple[Any, ...] = ()
    """What its maker wants to know it by. A fused stage covers all that its parts did."""
    last_uses: list[Hashable] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._gather = _gatherer(self.inputs)

    def run(self, tensors: Tensors) -> None:
        if self.size >= WORTH_ASKING:
            check_room(self.size)
        result = self.kernel(*self._gather(tensors))
        if type(result) is np.ndarray:
            result.setflags(write=False)
            tensors[self.outputs[0]] = result
        else:
            tensors.update(pair for pair in zip(self.outputs, results_of(result), strict=False) if pair[0] != ABSENT)
        for key in self.last_uses:
            del tensors[key]


def _gatherer(keys: Sequence[Hashable]) -> Callable[[Tensors], Sequence[Any]]:
    if len(keys) == 1:
        [key] = keys
        return lambda tensors: (tensors[key],)
    return itemgetter(*keys) if keys else lambda tensors: ()


def results_of(result: Any) -> list[Any]:
    """What a kernel gave, as a list of read-only tensors."""
    results = result if isinstance(result, tuple | list) else (result,)
    return [tensor if tensor is None or isinstance(tensor, Resident) else read_only(tensor) for tensor in results]


def read_only(array: Any) -> Any:
    array = np.asarray(array)
    array.setflags(write=False)
    return array


def lined_up(stages: Sequence[Stage], needed: Collection[Hashable], backend: Backend) -> list[Stage]:
    """The stages, fused where the backend can."""
    return with_last_uses(_fused(stages, needed, backend), needed)


def with_last_uses(stages: Sequence[Stage], needed: Collection[Hashable]) -> list[Stage]:
    """Copies of the stages, each freeing what nothing after it reads and is not `needed`."""
    line = [replace(stage, last_uses=[]) for stage in stages]
    made = {key for stage in line for key in stage.outputs}
    last_users = {key: stage for stage in line for key in (*stage.inputs, *stage.outputs) if key in made}
    for key, stage in last_users.items():
        if key != ABSENT and key not in needed:
            stage.last_uses.append(key)
    return line


def _fused(stages: Sequence[Stage], needed: Collection[Hashable], backend: Backend) -> list[Stage]:
    """A fused stage stands where its last part stood, since all that its parts read is there by then."""
    readers: dict[Hashable, list[Stage]] = defaultdict(list)
    for stage in stages:
        for key in stage.inputs:
            readers[key].append(stage)
    taken: dict[Stage, Stage | None] = {}
    for first in stages:
        if first.fusable is None or first in taken:
            continue
        chain = [first]
        while len(chain) < _LONGEST_CHAIN and chain[-1].outputs[0] not in needed:
            follower = next(iter(readers[chain[-1].outputs[0]]), None)
            if follower is None or follower.fusable is None or follower in taken:
                break
            chain.append(follower)
        links = _links(chain, readers)
        if any(link.can_end for link in links[1:]) and (fusion := backend.fuse(links)):
            parts = chain[: fusion.length]
            taken.update(dict.fromkeys(parts))
            taken[parts[-1]] = _joined(parts, fusion.kernel)
    return [kept for stage in stages if (kept := taken.get(stage, stage))]


def _links(chain: Sequence[Stage], readers: dict[Hashable, list[Stage]]) -> list[Link]:
    positions = {stage.outputs[0]: position for position, stage in enumerate(chain)}
    waiting: set[Stage] = set()
    links = []
    for stage in chain:
        assert stage.fusable is not None
        waiting.discard(stage)
        links.append(Link(*stage.fusable, tuple(map(positions.get, stage.inputs)), can_end=not waiting))
        waiting.update(readers[stage.outputs[0]])
    return links


def _joined(parts: Sequence[Stage], kernel: Kernel) -> Stage:
    inside = {part.outputs[0] for part in parts}
    inputs = tuple(key for part in parts for key in part.inputs if key not in inside)
    covers = tuple(item for part in parts for item in part.covers)
    return Stage(inputs, parts[-1].outputs, kernel, parts[-1].size, covers=covers)


def fusable(call: Call, outputs: Sequence[Value]) -> tuple[Call, Value] | None:
    return (call, outputs[0]) if call.wanted[0] and not any(call.wanted[1:]) and is_sized(outputs[0]) else None


def is_sized(value: Value) -> bool:
    return value.dtype is not None and value.shape is not None and all(type(dim) is int for dim in value.shape)


def is_certain(value: Value) -> bool:
    """Whether a shape rule knew all its contents, as it does for `Shape`."""
    return value.data is not None and value.data.dtype != object


def kernel_name(kernel: Kernel, op: str) -> str:
    return str(getattr(kernel, "kernel_name", op))
