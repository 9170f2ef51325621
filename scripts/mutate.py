"""Open, run and save damaged files of every format: `python -m scripts.mutate [--first SEED] [--count N]`.

Each must work, or be refused with an `OpscopeError`. A crash, a hang or another exception is printed with its seed,
and `--keep FOLDER` gets the file.
"""

import argparse
import faulthandler
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import opscope
from opscope_engine import memory
from opscope_engine.formats.byte_map.byte_map import byte_map
from opscope_engine.runtime import seeded_feeds
from tests.formats.damage import damaged, small_files

CPU_SECONDS, SECONDS = 30, 600
"""A file that takes more of either counts as a hang."""
STAGES = ("refused", "opened", "ran")

_Files = dict[str, list[tuple[bytes, str]]]


def file_for(seed: int, files: _Files) -> tuple[str, bytes, str]:
    """The format, the damaged bytes, and the format to save them in."""
    rng, format = np.random.default_rng(seed), list(files)[seed % len(files)]
    data, target = files[format][rng.integers(len(files[format]))]
    return format, damaged(data, rng), target


@contextmanager
def refusable() -> Iterator[None]:
    """Any `OpscopeError` is in order, but for the one that stands for another exception in a shape rule."""
    try:
        yield
    except opscope.OpscopeError as error:
        if "a bug in the rule" in str(error):
            raise


def stage_reached(seed: int, format: str, data: bytes, target: str) -> str:
    """What takes long is done to a share of the files."""
    stage, share = "refused", np.random.default_rng([seed, 1]).random(3)
    if share[0] < 0.02:
        with refusable():
            list(byte_map(data, format=format).regions)
    with refusable():
        net = opscope.load(data)
        stage = "opened"
        if share[1] < 0.25:
            with refusable():
                opscope.serialize(net, target)
        backend = "cpu" if share[2] < 0.1 else "reference"
        opscope.Session(net, backend=backend, threads=1).run(seeded_feeds(net)[0])
        stage = "ran"
    return stage


def work(seeds: range, files: _Files, current: Any, counts: Any, keep: Path | None) -> None:
    """Runs in a child process, which the timers end if it hangs."""
    faulthandler.enable()
    for timer in (signal.SIGPROF, signal.SIGALRM):
        faulthandler.register(timer, chain=True)
    for seed in seeds:
        current.value = seed
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(SECONDS)
        try:
            counts[STAGES.index(stage_reached(seed, *file_for(seed, files)))] += 1
        except Exception:
            counts[-1] += 1
            report(seed, traceback.format_exc(limit=-3), files, keep)


def report(seed: int, cause: str, files: _Files, keep: Path | None) -> None:
    format, data, _ = file_for(seed, files)
    print(f"seed {seed} ({format}): {cause}", flush=True)
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        (keep / f"{seed}.{format}").write_bytes(data)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=200_000, metavar="N")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    options = parser.parse_args(arguments)
    # A changed size often gives a sound net with large tensors, which would take seconds to run.
    os.environ[memory.LIMIT_VARIABLE] = "4"
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        files = small_files(Path(folder))
    context = multiprocessing.get_context("fork")
    current, counts = context.RawValue("q"), context.RawArray("q", len(STAGES) + 1)
    seeds = range(options.first, options.first + options.count)
    while seeds:
        worker = context.Process(target=work, args=(seeds[:10_000], files, current, counts, options.keep))
        worker.start()
        worker.join()
        if worker.exitcode:
            counts[-1] += 1
            is_late = -worker.exitcode in (signal.SIGPROF, signal.SIGALRM)
            report(current.value, "it hung" if is_late else f"it died with {worker.exitcode}", files, options.keep)
        seeds = range(current.value + 1, seeds.stop)
        tally = ", ".join(f"{count:,} {stage}" for count, stage in zip(counts, (*STAGES, "failed"), strict=True))
        print(f"{sum(counts):,} files: {tally}", flush=True)
    return int(counts[-1] > 0)


if __name__ == "__main__":
    sys.exit(main())
