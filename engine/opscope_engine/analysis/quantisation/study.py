"""A study of a quantised net: its ranking, and the way to its repair."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.analysis.compare import compare
from opscope_engine.analysis.compare.expect import Expectations
from opscope_engine.analysis.compare.report.names import listed, short_names
from opscope_engine.analysis.quantisation.evaluator import Evaluator, Progress, judged
from opscope_engine.analysis.quantisation.lifting import lift
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.analysis.quantisation.quality import Metric
from opscope_engine.analysis.quantisation.ranking import Cost, measured_layers, ranked
from opscope_engine.analysis.quantisation.repair.budget import budget_of
from opscope_engine.analysis.quantisation.repair.integer import IntegerRemedies
from opscope_engine.analysis.quantisation.repair.moves import Move
from opscope_engine.analysis.quantisation.repair.result import Repair, repaired
from opscope_engine.analysis.quantisation.repair.search import Search
from opscope_engine.analysis.quantisation.repair.writing import check_writable
from opscope_engine.analysis.quantisation.samples import not_the_same, read_samples
from opscope_engine.analysis.quantisation.text import Page
from opscope_engine.analysis.sweep.sweeping import check_client, settings_of
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.formats import load
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net
from opscope_engine.render import Table
from opscope_engine.runtime import Executor
from opscope_engine.runtime.executor import usable_cores
from opscope_engine.units import counted

Watching: TypeAlias = Callable[[threading.Event], AbstractContextManager[Progress]]
"""Shows the progress of one piece of work, which the event cancels."""

_SAME_DB = 35.0
"""With no rounding left, a sound net is this near its original, if its biases are coarse, and else much nearer."""

_DOMINANT = 0.8
_ROWS = 10


class Study:
    """What `opscope.sensitivity` returns. `ranking` has the costliest layer first; `sqnr` is the worst output's."""

    def __init__(
        self, evaluator: Evaluator, original: Net, metric: Metric | None, notes: Sequence[str], watching: Watching
    ) -> None:
        self._evaluator, self._original, self._watching, self._has_metric = (
            evaluator,
            original,
            watching,
            metric is not None,
        )
        samples = [*evaluator.fitted, *evaluator.held]
        self.sqnr = judged(evaluator.real(evaluator.model.file, samples), samples).sqnr
        self._notes = [*notes, *_check_sameness(evaluator, original, self.sqnr), *_chance(evaluator)]
        self._layers = measured_layers(evaluator)
        self.ranking: list[Cost] = ranked(evaluator, self._layers, metric)
        self._remedies = IntegerRemedies(evaluator, self._layers)

    def repair(
        self, min_sqnr: float | None = None, *, expect: Expectations = None, cancel: threading.Event | None = None
    ) -> Repair:
        """A cheap set of changes with which every output has `min_sqnr` dB, or meets the budget in `expect`."""
        cancel = checked_event(cancel)
        with self._watching(cancel) as progress, self._evaluator.watched(progress, cancel):
            return self._repair(min_sqnr, expect)[0]

    def _repair(self, min_sqnr: float | None, expect: Expectations) -> tuple[Repair, list[Move]]:
        evaluator = self._evaluator
        check_writable(evaluator.model)
        budget = budget_of(min_sqnr, expect, evaluator.fitted[0])
        if not evaluator.held:
            raise InvalidError(
                "a repair needs two samples at least, since it holds some back to judge by; give 32 or so"
            )
        return repaired(evaluator, self._original, Search(evaluator, self._layers, self._remedies, budget), budget)

    def _page(self) -> Page:
        def figure(value: float | None) -> str:
            return "" if value is None else f"{value:.1f}"

        evaluator, shown = self._evaluator, self.ranking[:_ROWS]
        short = short_names(cost.layer for cost in self.ranking)
        rows = [
            (
                short(cost.layer),
                ("" if cost.measured else "~") + (f"{cost.gain:+z.3g}" if self._has_metric else f"{cost.gain:+z.1f}"),
                figure(cost.weights),
                figure(cost.activations),
                cost.causes[0].text,
            )
            for cost in shown
        ]
        table = Table(("layer", "gain", "weights", "activations", "cause"), rows, len(self.ranking) - len(rows))
        unit = "in the metric" if self._has_metric else "in dB"
        remarks = [
            f"gain: {unit}, if this layer rounded nothing; measured on {counted(len(evaluator.probes), 'sample')}.",
            "weights, activations: the outputs' SQNR if only these were rounded.",
        ]
        samples = counted(len(evaluator.fitted) + len(evaluator.held), "sample")
        return Page(f"The outputs' SQNR is {self.sqnr:.1f} dB, on {samples}", table, [*remarks, *self._notes])

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()


