"""Runs of stages that the backend replays as one, found by watching a plain run."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from opscope_engine.backends.protocol import Backend, Trace, Traced, is_traceable
from opscope_engine.memory import WORTH_ASKING
from opscope_engine.runtime.scheduling.stages import ABSENT, Stage, Tensors, with_last_uses


class Tracing:
    """Told of the two ends of each stage of one run. `fixed` are the tensors that are the same in every run."""

    def __init__(self, backend: Backend, fixed: Tensors) -> None:
        self._backend, self._fixed = backend, {ABSENT: None, **fixed}
        self._inputs: list[Any] = []
        self._traces: dict[Stage, Trace] = {}

    def before(self, stage: Stage, tensors: Tensors) -> None:
        self._inputs = [tensors.get(key) for key in stage.inputs]

    def after(self, stage: Stage, tensors: Tensors) -> None:
        inputs, self._inputs = self._inputs, []
        results = [tensors.get(key) for key in stage.outputs]
        # In a replay a key stands for one tensor, which that of a variable does not.
        overwrites = any(key != ABSENT and key in stage.inputs for key in stage.outputs)
        if overwrites or not is_traceable(stage.kernel) or stage.size >= WORTH_ASKING:
            return
        varying = [key not in self._fixed for key in stage.inputs]
        if trace := self._backend.trace(stage.kernel, inputs, varying, results):
            self._traces[stage] = trace

    def joined(self, stages: Sequence[Stage], needed: Collection[Hashable]) -> list[Stage]:
        groups = self._grouped(stages)
        last_readers = {key: group for group in groups for stage in group for key in stage.inputs}
        line = []
        for group in groups:
            made = [key for stage in group for key in stage.outputs if key != ABSENT]
            outputs = [key for key in made if key in needed or last_readers.get(key, group) is not group]
            line.append(self._replayed(group, outputs) if len(group) > 1 else group[0])
        return with_last_uses(line, needed)

    def _grouped(self, stages: Sequence[Stage]) -> list[list[Stage]]:
        """A view of what a group did not make goes before the group, so that all its results lie in its own memory."""
        groups: list[list[Stage]] = []
        group: list[Stage] = []
        made: set[Hashable] = set()
        share = 0.0
        for stage in stages:
            trace = self._traces.get(stage)
            if group and (trace is None or share + trace.share > 1):
                groups.append(group)
                group, made, share = [], set(), 0.0
            if trace is None or (trace.is_view and made.isdisjoint(stage.inputs)):
                groups.append([stage])
            elif trace.is_view and not made.issuperset(key for key in stage.inputs if key not in self._fixed):
                groups += [group, [stage]]
                group, made, share = [], set(), 0.0
            else:
                group.append(stage)
                made.update(key for key in stage.outputs if key != ABSENT)
                share += trace.share
        return [*groups, group] if group else groups

    def _replayed(self, group: Sequence[Stage], outputs: Sequence[Hashable]) -> Stage:
        made = {key for stage in group for key in stage.outputs if key != ABSENT}
        read = dict.fromkeys(key for stage in group for key in stage.inputs if key not in made)
        inputs = [key for key in read if key not in self._fixed]
        parts = with_last_uses(group, outputs)
        start = {key: self._fixed[key] for key in read if key in self._fixed}

        def plain(*given: Any) -> list[Any]:
            tensors = start | dict(zip(inputs, given, strict=True))
            for stage in parts:
                stage.run(tensors)
            return [tensors[key] for key in outputs]

        traced = [Traced(self._traces[stage], stage.inputs, stage.outputs) for stage in group]
        kernel = self._backend.replay(traced, inputs, outputs, plain)
        covers = tuple(item for stage in group for item in stage.covers)
        return Stage(tuple(inputs), tuple(outputs), kernel, covers=covers)
