"""A sweep from start to end."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any

from opscope_engine.analysis.compare import Options
from opscope_engine.analysis.compare.dumps import holds_dumps
from opscope_engine.analysis.compare.expect import by_output
from opscope_engine.analysis.compare.pytorch.side import is_module, module_label
from opscope_engine.analysis.compare.runtimes.deployments import is_users_own, label_of
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES
from opscope_engine.analysis.compare.sides import named_after
from opscope_engine.analysis.sweep.carrying import Carrying
from opscope_engine.analysis.sweep.examining import Outcomes, Sides, SweepEnded, examine_here
from opscope_engine.analysis.sweep.folders import DumpFolder
from opscope_engine.analysis.sweep.report import SweepReport
from opscope_engine.analysis.sweep.samples import DataSet, Sample
from opscope_engine.analysis.sweep.tally import Progress, Tally, progress_of, report_of, with_outcome
from opscope_engine.backends import BACKENDS
from opscope_engine.data.inputs.settings import Settings, checked_settings
from opscope_engine.data.streams.stream import Stream
from opscope_engine.errors import InvalidError, RunStopped
from opscope_engine.formats import load
from opscope_engine.formats.content import Source, local_path
from opscope_engine.graph import Net
from opscope_engine.optional import install_command
from opscope_engine.runtime.carry import Wish

_ONE_SAMPLES_DUMPS = (
    "these dumps belong to one sample. Give a folder that has a folder or an .npz file for each sample, "
    "or leave `against` out and give each sample as (feeds, dumps)"
)


def run_sweep(
    source: Net | Source,
    samples: Any,
    against: Any,
    options: Options,
    *,
    reading: Mapping[str, Any],
    carry: Wish | None = None,
    client: Any,
    limit: int | None,
    worst: int,
    cancel: threading.Event,
    progress: Callable[[Progress], object],
) -> SweepReport:
    """See `opscope.sweep`. What is wrong with the sweep as a whole is raised before any sample is read."""
    _check_arguments(client, limit, worst)
    carry = isinstance(samples, Stream) if carry is None else carry
    if carry is not False and client is not None:
        raise InvalidError("with carry, each sample waits for the one before it, so leave client out")
    net = source.copy() if isinstance(source, Net) else named_after(load(source), source)
    other, label = _other_side(against)
    dumps = other if isinstance(other, DumpFolder) else None
    sides = Sides(net, None if dumps else other, options)
    # A prompt's feeds depend on the runs before them. Anything else can be read ahead.
    stream = samples if isinstance(samples, Stream) else None
    generates = stream is not None and not isinstance(stream, Iterable)
    if generates and (carry is False or dumps or against is None):
        raise InvalidError("a Prompt needs carry, and another side that runs: a backend, a runtime or a net")
    data = DataSet(net, () if generates else samples, settings_of(reading), dumps, are_paired=against is None)
    data.is_partial = carry is not False
    total = min(
        (count for count in (stream._length if stream else data.total, limit) if count is not None), default=None
    )

    tally, cancelled = Tally(worst, by_output(options.expect, net.outputs)), False
    problems: tuple[str, ...] = ()
    with sides.prepare() as comparer:
        carrying = None if carry is False else Carrying(comparer, options, carry, stream)
        chosen = islice(carrying.samples() if carrying and generates else data, limit)
        if carrying:
            outcomes = carrying.examine(chosen, cancel)
        else:
            outcomes = examine_here(comparer, chosen, cancel) if client is None else _on(client, sides, chosen, cancel)
        try:
            with closing(outcomes):
                progress(progress_of(tally, total))
                for sample, outcome in outcomes:
                    tally = with_outcome(tally, sample, outcome)
                    progress(progress_of(tally, total))
                    if cancel.is_set():
                        raise RunStopped("the sweep was stopped on request")
        except (KeyboardInterrupt, RunStopped):
            cancelled = True
        except SweepEnded as error:
            problems = (str(error),)
    report = report_of(tally, net, f"{net.name!r} on {options.backend}, against {label}", cancelled, problems)
    return replace(report, parting=carrying.parting, notes=(*carrying.notes, *report.notes)) if carrying else report


def _check_arguments(client: Any, limit: int | None, worst: int) -> None:
    for name, number in (("limit", 0 if limit is None else limit), ("worst", worst)):
        if isinstance(number, bool) or not isinstance(number, Integral) or not 0 <= number <= sys.maxsize:
            raise InvalidError(f"{name} must be a whole number from 0 up, not {number!r}")
    check_client(client)


def check_client(client: Any) -> None:
    if client is None:
        return
    if "distributed" not in sys.modules or not isinstance(client, sys.modules["distributed"].Client):
        found = type(client).__name__
        raise InvalidError(f"client must be a dask.distributed.Client, not a {found}; {install_command('distributed')}")
    if client.status != "running" or client.asynchronous:
        raise InvalidError("client must be running, and not asynchronous")


def settings_of(reading: Mapping[str, Any]) -> Settings:
    names = list(vars(Settings()))
    if not isinstance(reading, Mapping) or not reading.keys() <= set(names):
        raise InvalidError(f"reading must map some of {', '.join(names)} to values, not be {reading!r}")
    return checked_settings(reading)


def _other_side(against: Any) -> tuple[Any, str]:
    """The side in a form that needs none of our files on a worker, dumps aside, and its name in the report."""
    if against is None:
        return None, "each sample's dumps"
    if isinstance(against, Mapping):
        raise InvalidError(_ONE_SAMPLES_DUMPS)
    if isinstance(against, str) and (against in BACKENDS or against in RUNTIMES):
        return against, against
    if is_module(against):
        return against, module_label(against)
    if is_users_own(against):
        return against, label_of(against)
    if isinstance(against, bytes | bytearray | memoryview):
        against = load(against)
    if isinstance(against, Net):
        return against, f"the net {against.name!r}"
    if isinstance(against, str | os.PathLike) and os.fspath(against):
        path = local_path(against)
        if path.is_dir():
            return DumpFolder(path), f"the dumps in {path.name or str(path)!r}"
        if os.path.exists(path):
            if holds_dumps(path):
                raise InvalidError(_ONE_SAMPLES_DUMPS)
            return load(path), repr(path.name)
    # Preparing it refuses it, and names what can be compared with.
    return against, ""


def _on(client: Any, sides: Sides, samples: Iterable[Sample], cancel: threading.Event) -> Outcomes:
    from opscope_engine.analysis.sweep.cluster import examine_on

    if sides.options.threads is None:
        # The cluster already runs a task on each core.
        sides = replace(sides, options=replace(sides.options, threads=1))
    return examine_on(client, sides, samples, cancel)