def checked_event(cancel: threading.Event | None) -> threading.Event:
    if cancel is not None and not isinstance(cancel, threading.Event):
        raise InvalidError(f"cancel must be a threading.Event, not {cancel!r}")
    return cancel or threading.Event()


def run_study(
    quantised: Net | Source,
    samples: Any,
    original: Net | Source,
    watching: Watching,
    cancel: threading.Event,
    *,
    metric: Metric | None = None,
    reading: Mapping[str, Any] | None = None,
    client: Any = None,
    limit: int = 64,
    threads: int | None = None,
) -> Study:
    """See `opscope.sensitivity`."""
    if isinstance(limit, bool) or not isinstance(limit, Integral) or limit < 1:
        raise InvalidError(f"limit must be a whole number from 1 up, not {limit!r}")
    if metric is not None and not callable(metric):
        raise InvalidError(f"metric must be a function of (outputs, the original's outputs), not {metric!r}")
    if isinstance(samples, Net) or (isinstance(samples, str | os.PathLike) and os.path.isfile(samples)):
        raise InvalidError("the samples come second, as a folder or a list of feeds, and the float original third")
    check_client(client)
    # This refuses a wrong thread count at once.
    Executor(Net(), threads=threads)
    net, float_net = (each.copy() if isinstance(each, Net) else load(each) for each in (quantised, original))
    with watching(cancel) as progress:
        progress("Reading the samples", 0, 0)
        model = lift(net, float_net)
        _check_weights(model)
        found, notes = read_samples(model, float_net, samples, settings_of(reading or {}), int(limit), cancel)
        evaluator = Evaluator(model, found, threads or usable_cores(), client, thorough=metric is not None)
        with evaluator.watched(progress, cancel):
            return Study(evaluator, float_net, metric, notes, watching)


def _chance(evaluator: Evaluator) -> list[str]:
    """A note, if the gains rest on one sample, as on one that lies between two classes."""
    noises = np.sum([*judged(evaluator.tensors(evaluator.file), evaluator.probes).noises.values()], 0)
    if len(noises) < 3 or noises.max() <= _DOMINANT * noises.sum():
        return []
    return [f"One sample makes {noises.max() / noises.sum():.0%} of the error, so the gains may be chance."]


def _unpaired(model: Model) -> list[str]:
    """Weights that the original lacks. A bias is fine enough as it is."""
    return [
        name
        for name, each in model.weights.items()
        if each.exact is None and not each.is_bias and each.rounded.size > 1
    ]


def _check_weights(model: Model) -> None:
    lacking, count = (
        _unpaired(model),
        sum(each.rounded.size > 1 and not each.is_bias for each in model.weights.values()),
    )
    if 2 * len(lacking) > count:
        raise not_the_same(
            f"{len(lacking)} of the {count} quantised weights, such as {lacking[0]!r}, are not in the original"
        )


def _check_sameness(evaluator: Evaluator, original: Net, sqnr: float) -> list[str]:
    """Refuses what taking away all the rounding does not mend. Returns notes."""
    lacking, outputs = _unpaired(evaluator.model), evaluator.probes[0].expected
    floor = judged(
        [{name: each[name] for name in outputs} for each in evaluator.tensors(evaluator.exact)], evaluator.probes
    ).sqnr
    note = f"The original has no weights like {listed(lacking)}, so what their rounding costs is not known."
    if floor >= _SAME_DB or (lacking and floor >= max(sqnr + 3, 15)):
        return [note] if lacking else []
    try:
        suspects = compare(evaluator.model.file, evaluator.probes[0].feeds, original).suspects
    except OpscopeError:
        suspects = []
    raise InvalidError(
        f"rounding is not what is wrong: without any, the outputs' SQNR is still {floor:.1f} dB. "
        "The two models are not the same net, or an op computes something else. "
        + (f"`compare` suspects {listed(suspects)}; " if suspects else "")
        + "see opscope.compare(quantised, feeds, original)"
    )
