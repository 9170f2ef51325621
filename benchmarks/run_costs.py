"""What a run costs besides its kernels: stepping, starting up, memory, and growth with the size of the job.

python -m benchmarks.run_costs
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import opscope

TOKENS = 20
PROMPT = [504, 3575, 282, 4649, 314]
""""The capital of France is", for SmolLM2."""

FEEDS = {
    "resnet18": lambda batch=1: {"input": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)},
    "minilm": lambda: {
        "input_ids": np.arange(1000, 1128)[None],
        "attention_mask": np.ones((1, 128), np.int64),
        "token_type_ids": np.zeros((1, 128), np.int64),
    },
}


def median_ratio(slow, quick, rounds):
    """Of two functions' times, taken in turns after a round that warms both."""
    times = [[], []]
    for _ in range(rounds + 1):
        for taken, work in zip(times, (slow, quick), strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return statistics.median(times[0][1:]) / statistics.median(times[1][1:])


def stepping(path):
    session, feeds = opscope.Session(opscope.load(path)), FEEDS["resnet18"]()
    session.run(feeds)
    return median_ratio(lambda: sum(1 for _ in session.steps(feeds)), lambda: session.run(feeds), 30)


def peak_megabytes():
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def run_once(name, path):
    """In a new process. Prints the clock at the first result, and the peak memory of three runs above the import."""
    bare = peak_megabytes()
    net = opscope.load(path)
    if name == "decoder":
        run = partial(opscope.Prompt(PROMPT, net, tokens=TOKENS).generate, opscope.Session(net, carry=True))
    else:
        run = partial(opscope.Session(net).run, FEEDS[name]())
    del net
    run()
    first = time.time()
    run()
    run()
    print(first, peak_megabytes() - bare)


def new_process(name, path, cache, source=()):
    """Seconds to the first result, and megabytes. `source` is where another opscope than this one lies."""
    paths = [*source, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", "benchmarks.run_costs", "--once", name, path]
    start = time.time()
    first, megabytes = map(float, subprocess.check_output(command, env=environment).split())
    return first - start, megabytes


def cold_start(path):
    """Our time over the release's, each with an empty cache. The first of its turns leaves the release its bytecode."""
    from benchmarks.release import released_paths

    def seconds(source):
        with tempfile.TemporaryDirectory() as cache:
            return new_process("resnet18", path, cache, source)[0]

    with released_paths() as released:
        seconds(released)
        ours, theirs = np.median([(seconds(()), seconds(released)) for _ in range(3)], 0)
    return f"Empty cache: {ours:.1f} s, over the release's {theirs:.1f} s", ours / theirs


def chain(blocks):
    """The bytes of a net of residual blocks, four nodes each."""
    net, rng = opscope.Net(), np.random.default_rng(0)
    x = net.input("x", (1, 16, 16, 16))
    for _ in range(blocks):
        y = net.add("Conv", x, rng.normal(0, 0.05, (16, 16, 3, 3)).astype(np.float32), pads=(1, 1, 1, 1))
        x = net.add("Tanh", net.add("Add", x, net.add("Relu", y)))
    net.output(x, "y")
    return opscope.serialize(net, "onnx")


def whole_job(source, feeds):
    """Load, plan and run; the second run is the one that fuses."""

    def work():
        session = opscope.Session(opscope.load(source))
        session.run(feeds)
        session.run(feeds)

    return work


def decoder_memory(path):
    """With an empty cache, since the compiler's memory then comes on top."""
    with tempfile.TemporaryDirectory() as cache:
        megabytes = new_process("decoder", path, cache)[1]
    return "Peak memory above the import, 4-bit decoder", megabytes, 2 * path.stat().st_size / 1e6 + 200, " MB"


def rows():
    # Only here, so that the measured processes import no more than a user's script does.
    from benchmarks import models, shipped_models

    paths = {"resnet18": models.resnet18(), "minilm": models.minilm()}
    resnet = paths["resnet18"]
    yield "A stepped run of ResNet-18, over a plain one", stepping(resnet), 1.5, "×"
    yield *cold_start(resnet), 0.6, "×"
    with tempfile.TemporaryDirectory() as cache:
        new_process("resnet18", resnet, cache)
        new_process("minilm", paths["minilm"], cache)
        warm = {name: np.median([new_process(name, path, cache) for _ in range(3)], 0) for name, path in paths.items()}
    yield "New process to ResNet-18's result, warm cache", warm["resnet18"][0], 3, " s"
    for name, path in paths.items():
        weights = sum(array.nbytes for array in opscope.load(path).constants.values()) / 1e6
        yield f"Peak memory above the import, {name}", warm[name][1], 3 * weights + 200, " MB"
    yield decoder_memory(shipped_models.decoder())
    x = {"x": np.ones((1, 16, 16, 16), np.float32)}
    yield "5,000 nodes over 500", median_ratio(whole_job(chain(1250), x), whole_job(chain(125), x), 5), 12, "×"
    ten, one = (whole_job(resnet, FEEDS["resnet18"](batch)) for batch in (10, 1))
    yield "ResNet-18 at batch 10 over batch 1", median_ratio(ten, one, 3), 12, "×"


def main():
    missed = []
    for label, figure, target, unit in rows():
        print(f"{label:<50}{figure:>8.2f}{unit:<4} target {target:.3g}{unit}", flush=True)
        missed += [label] * bool(figure > target)
    if missed:
        raise SystemExit(f"Over their targets: {'; '.join(missed)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--once", nargs=2, metavar=("NAME", "PATH"), help="run one model here; print the raw figures")
    if once := parser.parse_args().once:
        run_once(*once)
    else:
        main()
