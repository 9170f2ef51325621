"""The one loop, for first runs, callbacks, steps and widgets; and its repeat from a schedule, with the same bits."""

import threading
from collections.abc import Callable, Collection, Generator, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from opscope_engine.backends.protocol import Tensor, on_host
from opscope_engine.collector import collector_paused
from opscope_engine.errors import OpscopeError, RunStopped, UnsupportedError, placed
from opscope_engine.graph import Analysis
from opscope_engine.graph.inference import value_of
from opscope_engine.graph.run_scales import quantization_of, real_zeros
from opscope_engine.graph.scope import FUNCTION_BODY
from opscope_engine.graph.structure import parts_of, subgraphs
from opscope_engine.memory import check_fits
from opscope_engine.ops.call import Value
from opscope_engine.runtime.binding import Binder, kernel_failure
from opscope_engine.runtime.control import CONTROL_OPS, Bodies, Running, zeros_for
from opscope_engine.runtime.frame import Frame, Shown
from opscope_engine.runtime.plan import Instruction, Plan
from opscope_engine.runtime.scheduling.replays import Tracing
from opscope_engine.runtime.scheduling.schedule import Resized, Schedule
from opscope_engine.runtime.scheduling.stages import ABSENT, Stage, Tensors, read_only
from opscope_engine.runtime.step import OperatorInfo, Pause, Step
from opscope_engine.tensors import Array, is_integral

T = TypeVar("T")

_SCHEDULES = 4
"""Input sizes may differ in every run; the oldest schedule makes way."""

_REPEATS_BEFORE_TRACING = 2
"""Tracing costs as much as a few runs of a small model, and most schedules are seldom repeated."""


class Watcher(Protocol):
    def before(self, stage: Stage, tensors: Tensors) -> None: ...

    def after(self, stage: Stage, tensors: Tensors) -> None: ...


