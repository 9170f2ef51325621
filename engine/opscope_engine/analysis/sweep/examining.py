"""The comparison of one sample, wherever it runs."""

import copy
import threading
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from opscope_engine.analysis.compare import Comparer, Options, Report
from opscope_engine.analysis.sweep.samples import Sample, reason
from opscope_engine.errors import OpscopeError, RunStopped
from opscope_engine.graph import Net

Outcome: TypeAlias = Report | str
"""A report without its tensors, or why there is none."""

Outcomes: TypeAlias = Generator[tuple[Sample, Outcome], None, None]


class ClusterLost(OpscopeError):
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
        # A copy leaves the tensors behind.
        return copy.copy(comparer.compare(sample.feeds, against=sample.dumps, cancel=cancel))
    except RunStopped:
        raise
    except Exception as error:
        return reason(error)


def examine_here(comparer: Comparer, samples: Iterable[Sample], cancel: threading.Event) -> Outcomes:
    for sample in samples:
        yield sample, examine(comparer, sample, cancel)
