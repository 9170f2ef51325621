"""Where a run stands, as a value that any thread may read."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from opscope.state.statistics import glance_at
from opscope.state.stepping.history import Decisions, History, Intervention, Moment

Status = Literal["paused", "finished", "stopped", "failed"]


@dataclass(frozen=True)
class Half:
    moment: Moment
    decisions: Decisions


@dataclass(frozen=True)
class Standing:
    """Where a run stands. `after` is `None` in a before half, and both halves are for a net without nodes."""

    status: Status = "paused"
    reason: str = ""
    before: Half | None = None
    after: Half | None = None
    at_start: bool = True
    interventions: tuple[Intervention, ...] = ()
    flaws: tuple[str, ...] = ()
    """What went wrong in a run that has finished."""

    @property
    def current(self) -> Half | None:
        return self.after or self.before


def flaws_of(history: History, outputs: Container[str]) -> tuple[str, ...]:
    """Whether the net's outputs hold "NaN" or "Inf", and whether a callback raised."""
    latest, raised = dict[str, tuple[str, ...]](), False
    for moment in history.moments:
        decided = history.decisions(moment.place)
        raised |= bool(decided.report and decided.report.raised)
        if not moment.place.path:
            latest |= {name: glance.nonfinite for name, glance in moment.tensors.items() if name in outputs}
            latest |= {name: glance_at(put).nonfinite for name, put in decided.replacements.items() if name in outputs}
    kinds = {kind for found in latest.values() for kind in found}
    return (*sorted(kinds, reverse=True), *["a callback's error"] * raised)
