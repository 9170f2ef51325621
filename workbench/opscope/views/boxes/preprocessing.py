"""Trying the usual preprocessings on a detector that finds nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from opscope.state.stepping.run import Run
from opscope_engine.data.inputs.reading import Feed, read_source
from opscope_engine.data.inputs.settings import PRESETS, Settings
from opscope_engine.data.inputs.sources import Source
from opscope_engine.errors import FeedError, OpscopeError
from opscope_engine.runtime import Executor
from opscope_engine.tensors import Array

_ORDERS = ("RGB", "BGR")


@dataclass(frozen=True, eq=False)
class Trial:
    title: str
    name: str
    feed: Feed
    scores: Array

    @property
    def best(self) -> float:
        return float(np.nanmax(self.scores, initial=-np.inf))

    def message(self, threshold: float) -> dict[str, str | bool]:
        best = f"{self.best:.2f}" if np.isfinite(self.best) else "no box"
        return {"title": self.title, "best": best, "passes": self.best > threshold}


def usual_feeds(run: Run, name: str, source: Source, given: Settings) -> Iterator[tuple[str, Feed]]:
    """Those that the input can hold, each once. How the picture is fitted stays as it is."""
    seen: list[Array] = []
    for values, channels in product(PRESETS, _ORDERS):
        try:
            feed = read_source(
                source, run.net, name, replace(given, values=values, channels=channels, mean=None, scale=None)
            )
        except FeedError:
            continue
        if not any(np.array_equal(feed.array, other) for other in seen):
            seen.append(feed.array)
            yield f"{values.replace('-', '−').replace('imagenet', 'ImageNet')}, {channels}", feed


def trials(
    run: Run,
    backend: str,
    picture: tuple[str, Source, Settings],
    tensors: list[str],
    scores_of: Callable[[dict[str, Array]], Array],
) -> list[Trial]:
    """The best first. Each is a plain run of its own, without the stepper's callbacks and replacements."""
    executor, name, tried = Executor(run.net, backend), picture[0], []
    for title, feed in usual_feeds(run, *picture):
        if run.cancel.is_set():
            break
        results = executor.run(run.feeds | {name: feed.array}, keep=tensors)
        try:
            scores = scores_of({tensor: np.asarray(results[tensor]) for tensor in tensors})
        except OpscopeError:
            scores = np.zeros(0)  # With this one, no head makes sense of the outputs.
        tried.append(Trial(title, name, feed, scores))
    return sorted(tried, key=lambda trial: -trial.best)
