"""Quantised TFLite models on `cpu`, beside LiteRT's reference and XNNPACK kernels: `python -m benchmarks.quantised`.

Each run is timed from the feeds to the outputs. Our outputs must first equal the reference kernels'.
"""

import sys
from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import opscope
from benchmarks.timing import interleaved_medians
from tests.corpus import SHARED

MODELS = ("mobilenet_v1_025_uint8", "vww_96_int8", "resnet8_int8")
TARGET = 1.3
"""Our time over XNNPACK's."""
SECONDS = 5
REST = 0.02


@dataclass(frozen=True)
class Timing:
    """Medians, in seconds."""

    model: str
    ours: float
    reference: float
    xnnpack: float

    @property
    def meets_target(self):
        return self.ours <= TARGET * self.xnnpack


def _litert(path, feeds, resolver, threads=1):
    runner = Interpreter(str(path), experimental_op_resolver_type=resolver, num_threads=threads)
    runner.allocate_tensors()
    inputs = {detail["index"]: feeds[detail["name"]] for detail in runner.get_input_details()}
    outputs = {detail["name"]: detail["index"] for detail in runner.get_output_details()}

    def run():
        for index, array in inputs.items():
            runner.set_tensor(index, array)
        runner.invoke()
        return {name: runner.get_tensor(index) for name, index in outputs.items()}

    return run


def time_model(model, threads, seconds):
    folder = SHARED / "corpus/tflite" / model
    with np.load(folder / "case.npz") as case:
        feeds = {key.removeprefix("in:"): case[key] for key in case if key.startswith("in:")}
    session = opscope.Session(opscope.load(folder / "model.tflite"), backend="cpu", threads=threads)
    peers = (OpResolverType.BUILTIN_REF, OpResolverType.AUTO)
    runs = [lambda: session.run(feeds), *(_litert(folder / "model.tflite", feeds, peer, threads) for peer in peers)]
    # The first run plans, the next ones repeat that plan, and the last replay it.
    for _ in range(6):
        for name, right in runs[1]().items():
            np.testing.assert_array_equal(runs[0]()[name], right, err_msg=f"{model}: {name}", strict=True)
    return Timing(model, *interleaved_medians(runs, seconds, REST))


def report(models=MODELS, threads=1, seconds=SECONDS):
    """Print a table, and give its timings."""
    label = f"{threads} thread(s)"
    print(f"\n{label:24} {'ours':>9} {'reference':>10} {'XNNPACK':>9} {'reference/ours':>15} {'ours/XNNPACK':>13}")
    timings = []
    for timing in (time_model(model, threads, seconds) for model in models):
        print(
            f"{timing.model:24} {timing.ours * 1e3:6.3f} ms {timing.reference * 1e3:7.3f} ms "
            f"{timing.xnnpack * 1e3:6.3f} ms {timing.reference / timing.ours:15.1f} "
            f"{timing.ours / timing.xnnpack:13.2f}"
        )
        timings.append(timing)
    return timings


if __name__ == "__main__":
    if not all(timing.meets_target for timing in report(sys.argv[1:] or MODELS)):
        sys.exit(f"The target is at most {TARGET} times XNNPACK's time.")
