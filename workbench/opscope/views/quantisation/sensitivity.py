"""`opscope.sensitivity`: the engine's study, with its progress shown to whoever is watching."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from opscope.views.progress import progress_bar
from opscope_engine.analysis.quantisation.evaluator import Progress
from opscope_engine.analysis.quantisation.quality import Metric
from opscope_engine.analysis.quantisation.study import Study, checked_event, run_study
from opscope_engine.errors import InvalidError
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net


def sensitivity(
    quantised: Net | Source,
    samples: Iterable[Any] | str | os.PathLike[str],
    original: Net | Source,
    *,
    metric: Metric | None = None,
    reading: Mapping[str, Any] | None = None,
    client: Any = None,
    limit: int = 64,
    progress: bool | Progress = True,
    cancel: threading.Event | None = None,
    threads: int | None = None,
) -> Study:
    """Rank the layers of `quantised` by what their rounding costs the outputs, against its float `original`.

    `samples` and `reading` are as for `sweep`; the first `limit` are read, and kept. `metric(outputs, expected)` scores
    one sample's outputs against the original's, higher being better, and takes the place of the SQNR in the ranking.
    With a `dask.distributed.Client`, the layers are measured on its cluster. `progress=False` hides the bar, and a
    function of `(stage, done, total)` is called in its place. Its button, or `cancel`, raises `RunStopped`.
    """
    if not isinstance(progress, bool) and not callable(progress):
        raise InvalidError(f"progress must be True, False or a function, not {progress!r}")
    report = progress if callable(progress) else lambda *_: None
    watching = _bar if progress is True else lambda _: nullcontext(report)
    options = {"metric": metric, "reading": reading, "client": client, "limit": limit, "threads": threads}
    return run_study(quantised, samples, original, watching, checked_event(cancel), **options)


@contextmanager
def _bar(cancel: threading.Event) -> Iterator[Progress]:
    with progress_bar(cancel) as show:
        yield lambda stage, done, total: show(done, total or None, stage)