@dataclass(frozen=True)
class Loop:
    binder: Binder
    schedules: dict[Plan, dict[Hashable, Schedule]]
    into: bool | Collection[str]
    """Whose subgraphs to pause in without being asked: all, none, or those of the nodes named."""
    cancel: threading.Event | None

    def run(
        self, frame: Frame, pausing: bool, keep: Collection[str] = (), schedule: Schedule | None = None
    ) -> Generator[Pause, None, None]:
        """Run the frame's graph, telling `schedule` of each node. The frame then holds the outputs and `keep`."""
        self.binder.adopt_constants(frame.plan)
        tensors = frame.tensors = {**frame.plan.constants, **frame.tensors}
        for instruction in frame.plan.instructions:
            node, binding = instruction.node, None
            self._check_cancel(node.name)
            pause = self._pause_before(instruction, frame) if pausing else None
            if pause:
                yield pause
            try:
                outputs: Sequence[Tensor | None]
                if pause and pause.skipped:
                    outputs = _skipped(instruction, frame)
                elif instruction.is_control:
                    outputs = yield from self._run_control(instruction, frame, bool(pause and pause.entered))
                else:
                    arrays = frame.gather(node.inputs)
                    outputs = self.binder.run(instruction, binding := self.binder.bind(instruction, arrays), arrays)
            except RunStopped:
                raise
            except OpscopeError as error:
                raise placed(error, node.name, node.op) from error.__cause__
            if schedule:
                schedule.note(instruction, binding, tensors, outputs)
            frame.store(node.outputs, outputs)
            if pause:
                pause.step.outputs = frame.shown(node.outputs)
                pause.done = True
                yield pause
                pause.end()
            for name in instruction.last_uses:
                if name not in keep:
                    tensors.pop(name, None)

    def run_plainly(self, frame: Frame, keep: frozenset[str] = frozenset(), exact: bool = False) -> Schedule:
        """Run the graph of a new frame without pauses: from a schedule, if these shapes have come before.

        Unless it must be `exact`, a loose schedule serves where shapes keep changing.
        """
        plan, fed, kept = frame.plan, frame.tensors, self.schedules.get(frame.plan, {})
        given = {name: fed[name] for name in plan.steady if name in fed and self.binder.is_fixed(fed[name])}
        key = keep, *[(name, id(x)) if name in given else (name, x.shape, x.dtype) for name, x in fed.items()]
        recent, plan.recent = plan.recent, (*plan.recent[1 - _SCHEDULES :], key)
        if schedule := kept.get(key):
            self._repeat_quickly(frame, schedule)
            return schedule
        earlier = None
        if not exact and len(kept) >= _SCHEDULES and key not in recent and (loose := _loosened(plan, key, recent[-1])):
            if schedule := kept.get(loose):
                frame.tensors = dict(fed)
                try:
                    self._repeat_quickly(frame, schedule)
                except Resized:
                    frame.tensors = fed
                    self.schedules[plan] = {other: each for other, each in kept.items() if each is not schedule}
                else:
                    return schedule
            elif last := kept.get(recent[-1]):
                key, earlier = loose, last.sizes
        schedule = Schedule(plan, self.binder, {name: fed[name] for name in fed.keys() - given}, keep, given, earlier)
        # A loop may go on for long, so it is not left without the collector.
        with nullcontext() if any(each.is_control for each in plan.instructions) else collector_paused():
            finished(self.run(frame, False, keep, schedule))
        # In one step, since another thread may be running too.
        self.schedules[plan] = dict([*self.schedules.get(plan, {}).items(), (key, schedule)][-_SCHEDULES:])
        return schedule

    def _repeat_quickly(self, frame: Frame, schedule: Schedule) -> None:
        # `stages` fuses on first use. While another thread traces, that would pack nothing.
        with self.binder.running:
            schedule.repeats += 1
            if schedule.replays is not None or schedule.repeats <= _REPEATS_BEFORE_TRACING:
                self._run_stages(frame, schedule, schedule.replays or schedule.stages, None)
                return
            tracing = Tracing(self.binder.backend, schedule.fixed)
            self.repeat(frame, schedule, tracing)
            schedule.replays = tracing.joined(schedule.stages, schedule.needed)

    def repeat(self, frame: Frame, schedule: Schedule, watcher: Watcher) -> None:
        """Run the frame's graph as `schedule` saw it run, a stage at a time."""
        with self.binder.running:
            self._run_stages(frame, schedule, schedule.stages, watcher)

    def _run_stages(self, frame: Frame, schedule: Schedule, stages: Sequence[Stage], watcher: Watcher | None) -> None:
        tensors: Tensors = frame.tensors
        tensors.update(schedule.fixed)
        tensors[ABSENT] = None
        with np.errstate(all="ignore"):
            for stage in stages:
                first = stage.covers[0]
                if self.cancel:
                    self._check_cancel(first.node.name)
                if watcher:
                    watcher.before(stage, tensors)
                try:
                    if first.is_control:
                        self._repeat_control(stage, frame)
                    else:
                        stage.run(tensors)
                except (RunStopped, Resized):
                    raise
                except OpscopeError as error:
                    raise placed(error, first.node.name, first.node.op) from error.__cause__
                except Exception as error:
                    raise placed(kernel_failure(error), first.node.name, first.node.op) from error
                if watcher:
                    watcher.after(stage, tensors)

    def _repeat_control(self, stage: Stage, frame: Frame) -> None:
        [instruction] = stage.covers
        frame.store(instruction.node.outputs, finished(self._run_control(instruction, frame, pausing=False)))
        for name in stage.last_uses:
            frame.tensors.pop(str(name), None)

    def _check_cancel(self, node: str) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise stopped(node, "on request at")

    def _pause_before(self, instruction: Instruction, frame: Frame) -> Pause:
        node = instruction.node
        is_call = instruction.scope.is_call(node)
        try:
            flops = 0 if instruction.is_control else self.binder.bind(instruction, frame.gather(node.inputs)).flops
        except OpscopeError:
            # Raised again after the pause, unless a replaced input mends the node or it is skipped.
            flops = 0
        info = OperatorInfo(node.name, node.op, instruction.family, flops)
        step = Step(info, frame.shown(node.inputs), frame)
        entered = self.into if isinstance(self.into, bool) else node.name in self.into
        bodies = (FUNCTION_BODY,) if is_call else tuple(subgraphs(node))
        return Pause(step, node, bodies, Shown(frame.tensors), entered)

    def _run_control(self, instruction: Instruction, frame: Frame, pausing: bool) -> Generator[Pause, None, list[Any]]:
        """A function's tensors may stay on a device. A control op looks at its own, so they come to the host."""
        node = instruction.node
        # As in LiteRT, a body's variable tensors last from pass to pass, but only until the node has run.
        held: dict[str, dict[str, Array]] = {}

        def enter(name: str, inputs: Sequence[Tensor], iteration: int) -> Generator[Pause, None, list[Tensor]]:
            # A body without nodes can loop for ever too.
            self._check_cancel(node.name)
            inner = frame.child(instruction.bodies[name], inputs, (node.name, name), iteration)
            inner.tensors.update(held.get(name) or {each: inner.plan.constants[each] for each in inner.plan.variables})
            if pausing:
                yield from self.run(inner, pausing)
            else:
                self.run_plainly(inner)
            held[name] = inner.overwritten()
            return inner.results(inner.plan.outputs)

        def run_body(name: str, inputs: Sequence[Array], iteration: int) -> Running:
            return list(map(on_host, (yield from enter(name, inputs, iteration))))

        tensors = frame.gather(node.inputs)
        if instruction.scope.is_call(node):
            return (yield from enter(FUNCTION_BODY, [tensor for tensor in tensors if tensor is not None], 0))
        call = self.binder.bind(instruction, tensors).call
        control = CONTROL_OPS.get((node.domain, node.op))
        if control is None:
            raise UnsupportedError("opscope cannot run this op's subgraph")
        bodies = Bodies(run_body, lambda: _zeros(instruction, frame), frame.variables)
        return (yield from control(call, list(map(on_host, tensors)), bodies))


