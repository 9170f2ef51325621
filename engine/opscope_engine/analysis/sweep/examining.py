"""The comparison of one sample, wherever it runs."""

import copy
import threading
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from opscope_engine.analysis.compare import Comparer, Options, Report
from opscope_engine.analysis.compare.report.report import suspect_pictures
from opscope_engine.analysis.sweep.samples import Sample, reason
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.graph import Net


class Examined(NamedTuple):
    report: Report
    """Without its tensors."""
    pictures: Mapping[str, str]
    """What is kept of the suspects' tensors, for a saved page."""


Outcome: TypeAlias = Examined | str
"""A comparison, or why there is none."""

Outcomes: TypeAlias = Generator[tuple[Sample, Outcome], None, None]


class SweepEnded(OpscopeError):
    """No more samples can be compared."""


class ClusterLost(SweepEnded):
    """The cluster can take no more samples."""


@dataclass(frozen=True)
class Sides:
    """All that a worker needs to prepare the comparison. `against` is `None` where each sample has dumps."""

    net: Net
    against: Any
    options: Options

    def prepare(self) -> Comparer:
        return Comparer(self.net, {} if self.against is None else self.against, self.options)


def examine(comparer: Comparer, sample: Sample, cancel: threading.Event) -> Outcome:
    if sample.error:
        return sample.error
    try:
        report = comparer.compare(sample.feeds, against=sample.dumps, cancel=cancel)
        # A copy leaves the tensors behind.
        return Examined(copy.copy(report), suspect_pictures(report))
    except RunStopped:
        raise
    except Exception as error:
        return reason(error)


def examine_here(comparer: Comparer, samples: Iterable[Sample], cancel: threading.Event) -> Outcomes:
    for sample in samples:
        yield sample, examine(comparer, sample, cancel)
