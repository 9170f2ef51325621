"""Time ResNet-18 on our CPU backend beside ONNX Runtime with all its optimisations.

python -m benchmarks.resnet18 [--runs N]
"""

import argparse
import statistics
import time

import numpy as np
import onnxruntime

import opscope
from benchmarks import models


def peer_session(path, threads):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    # Its threads spin within a run, as by default. Afterwards they must not, or they would take a core from our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def interleaved_medians(contenders, runs):
    """Seconds for each. They take turns, so that a change in the machine's load falls on all of them."""
    seconds = [[] for _ in contenders]
    for _ in range(runs):
        for run, record in zip(contenders, seconds, strict=True):
            start = time.perf_counter()
            run()
            record.append(time.perf_counter() - start)
    return [statistics.median(record) for record in seconds]


def measure(path, feeds, threads, runs):
    """Our median and the peer's, once the outputs have been seen to agree."""
    ours, peer = opscope.Session(opscope.load(path), threads=threads), peer_session(path, threads)
    for got, right in zip(ours.run(feeds).values(), peer.run(None, feeds), strict=True):
        np.testing.assert_allclose(got, right, rtol=0, atol=1e-4 * np.abs(right).max(initial=1))
    if ours.fallbacks:
        raise SystemExit(f"These nodes ran on the reference backend: {', '.join(ours.fallbacks)}")
    return interleaved_medians([lambda: ours.run(feeds), lambda: peer.run(None, feeds)], runs)


def main():
    parser = argparse.ArgumentParser(description="Time ResNet-18 beside ONNX Runtime.")
    parser.add_argument("--runs", type=int, default=50, help="warm runs of each, at each thread count")
    runs = parser.parse_args().runs
    feeds = {"input": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    print(f"ResNet-18, batch 1, medians of {runs} runs, ONNX Runtime {onnxruntime.__version__}")
    print("threads     opscope  onnxruntime  ratio")
    for threads in (1, 2):
        ours, peer = measure(models.resnet18(), feeds, threads, runs)
        print(f"{threads:7}  {ours * 1e3:7.1f} ms  {peer * 1e3:8.1f} ms  {ours / peer:5.2f}")


if __name__ == "__main__":
    main()
