"""What a sweep found: all that its text needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from opscope_engine.analysis.sweep.outputs import OutputStatistics
from opscope_engine.analysis.sweep.statistics import NodeStatistics
from opscope_engine.tensors import Array


@dataclass(frozen=True)
class ComparedSample:
    index: int
    name: str
    ok: bool
    severity: float
    """The greatest own error, as a multiple of what is allowed."""
    output_sqnr: float | None
    """The lowest among the outputs, in dB."""
    suspects: tuple[str, ...]
    changes: tuple[str, ...]
    """How the result changed, if it did."""
    problems: tuple[str, ...]
    _feeds: Mapping[str, Array] = field(compare=False, repr=False)

    @property
    def feeds(self) -> dict[str, Array]:
        """To look closer with `compare`: a generator cannot be asked for a sample again."""
        return dict(self._feeds)


@dataclass(frozen=True)
class BadSample:
    index: int
    name: str
    reason: str


@dataclass(frozen=True)
class Parting:
    """The first sample of a stream that is not ok."""

    unit: str
    """Either "frame" or "token"."""
    index: int
    suspects: tuple[str, ...]
    outputs: tuple[str, ...]
    """Those whose result changed."""
    grows_most: str
    """Without a suspect, the node at which the error grows most, if one is known."""


@dataclass(frozen=True, repr=False)
class SweepSummary:
    title: str
    compared: int
    mismatched: int
    """Of the compared samples, those whose own report is not ok."""
    changed: int
    """Of those, the ones with another result."""
    bad: int
    """The samples that could not be compared."""
    cancelled: bool
    suspects: list[str]
    """The nodes that are suspects in any sample, in run order."""
    nodes: tuple[NodeStatistics, ...]
    """One for each tensor that was compared, in run order."""
    worst: tuple[ComparedSample, ...]
    """The worst first."""
    bad_samples: tuple[BadSample, ...]
    """The first thousand."""
    problems: tuple[str, ...]
    """What ended the sweep early."""
    notes: tuple[str, ...]
    outputs: tuple[OutputStatistics, ...] = ()
    only_changed: int = 0
    """Of the mismatched samples, those with no fault but another result. `min_agreement` may allow them."""
    unjudged: int = 0
    """The samples in which an output had no partner, or depended on random draws."""
    parting: Parting | None = None
    """With carried state, where the two sides first part."""

    @property
    def agrees(self) -> bool:
        """Whether the compared samples show no fault, and each output's result is the same often enough."""
        return self.mismatched == self.only_changed and all(output.ok for output in self.outputs)

    @property
    def ok(self) -> bool:
        """Whether the sweep ran to its end, and compared every sample, and at least one, and they agree."""
        return self.compared > 0 and self.agrees and not (self.bad or self.cancelled or self.problems)
