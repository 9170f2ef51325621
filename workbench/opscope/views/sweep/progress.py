"""`opscope.sweep`: the engine's sweep, with its progress shown to whoever is watching."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from opscope.notices import interactive_request, show_notice
from opscope_engine.analysis.compare import Options
from opscope_engine.analysis.sweep import Progress, SweepReport, run_sweep
from opscope_engine.errors import InvalidError
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net
from opscope_engine.tensors import Quantization

_REDRAW_SECONDS = 0.1


def sweep(
    net: Net | Source,
    samples: Iterable[Any] | str | os.PathLike[str],
    against: Any = None,
    *,
    reading: Mapping[str, Any] | None = None,
    client: Any = None,
    limit: int | None = None,
    worst: int = 10,
    progress: bool | Callable[[Progress], object] = True,
    cancel: threading.Event | None = None,
    backend: str = "cpu",
    threads: int | None = None,
    pairs: Mapping[str, str] | None = None,
    tolerance: float | None = None,
    precision: str | None = None,
    layout: str | None = None,
    quantization: Mapping[str, Quantization] | None = None,
) -> SweepReport:
    """`compare` over a data set, with statistics by node and the `worst` samples, in constant memory.

    `samples` is a folder, or an iterable of feeds or files, of which at most `limit` are read, one at a time. One that
    cannot be compared is reported, and the rest go on. `against` is as for `compare`, but a folder of dumps has an
    entry for each sample; without it, each sample is a pair `(feeds, dumps)`. `reading` holds the keywords of
    `read_input` for the files.

    With a `dask.distributed.Client`, the samples are compared on its cluster, each on one thread unless `threads`
    says otherwise. `progress=False` hides the bar, and a function is called in its place. The bar's Cancel button,
    an interrupt, or setting `cancel` ends the sweep, which returns what it has. The rest is as for `compare`.
    """
    options = Options(backend, threads, pairs or {}, tolerance, precision, layout, quantization or {})
    if not isinstance(progress, bool) and not callable(progress):
        raise InvalidError(f"progress must be True, False or a function, not {progress!r}")
    if cancel is not None and not isinstance(cancel, threading.Event):
        raise InvalidError(f"cancel must be a threading.Event, not {cancel!r}")
    cancel = cancel or threading.Event()
    with _listener(progress, cancel) as tell:
        return run_sweep(
            net,
            samples,
            against,
            options,
            reading=reading or {},
            client=client,
            limit=limit,
            worst=worst,
            cancel=cancel,
            progress=tell,
        )


@contextmanager
def _listener(
    progress: bool | Callable[[Progress], object], cancel: threading.Event
) -> Iterator[Callable[[Progress], object]]:
    if not progress or callable(progress):
        yield progress if callable(progress) else lambda _: None
    elif interactive_request():
        from opscope.views.sweep.widget import SweepBar

        bar = SweepBar(cancel)
        try:
            yield _Meter(bar.show).tell
        finally:
            bar.dismiss()
    else:
        try:
            yield _Meter(lambda text, _: show_notice(text)).tell
        finally:
            show_notice("")


class _Meter:
    """Words the progress for `show`, a few times a second at most."""

    def __init__(self, show: Callable[[str, float | None], None]) -> None:
        self._show = show
        self._first_done_at = self._shown_at = 0.0

    def tell(self, progress: Progress) -> None:
        done, total, now = progress.done, progress.total, time.monotonic()
        if done <= 1:
            # The first sample also compiles kernels, so the pace is taken from there on.
            self._first_done_at = now
        elif now - self._shown_at < _REDRAW_SECONDS:
            return
        self._shown_at = now
        parts = [f"{done:,} done" if total is None else f"{done:,} of {total:,} done"]
        parts += [f"{progress.mismatched:,} mismatched"] if progress.mismatched else []
        parts += [f"{progress.bad:,} bad"] if progress.bad else []
        if total is not None and 1 < done < total:
            seconds = (now - self._first_done_at) / (done - 1) * (total - done)
            parts.append(f"{timedelta(seconds=round(min(seconds, 1e9)))} left")
        self._show(", ".join(parts), min(done / total, 1.0) if total else None)
