"""Where the time and the memory of a plain run go."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opscope_engine.backends.protocol import Timer
from opscope_engine.runtime.scheduling.schedule import Schedule
from opscope_engine.runtime.scheduling.stages import Stage, kernel_name

FOLDED = "folded"
"""In the place of a kernel's name, for a node whose result follows from constants and shapes."""


@dataclass(frozen=True)
class NodeProfile:
    """One node. `bytes` is what it reads and writes, and `memory` what the live tensors take when it is done.

    `kernel` ran for `kernel_seconds`, from `start` on, and computed all the nodes in `covers`. `seconds` is this
    node's share of that time, by FLOPs, so that the nodes add up to the run.
    """

    name: str
    op: str
    seconds: float
    flops: int
    bytes: int
    memory: int
    kernel: str
    covers: tuple[str, ...]
    start: float
    kernel_seconds: float
    provider: str = field(default="", repr=False)
    """In a real runtime's profile: the execution provider or delegate that ran it."""


class Stopwatch:
    """Told of the two ends of each stage, over several runs."""

    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self._marks: dict[Stage, list[tuple[Any, Any]]] = {}
        self._start: Any = None

    def before(self, stage: Stage, tensors: Mapping[str, Any]) -> None:
        self._start = self._timer.mark()

    def after(self, stage: Stage, tensors: Mapping[str, Any]) -> None:
        end = self._timer.mark()
        self._marks.setdefault(stage, []).append((self._start, end))

    def median(self, stage: Stage) -> float:
        return statistics.median(self._timer.seconds(*marks) for marks in self._marks[stage])


class Scales:
    """Weighs what is alive around each stage of one run. Counting takes time, so that run is not timed."""

    def __init__(self, schedule: Schedule) -> None:
        self._fixed = schedule.fixed
        self._alive: dict[str, Any] = {}
        self._constant = {id(_owner(tensor)) for tensor in schedule.fixed.values()}
        self.memory: dict[Stage, int] = {}

    def before(self, stage: Stage, tensors: Mapping[str, Any]) -> None:
        if not self.memory:
            self._alive = {name: tensor for name, tensor in tensors.items() if name and name not in self._fixed}

    def after(self, stage: Stage, tensors: Mapping[str, Any]) -> None:
        self._alive.update((name, tensors[name]) for name in map(str, stage.outputs) if name and name in tensors)
        owners = {id(owner): owner for owner in map(_owner, self._alive.values()) if id(owner) not in self._constant}
        self.memory[stage] = sum(owner.nbytes for owner in owners.values())
        for name in stage.last_uses:
            self._alive.pop(str(name), None)


def _owner(tensor: Any) -> Any:
    """A view takes no memory of its own."""
    while isinstance(getattr(tensor, "base", None), np.ndarray):
        tensor = tensor.base
    return tensor


def node_profiles(schedule: Schedule, stopwatch: Stopwatch, scales: Scales) -> list[NodeProfile]:
    """In the net's order."""
    work = {each.instruction: each for each in schedule.work}
    measured, clock = {}, 0.0
    for stage in schedule.stages:
        seconds, covers = stopwatch.median(stage), tuple(part.node.name for part in stage.covers)
        kernel = kernel_name(stage.kernel, " + ".join(part.node.op for part in stage.covers))
        for part, share in zip(stage.covers, _shares([work[part].flops for part in stage.covers]), strict=True):
            node, done = part.node, work[part]
            figures = seconds * share, done.flops, done.bytes, scales.memory[stage]
            measured[part] = NodeProfile(node.name, node.op, *figures, kernel, covers, clock, seconds)
        clock += seconds

    profiles: list[NodeProfile] = []
    for instruction in work:
        node = instruction.node
        memory, start = (profiles[-1].memory, profiles[-1].start + profiles[-1].kernel_seconds) if profiles else (0, 0)
        folded = NodeProfile(node.name, node.op, 0.0, 0, 0, memory, FOLDED, (node.name,), start, 0.0)
        profiles.append(measured.get(instruction, folded))
    return profiles


def _shares(weights: Sequence[int]) -> Iterable[float]:
    total = sum(weights)
    return (weight / total if total else 1 / len(weights) for weight in weights)
