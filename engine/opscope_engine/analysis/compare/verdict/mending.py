"""The other side's tensors put into our run, to see whether that mends the result."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from opscope_engine.analysis.compare.expect import EMBEDDING, SIGNAL, VALUES, Expect
from opscope_engine.analysis.compare.report.grades import decibels, is_signal
from opscope_engine.analysis.compare.report.names import listed
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.judging import severity
from opscope_engine.analysis.compare.verdict.results import Result
from opscope_engine.analysis.compare.verdict.results.measurements import LEAST_SQNR
from opscope_engine.containers import as_given
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array

_FAULTS_SHARE_DB = 6
"""If mending gains this much, three quarters of the error's power came from the faults."""


@dataclass(frozen=True, eq=False)
class Mending:
    replaced: tuple[str, ...]
    mended: bool
    """Whether the outputs were wrong, and now agree with the other side's."""
    still_wrong: tuple[str, ...]
    results: tuple[Result, ...]
    outputs: dict[str, Array] = field(repr=False)
    was_wrong: bool = True

    def __repr__(self) -> str:
        headline = f"With the other side's {', '.join(map(repr, self.replaced))}, {outcome_text(self)}."
        return "\n".join([headline, *map(_line, self.results)])


def _line(result: Result) -> str:
    return f"  {result.text}" + (f" (SQNR {decibels(result.sqnr)})" if is_signal(result.sqnr) else "")


def outcome_text(mending: Mending) -> str:
    if mending.mended:
        return "the result is mended"
    if mending.still_wrong:
        return f"these still differ: {listed(mending.still_wrong)}"
    if not mending.results:
        return "the last tensor that has a partner agrees, but no output could be compared"
    return "nothing is mended: the outputs agreed already"


def judged_with_faults(evidence: Evidence, run: Run, suspects: Collection[str], watch: Watch) -> tuple[Result, ...]:
    """A run's results. Coarse arithmetic has wide limits for the sake of its rounding, which a fault may not use."""
    results, handed, standard = evidence.results(run), evidence.second.put, evidence.standard

    def is_excused(result: Result) -> bool:
        expect = standard.expect.get(result.outputs[0], Expect())
        is_ours = standard.tolerance is None and expect.min_sqnr is None and expect.max_error is None
        is_far = result.sqnr is not None and result.sqnr < LEAST_SQNR["float32"]
        return (
            is_ours and is_far and result.kind in (EMBEDDING, SIGNAL, VALUES) and not (result.changed or result.random)
        )

    left = [name for name in suspects if name in handed and name not in run.put]
    if not (left and any(map(is_excused, results))):
        return results
    mended = {each.outputs: each.sqnr or 0.0 for each in evidence.results(_with_theirs(evidence, run, left, watch))}
    text = f"the SQNR is under {LEAST_SQNR['float32']:g} dB, and that comes from the suspects and not from rounding"
    return tuple(
        replace(each, changed=True, text=text)
        if is_excused(each) and mended.get(each.outputs, 0.0) > (each.sqnr or 0.0) + _FAULTS_SHARE_DB
        else each
        for each in results
    )


def _with_theirs(evidence: Evidence, run: Run, tensors: Sequence[str], watch: Watch) -> Run:
    put = {name: evidence.second.put[name] for name in (*run.put, *tensors)}
    further = Run(evidence.runner, evidence.feeds, run.cache, put)
    further.complete("mending", watch)
    return further


def mend(evidence: Evidence, tensors: Sequence[str], suspects: Collection[str], watch: Watch) -> Mending:
    """`suspects` are the tensors whose own error is too large."""
    wiring, handed = evidence.wiring, evidence.second.put
    for name in tensors:
        if name not in handed or wiring.values(name, handed[name]).shape != evidence.theirs[name].values.shape:
            raise InvalidError(f"the other side's tensor for {name!r} does not fit ours, so it cannot be put in")
    run = _with_theirs(evidence, evidence.ours, tensors, watch)

    def agrees(name: str, run: Run) -> bool:
        case = evidence.case(name, watch, run)
        return case is not None and severity(case, watch) <= 1

    def is_right(name: str) -> bool:
        if name not in tensors or name not in suspects:
            return agrees(name, run)
        # It agrees because it was put in. That mends it only if all that its own nodes read is right.
        starts = wiring.stretch(name, evidence.pairs)[1]
        return all(start in run.put or agrees(start, run) for start in starts if start in evidence.pairs)

    # Where the dumps stop short of the outputs, the last of them can still show that a fault is left.
    ends = [name for name in wiring.outputs if name in evidence.pairs]
    ends = ends or [name for name in wiring.tensors if name in evidence.pairs][-1:]
    was_wrong = any(result.changed for result in judged_with_faults(evidence, evidence.ours, suspects, watch))
    was_wrong = was_wrong or not all(agrees(name, evidence.ours) for name in ends)
    results = judged_with_faults(evidence, run, suspects, watch)
    changed = {name for result in results if result.changed for name in result.outputs}
    wrong = tuple(name for name in ends if name in changed or not is_right(name))
    outputs = {name: as_given(run[name], partial(np.array, order="C")) for name in wiring.outputs if name in run}
    return Mending(tuple(tensors), was_wrong and bool(results) and not wrong, wrong, results, outputs, was_wrong)
