"""A sweep in which each sample goes on from the last, and each side from its own state."""

import copy
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count

from opscope_engine.analysis.compare import Comparer, Options, Report
from opscope_engine.analysis.compare.report.report import suspect_pictures
from opscope_engine.analysis.compare.runtimes.peers import Peer
from opscope_engine.analysis.compare.sides import Model
from opscope_engine.analysis.sweep.examining import Examined, Outcomes, SweepEnded
from opscope_engine.analysis.sweep.samples import Sample, reason
from opscope_engine.analysis.sweep.summary import Parting
from opscope_engine.backends import BACKENDS
from opscope_engine.data.streams.stream import Stream
from opscope_engine.errors import InvalidError, RunStopped
from opscope_engine.runtime import Executor
from opscope_engine.runtime.carry import Carry, Wish
from opscope_engine.tensors import Array

_OWN_VARIABLES = "the sides cannot be given the same state, so after they part, a suspect may only inherit its error"


class Carrying:
    """Results are judged with each side's own state. Ops are judged from the same state, where that can be set."""

    def __init__(self, comparer: Comparer, options: Options, wish: Wish, stream: Stream | None) -> None:
        self._comparer, self._stream = comparer, stream
        self._ours = Executor(comparer.runner.wiring.net, options.backend, options.threads, wish)
        self._side = side = comparer.side if isinstance(comparer.side, Model) else None
        self._theirs = None if side is None else self._their_executor(side, options)
        self._chosen: list[int] = []
        self.unit = stream._unit if stream else "frame"
        self.parting: Parting | None = None
        if side and isinstance(side.engine, Peer):
            side.engine.carries = True
        ours, theirs = _carry(self._ours).variables, _carry(self._theirs).variables if self._theirs else ()
        self._shares_state = side is not None and set(ours) == set(theirs) and bool(side.runner or not ours)
        self.notes = (f"carried: {_carry(self._ours)}", *(stream._notes if stream else ()))

    def samples(self) -> Iterator[Sample]:
        """Those of the stream. A decoder's next token is the one that our side chose."""
        assert self._stream is not None
        for index in count():
            if (feeds := self._stream._feeds_after(self._chosen)) is None:
                return
            yield Sample(index, str(index), feeds)

    def examine(self, samples: Iterable[Sample], cancel: threading.Event) -> Outcomes:
        for sample in samples:
            if sample.name == str(sample.index):
                sample = replace(sample, name=f"{self.unit} {sample.index}")
            failure = sample.error
            if not failure:
                try:
                    sample, examined = self._examined(sample, cancel)
                except RunStopped:
                    raise
                except Exception as error:
                    failure = reason(error)
            if failure:
                yield sample, failure
                raise SweepEnded(f"the state cannot go on past {sample.name}: {failure}")
            yield sample, examined

    def _examined(self, sample: Sample, cancel: threading.Event) -> tuple[Sample, Examined]:
        comparer, side, carry = self._comparer, self._side, _carry(self._ours)
        state = carry.state
        feeds = carry.completed(state, sample.feeds)
        comparer.runner.state = state.variables
        if side and self._theirs:
            theirs = _carry(self._theirs).state
            fed = {side.inputs.get(name) for name in sample.feeds}
            side.state = {name: array for name, array in theirs.inputs.items() if name not in fed}
            if side.runner:
                side.runner.state = theirs.variables
        report = own = comparer.compare(feeds, against=sample.dumps, cancel=cancel)
        self._advance_theirs(feeds, own, cancel)
        if not own.ok and sample.index and side and self._shares_state:
            side.state = {}
            if side.runner:
                side.runner.state = state.variables
            report = replace(comparer.compare(feeds, cancel=cancel), results=own.results)
        examined = Examined(copy.copy(report), suspect_pictures(report))
        if not report.ok and self.parting is None:
            changed = tuple(name for result in report.results if result.changed for name in result.outputs)
            self.parting = Parting(self.unit, sample.index, tuple(report.suspects), changed, report.grows_most)
            self.notes += () if self._shares_state else (_OWN_VARIABLES,)
        outputs = self._ours.run(sample.feeds, cancel=cancel)
        self._chosen.append(self._stream._choice(outputs) if self._stream else 0)
        return replace(sample, feeds=feeds), examined

    def _advance_theirs(self, feeds: Mapping[str, Array], report: Report, cancel: threading.Event) -> None:
        if self._side is None or self._theirs is None:
            return
        if self._side.runner:
            self._theirs.run(self._side.translated(feeds), cancel=cancel)
            return
        # A real runtime keeps its variables itself.
        assert report._evidence is not None
        carry, given = _carry(self._theirs), report._evidence.alignment.given
        carry.advance(carry.state, {name: given[name].values.stored for name in carry.pairs}, {})

    def _their_executor(self, side: Model, options: Options) -> Executor:
        net, ours = side.wiring.net, _carry(self._ours).pairs
        pairs = {
            options.pairs.get(output, output): side.inputs[name] for output, name in ours.items() if name in side.inputs
        }
        backend = side.runs_on if side.runs_on is not None and side.runs_on in BACKENDS else options.backend
        executor = Executor(net, backend, options.threads, pairs if pairs.keys() <= set(net.outputs) else True)
        if lost := sorted(set(pairs.values()) - set(_carry(executor).pairs.values())):
            raise InvalidError(f"no output of the other side is known to feed {lost}; name its outputs with pairs=")
        return executor


def _carry(executor: Executor) -> Carry:
    assert executor.carry is not None
    return executor.carry
