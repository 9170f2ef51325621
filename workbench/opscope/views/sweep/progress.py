"""`opscope.sweep`: the engine's sweep, with its progress shown to whoever is watching."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from opscope.views.progress import ShowProgress, progress_bar
from opscope_engine.analysis.compare import Expect, Options
from opscope_engine.analysis.sweep import Progress, SweepReport, run_sweep
from opscope_engine.data.streams.stream import Stream
from opscope_engine.errors import InvalidError
from opscope_engine.formats.content import Source
from opscope_engine.graph import Net
from opscope_engine.tensors import Quantization


def sweep(
    net: Net | Source,
    samples: Iterable[Any] | str | os.PathLike[str] | Stream,
    against: Any = None,
    *,
    carry: bool | Mapping[str, str] | None = None,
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
    expect: Expect | Mapping[str, Expect] | None = None,
    runtime: Mapping[str, str] | None = None,
) -> SweepReport:
    """`compare` over a data set, with statistics by node and the `worst` samples, in constant memory.

    `samples` is a folder, or an iterable of feeds or files, of which at most `limit` are read, one at a time. One that
    cannot be compared is reported, and the rest go on. `against` is as for `compare`, but a folder of dumps has an
    entry for each sample; without it, each sample is a pair `(feeds, dumps)`. `reading` holds the keywords of
    `read_input` for the files.

    With `carry`, as for a `Session`, the samples are one stream: each side keeps its own state, and `.parting` is the
    first frame or token that is not ok. It is on by default for `Frames` and a `Prompt`.

    With a `dask.distributed.Client`, the samples are compared on its cluster, each on one thread unless `threads`
    says otherwise. `progress=False` hides the bar, and a function is called in its place. The bar's Cancel button,
    an interrupt, or setting `cancel` ends the sweep, which returns what it has.

    An `Expect` with `min_agreement` lets an output's result change on some samples. The rest is as for `compare`.
    """
    options = Options(
        backend, threads, pairs or {}, tolerance, precision, layout, quantization or {}, expect, runtime or {}
    )
    if not isinstance(progress, bool) and not callable(progress):
        raise InvalidError(f"progress must be True, False or a function, not {progress!r}")
    if cancel is not None and not isinstance(cancel, threading.Event):
        raise InvalidError(f"cancel must be a threading.Event, not {cancel!r}")
    cancel = cancel or threading.Event()
    with ExitStack() as stack:
        if progress is True:
            progress = partial(_tell, stack.enter_context(progress_bar(cancel)))
        return run_sweep(
            net,
            samples,
            against,
            options,
            reading=reading or {},
            carry=carry,
            client=client,
            limit=limit,
            worst=worst,
            cancel=cancel,
            progress=progress if callable(progress) else lambda _: None,
        )


def _tell(show: ShowProgress, progress: Progress) -> None:
    counts = {"mismatched": progress.mismatched, "bad": progress.bad}
    show(progress.done, progress.total, ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count))