def _loosened(plan: Plan, key: tuple[Any, ...], last: tuple[Hashable, ...]) -> tuple[Any, ...] | None:
    """The key with only the names of the inputs whose shapes have just changed; `None` if all have, or none.

    A run that a loose schedule fails begins again, so no node may have an effect besides its results.
    """
    same = set(last)
    if same.isdisjoint(key[1:]) or any(each.is_control or not each.repeats for each in plan.instructions):
        return None
    loose = key[0], *[part if part in same or isinstance(part[1], int) else part[0] for part in key[1:]]
    return None if loose == key else loose


def _skipped(instruction: Instruction, frame: Frame) -> list[Array]:
    """What a skipped node gives: real zeros, which in a quantised tensor are its zero point."""
    outputs = _zeros(instruction, frame)
    quantisable = [at for at, array in enumerate(outputs) if is_integral(array.dtype) and array.dtype != bool]
    if not quantisable or (graph := dict(frame.analysis().everywhere()).get(frame.path)) is None:
        return outputs

    def known(name: str) -> Array | None:
        if name in frame.tensors:
            return on_host(frame.tensors[name])
        return value.data if (value := graph.find(name)) else None

    for at in quantisable:
        if name := instruction.node.outputs[at]:
            outputs[at] = read_only(real_zeros(outputs[at], quantization_of(graph, name, outputs[at], known)))
    return outputs


def _zeros(instruction: Instruction, frame: Frame) -> list[Array]:
    """Zeros for the outputs of a node that does not run. For a faulty one, the shapes that the file states serve."""
    node, graph = instruction.node, frame.plan.graph
    analysis = Analysis(graph, instruction.scope)
    for name in (*node.inputs, *instruction.captures):
        if name and name in frame.tensors:
            analysis.define_constant(name, on_host(frame.tensors[name]))
    outputs: Sequence[Value]
    try:
        outputs = analysis.infer(node)
    except OpscopeError:
        declared = parts_of(graph).declared
        stated = [declared.get(name) for name in node.outputs]
        if not all(info and info.shape and all(isinstance(dim, int) for dim in info.shape) for info in stated):
            raise
        outputs = [value_of(info) for info in stated if info]
    for name, value in zip(node.outputs, outputs, strict=True):
        check_fits(name, value.shape, value.dtype)
    return list(map(zeros_for, outputs))


def stopped(node: str, how: str) -> RunStopped:
    error = RunStopped(f"the run was stopped {how} node {node!r}")
    error.node = node
    return error


def finished(running: Generator[Pause, None, T], at_pause: Callable[[Pause], None] = lambda pause: None) -> T:
    """The result of a run, past all its pauses."""
    while True:
        try:
            pause = next(running)
        except StopIteration as end:
            return end.value
        at_pause(pause)
