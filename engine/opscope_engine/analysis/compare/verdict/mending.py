"""The other side's tensors put into our run, to see whether that mends the result."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.analysis.compare.verdict.judging import severity
from opscope_engine.analysis.compare.verdict.results import Result, compare_results, standard_of
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array


@dataclass(frozen=True, eq=False)
class Mending:
    replaced: tuple[str, ...]
    mended: bool
    """Whether the outputs now agree with the other side's."""
    still_wrong: tuple[str, ...]
    results: tuple[Result, ...]
    outputs: dict[str, Array] = field(repr=False)

    def __repr__(self) -> str:
        replaced, wrong = (", ".join(map(repr, names)) for names in (self.replaced, self.still_wrong))
        verdict = "the result is mended" if self.mended else f"these still differ: {wrong}"
        return "\n".join(
            [f"With the other side's {replaced}, {verdict}.", *(f"  {each.text}" for each in self.results)]
        )


def mend(evidence: Evidence, tensors: Sequence[str], watch: Watch) -> Mending:
    wiring = evidence.runner.wiring
    for name in tensors:
        if name not in evidence.handed or evidence.handed[name].shape != evidence.theirs[name].values.shape:
            raise InvalidError(f"the other side's tensor for {name!r} does not fit ours, so it cannot be put in")
    run = evidence.runner.run(wiring.nodes, {**evidence.feeds, **{n: evidence.handed[n] for n in tensors}}, watch)

    def agrees(name: str) -> bool:
        if name in tensors or name not in run:
            return name in tensors
        return severity(evidence.case(name, run[name], run, tensors), evidence.runner, watch) <= 1

    # Where the dumps stop short of the outputs, the last of them stands for the result.
    ends = [name for name in wiring.outputs if name in evidence.theirs] or list(evidence.theirs)[-1:]
    wrong = tuple(name for name in ends if not agrees(name))
    outputs = {name: np.array(run[name], order="C") for name in wiring.outputs if name in run}
    return Mending(tuple(tensors), not wrong, wrong, results_of(evidence, outputs), outputs)


def results_of(evidence: Evidence, tensors: dict[str, Array]) -> tuple[Result, ...]:
    wiring = evidence.runner.wiring
    ours = {name: wiring.values(name, tensors[name]) for name in wiring.outputs if name in tensors}
    theirs = {name: reading.values for name, reading in evidence.theirs.items()}
    return compare_results(ours, theirs, standard_of(wiring, evidence.other, evidence.options))
