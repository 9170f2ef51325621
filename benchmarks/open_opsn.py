"""Time the opening of MiniLM from .opsn and from ONNX, and measure the resident memory that it adds.

python -m benchmarks.open_opsn
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import opscope

RUNS = 5
MOST_SECONDS, MOST_MEGABYTES = 0.5, 20
"""The megabytes are those beyond the file's own size."""


def resident_megabytes():
    """Mapped pages count too."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) * 1024 / 1e6


def open_once(path):
    """Prints seconds and megabytes: after the load, and again after the inference of every shape."""
    resident, start = resident_megabytes(), time.perf_counter()
    net = opscope.load(path)
    print(time.perf_counter() - start, resident_megabytes() - resident)
    if net.problems:
        raise SystemExit(f"These nodes cannot work: {net.problems}")
    print(time.perf_counter() - start, resident_megabytes() - resident)


def medians(path):
    """Each run has a new process. The file is in the page cache."""
    command = [sys.executable, "-m", "benchmarks.open_opsn", "--once", path]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(RUNS)]
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def main():
    # Only here, so that the measured processes import no more than a user's script does.
    from benchmarks import models

    source = models.minilm()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "minilm.opsn"
        opscope.save(opscope.load(source), path)
        size = path.stat().st_size / 1e6
        print(f"MiniLM, {size:.0f} MB; medians of {RUNS} new processes")
        results = {".opsn": medians(path), ".onnx": medians(source)}
    for name, (seconds, megabytes, all_seconds, all_megabytes) in results.items():
        print(
            f"{name}  load: {seconds:.3f} s, +{megabytes:.1f} MB resident;"
            f"  with shapes: {all_seconds:.3f} s, +{all_megabytes:.1f} MB"
        )
    seconds, megabytes = results[".opsn"][:2]
    if seconds >= MOST_SECONDS or megabytes >= size + MOST_MEGABYTES:
        raise SystemExit(f"Opening .opsn should take under {MOST_SECONDS} s and its size plus {MOST_MEGABYTES} MB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", metavar="PATH", help="open one file in this process, and print the raw figures")
    if once := parser.parse_args().once:
        open_once(once)
    else:
        main()
