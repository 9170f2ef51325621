"""From our run and the other side's tensors to their pairs."""

from collections.abc import Mapping

from opscope_engine.analysis.compare.alignment.dump_matching import DumpMatcher
from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.net_matching import NetMatcher
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.alignment.readings import LAYOUTS, Given
from opscope_engine.analysis.compare.pytorch.matching import CallMatcher
from opscope_engine.analysis.compare.pytorch.trace import Trace
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.wiring import Wiring


def align(
    ours: Run,
    other: Wiring | None,
    given: Mapping[str, Given],
    named: Mapping[str, Pair],
    layout: str | None,
    watch: Watch,
) -> Alignment:
    """`named` is from `pair_by_name`, and `layout` is what the user says of the other side."""

    def matched(layout: str | None) -> Alignment:
        alignment = Alignment(ours, other, given, layout)
        alignment.second.watch = watch
        (CallMatcher if isinstance(given, Trace) else DumpMatcher if other is None else NetMatcher)(
            alignment, named, watch
        ).match()
        return alignment

    best = matched(layout)
    # A wrong guess at one dump's layout leaves those after it unrecognisable too.
    for other_layout in LAYOUTS if other is None and not layout else ():
        if best.guesses > 1:
            best = min(best, matched(other_layout), key=lambda alignment: alignment.guesses)
    return best
