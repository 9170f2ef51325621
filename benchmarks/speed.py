"""Time whole models on our CPU backend beside ONNX Runtime with all its optimisations, and OpenVINO in float32.

python -m benchmarks.speed [MODEL ...] [--threads N ...] [--seconds S]
"""

import argparse
import statistics
import sys
from dataclasses import dataclass

import numpy as np
import onnxruntime

import opscope
from benchmarks import quantised
from benchmarks.speed_models import KINDS, USUAL
from benchmarks.timing import interleaved_medians

try:
    import openvino
except ImportError:
    openvino = None

TARGETS = [("the usual models", USUAL, 0.85, 1.2), ("the other kinds", KINDS, 1.0, 1.5)]
"""The mean and the worst of our time over ONNX Runtime's."""

REST = 0.02
SETTLING_RUNS = 5
"""After so many, a session has fused and traced its kernels."""


@dataclass(frozen=True)
class Timing:
    """Medians, in seconds."""

    ours: float
    onnxruntime: float
    openvino: float | None = None


def our_runner(path, feeds, threads):
    session = opscope.Session(opscope.load(path), backend="cpu", threads=threads)
    session.run(feeds)
    if session.fallbacks:
        sys.exit(f"These nodes ran on the reference backend: {', '.join(session.fallbacks)}")
    return lambda: list(session.run(feeds).values())


def onnxruntime_runner(path, feeds, threads, exact=False):
    """Unless `exact`, its sums of uint8 × int8 saturate on x86 without VNNI."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its threads spin within a run, as by default. Afterwards they would go on for longer than the rest lasts.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def openvino_runner(path, feeds, threads):
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: array.shape for name, array in feeds.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # It would pin this thread too, and with it the other contenders.
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds).to_tuple()


def check_outputs(name, got, right, tolerance):
    for own, expected in zip(got, right, strict=True):
        bound = tolerance * np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(own, expected, rtol=0, atol=bound, err_msg=name)


def time_model(model, threads, seconds):
    path, feeds, tolerance = (USUAL | KINDS)[model]()
    right = onnxruntime_runner(path, feeds, threads, exact=True)()
    makers = [our_runner, onnxruntime_runner, *([openvino_runner] if openvino and model in USUAL else [])]
    runners = [make(path, feeds, threads) for make in makers]
    for make, run in zip(makers, runners, strict=True):
        for _ in range(SETTLING_RUNS * (make is not onnxruntime_runner)):
            check_outputs(f"{model}, from {make.__name__}", run(), right, tolerance)
    return Timing(*interleaved_medians(runners, seconds, REST))


def report(names, threads, seconds):
    """Print a table, and give the ratios to ONNX Runtime."""
    print(f"\n{f'{threads} thread(s)':18} {'ours':>10} {'ONNX Runtime':>13} {'ratio':>6} {'OpenVINO':>10} {'ratio':>6}")
    timings = []
    for model in names:
        timing = time_model(model, threads, seconds)
        row = f"{model:18} {timing.ours * 1e3:7.2f} ms {timing.onnxruntime * 1e3:10.2f} ms"
        row += f" {timing.ours / timing.onnxruntime:6.2f}"
        if timing.openvino:
            row += f" {timing.openvino * 1e3:7.2f} ms {timing.ours / timing.openvino:6.2f}"
        print(row, flush=True)
        timings.append(timing)
    ratios = [timing.ours / timing.onnxruntime for timing in timings]
    row = f"{'geometric mean':43} {statistics.geometric_mean(ratios):6.2f}"
    if all(timing.openvino for timing in timings):
        row += f" {statistics.geometric_mean(timing.ours / timing.openvino for timing in timings):17.2f}"
    print(row)
    return ratios


def main():
    parser = argparse.ArgumentParser(description="Time whole models beside ONNX Runtime, OpenVINO and LiteRT.")
    parser.add_argument("models", nargs="*", help=f"by default all: {', '.join([*USUAL, *KINDS, *quantised.MODELS])}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=6, help="for each model, at each thread count")
    given, missed = parser.parse_args(), []
    if unknown := set(given.models) - {*USUAL, *KINDS, *quantised.MODELS}:
        parser.error(f"there is no model {unknown.pop()!r}")
    peer = f"OpenVINO {openvino.__version__}" if openvino else "OpenVINO is not installed"
    print(f"Medians of warm runs. ONNX Runtime {onnxruntime.__version__}; {peer}.")

    def chosen(names):
        return [name for name in names if not given.models or name in given.models]

    for threads in given.threads:
        for label, group, mean, worst in TARGETS:
            ratios = report(names, threads, given.seconds) if (names := chosen(group)) else []
            if ratios and (statistics.geometric_mean(ratios) > mean or max(ratios) > worst):
                missed.append(f"{label} on {threads} thread(s): a mean ratio of {mean}, and a worst of {worst}")
        names = chosen(quantised.MODELS)
        if names and not all(timing.meets_target for timing in quantised.report(names, threads, given.seconds)):
            missed.append(f"the TFLite models on {threads} thread(s): {quantised.TARGET} times XNNPACK's time")
    if missed:
        sys.exit("These targets are missed:\n" + "\n".join(missed))


if __name__ == "__main__":
    main()
