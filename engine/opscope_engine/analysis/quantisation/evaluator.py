"""What a study measures with: a simulator, the samples, and the runs that others resume from."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.analysis.quantisation.plan import Plan, all_exact
from opscope_engine.analysis.quantisation.quality import Outputs, Quality, quality_of
from opscope_engine.analysis.quantisation.samples import Sample, real_values
from opscope_engine.analysis.quantisation.simulation import Simulator, Tensors
from opscope_engine.errors import RunStopped
from opscope_engine.graph import Net
from opscope_engine.runtime import Executor

Progress: TypeAlias = Callable[[str, int, int], object]
"""Gets the stage, and how many of its measurements are done, of how many."""

_HOLD_BACK_EVERY = 4
_WORK = 4e11
"""The multiply-adds that a ranking may take, were no run resumed. It decides how many samples each trial gets."""

_FEWEST_VALUES, _FEWEST_PROBES = 8, 4
_MEMORY = 2**30
_CHUNK = 8


class Evaluator:
    """`probes`, a few of the `fitted` samples, are what each single rounding is tried on. `held` ones only judge."""

    def __init__(self, model: Model, samples: Sequence[Sample], threads: int, client: Any, thorough: bool) -> None:
        self.model, self.simulator, self._client = model, Simulator(model, threads), client
        # Every fourth, since a folder's files are often sorted by class.
        self.held = list(samples[_HOLD_BACK_EVERY - 1 :: _HOLD_BACK_EVERY] or samples[1:][-1:])
        self.fitted = [sample for sample in samples if sample not in self.held]
        self.exact, self.file = all_exact(model), Plan()
        self.progress: Progress = lambda *_: None
        self._tensors: dict[Plan, list[dict[str, Any]]] = {}
        self._turn = threading.RLock()

        [first] = self.simulator.run(self.exact, [samples[0].real], whole=True)
        self.multiply_adds = self.simulator.multiply_adds()
        work = sum(self.multiply_adds.values()) * (len(model.quantisers) + len(model.products))
        values = sum(each.size for each in samples[0].expected.values())
        wanted = max(int(_WORK / (work or 1)), _FEWEST_PROBES, _FEWEST_VALUES // (values or 1))
        size = 2 * sum(array.nbytes for name, array in first.items() if name not in model.net.constants)
        self._room = max(1, _MEMORY // (size or 1))
        count = min(len(self.fitted), len(self.fitted) if thorough else wanted, self._room)
        self.probes = [self.fitted[index * len(self.fitted) // count] for index in range(count)]

    @contextmanager
    def watched(self, progress: Progress, cancel: threading.Event) -> Iterator[None]:
        with self._turn:
            self.progress, self.simulator.cancel = progress, cancel
            try:
                yield
            finally:
                self.progress, self.simulator.cancel = lambda *_: None, None

    def tensors(self, base: Plan) -> Sequence[Tensors]:
        """All those of each probe, under `exact` or `file`."""
        if base not in self._tensors:
            self._tensors[base] = self.simulator.run(base, [each.real for each in self.probes], whole=True)
        return self._tensors[base]

    def outputs(self, stage: str, plans: Sequence[Plan], base: Plan) -> list[Outputs]:
        """Each plan's, on the probes."""
        feeds, found = [each.real for each in self.probes], list[Outputs]()
        self.progress(stage, 0, len(plans))
        if self._client is not None and len(plans) > _CHUNK:
            return self._on_cluster(stage, plans, base, feeds)
        for plan in plans:
            found.append(self.simulator.run(plan, feeds, (base, self.tensors(base))))
            self.progress(stage, len(found), len(plans))
        return found

    def noises(self, stage: str, plans: Sequence[Plan]) -> list[float]:
        """What plans that round little add to a run that rounds nothing."""
        clean = [{name: each[name] for name in self.probes[0].expected} for each in self.tensors(self.exact)]
        return [quality_of(each, clean).noise for each in self.outputs(stage, plans, self.exact)]

    def resuming(self) -> Callable[[Plan], Outputs]:
        """Runs plans on the fitted samples, each from where it differs from the one before, as far as memory allows."""
        simulator, feeds = self.simulator, [each.real for each in self.fitted]
        latest: tuple[Plan, Sequence[Tensors]] | None = None

        def run(plan: Plan) -> Outputs:
            nonlocal latest
            latest = plan, simulator.run(plan, feeds[: self._room], latest, whole=True)
            return [simulator.outputs(plan, each) for each in latest[1]] + simulator.run(plan, feeds[self._room :])

        return run

    def real(self, net: Net, samples: Sequence[Sample]) -> Outputs:
        """From a net with the file's inputs and outputs, on its own kernels."""
        executor, cancel = Executor(net, threads=self.simulator.threads), self.simulator.cancel
        return [real_values(self.model, executor.run(each.feeds, cancel=cancel)) for each in samples]

    def _on_cluster(self, stage: str, plans: Sequence[Plan], base: Plan, feeds: Sequence[Tensors]) -> list[Outputs]:
        [shared] = self._client.scatter([_Resumer(self.simulator, base, feeds)], hash=False)
        chunks = (tuple(plans[start : start + _CHUNK]) for start in range(0, len(plans), _CHUNK))
        futures = [self._client.submit(_Resumer.outputs, shared, chunk, pure=False) for chunk in chunks]
        found, cancel = list[Outputs](), self.simulator.cancel or threading.Event()
        try:
            for future in futures:
                while not future.done():
                    if cancel.wait(0.05):
                        raise RunStopped("the study was stopped on request")
                found += future.result()
                self.progress(stage, len(found), len(plans))
        finally:
            self._client.cancel(futures)
        return found


class _Resumer:
    """On a worker. It makes the run to resume from once, however many tasks come."""

    def __init__(self, simulator: Simulator, base: Plan, feeds: Sequence[Tensors]) -> None:
        self._simulator, self._base, self._feeds = simulator, base, feeds
        self._tensors: Sequence[Tensors] = ()

    def outputs(self, plans: Sequence[Plan]) -> list[Outputs]:
        self._tensors = self._tensors or self._simulator.run(self._base, self._feeds, whole=True)
        return [self._simulator.run(plan, self._feeds, (self._base, self._tensors)) for plan in plans]


def judged(outputs: Outputs, samples: Sequence[Sample]) -> Quality:
    return quality_of(outputs, [each.expected for each in samples])
