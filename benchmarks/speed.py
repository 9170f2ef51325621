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
from benchmarks import models, quantised
from benchmarks.run_costs import FEEDS
from benchmarks.timing import interleaved_medians
from tests.corpus import SHARED

try:
    import openvino
except ImportError:
    openvino = None

LARGE = {"resnet18": models.resnet18, "minilm": models.minilm}
MODELS = [*LARGE, "squeezenet", "ultraface_rfb320", "yunet", "fastestdet", "yolox_nano_nms", "ppocr_det"]
MEAN_TARGET, WORST_TARGET = 1.0, 1.5
TOLERANCE = 1e-4

REST = 0.02


@dataclass(frozen=True)
class Timing:
    """Medians, in seconds."""

    ours: float
    onnxruntime: float
    openvino: float | None = None


def case(model):
    """The model's path and its feeds."""
    if model in LARGE:
        return LARGE[model](), FEEDS[model]()
    folder = SHARED / "corpus/onnx" / model
    with np.load(folder / "case.npz") as stored:
        return folder / "model.onnx", {key.removeprefix("in:"): stored[key] for key in stored if key.startswith("in:")}


def our_runner(path, feeds, threads):
    session = opscope.Session(opscope.load(path), backend="cpu", threads=threads)
    session.run(feeds)
    if session.fallbacks:
        sys.exit(f"These nodes ran on the reference backend: {', '.join(session.fallbacks)}")
    return lambda: list(session.run(feeds).values())


def onnxruntime_runner(path, feeds, threads):
    options = onnxruntime.SessionOptions()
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


def check_outputs(name, got, right):
    for own, expected in zip(got, right, strict=True):
        bound = TOLERANCE * np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(own, expected, rtol=0, atol=bound, err_msg=name)


def time_model(model, threads, seconds):
    path, feeds = case(model)
    makers = [our_runner, onnxruntime_runner, *([openvino_runner] if openvino else [])]
    runners = [make(path, feeds, threads) for make in makers]
    right = runners[1]()
    for make, run in zip(makers, runners, strict=True):
        check_outputs(f"{model}, from {make.__name__}", run(), right)
    return Timing(*interleaved_medians(runners, seconds, REST))


def report(names, threads, seconds):
    """Print a table, and say whether it meets the targets."""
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
    if openvino:
        row += f" {statistics.geometric_mean(timing.ours / timing.openvino for timing in timings):17.2f}"
    print(row)
    return statistics.geometric_mean(ratios) <= MEAN_TARGET and max(ratios) <= WORST_TARGET


def main():
    parser = argparse.ArgumentParser(description="Time whole models beside ONNX Runtime, OpenVINO and LiteRT.")
    parser.add_argument("models", nargs="*", help="float models to time; by default all, and then the quantised ones")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=6, help="for each model, at each thread count")
    given = parser.parse_args()
    peer = f"OpenVINO {openvino.__version__}" if openvino else "OpenVINO is not installed"
    print(f"Medians of warm runs. ONNX Runtime {onnxruntime.__version__}; {peer}.")
    met = [report(given.models or MODELS, threads, given.seconds) for threads in given.threads]
    if not given.models:
        print()
        met += [timing.meets_target for timing in quantised.report()]
    if not all(met):
        sys.exit(
            f"The targets are a mean ratio to ONNX Runtime of {MEAN_TARGET}, a worst of {WORST_TARGET}, "
            f"and {quantised.TARGET} times the speed of LiteRT's reference kernels."
        )


if __name__ == "__main__":
    main()
