"""Repairs what ONNX Runtime's quantiser does to ResNet-18 and DistilBERT, and judges the files in ONNX Runtime.

Run it as `python -m benchmarks.repair [resnet18] [distilbert]`. It fails if a target is missed.
The export of DistilBERT needs `pip install -e ".[dev,bench]"`.
"""

import sys
import time

import numpy as np
import onnxruntime

import opscope
from benchmarks.int8_models import crops, distilbert_pair, resnet18_pair, sentences

# The files, the samples for the study, those that it never sees, and the least SQNR and integer share.
CASES = {
    "resnet18": lambda: (resnet18_pair(), crops(24, 1), crops(32, 2), 33, 1.0),
    "distilbert": lambda: (distilbert_pair(), sentences(32, 96), sentences(96, 352), 20, 0.6),
}
MOST_SECONDS = 300


def outputs(model, samples, exact=True):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Without VNNI, the default uint8 x int8 kernels saturate, which no scale can mend.
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return np.array([session.run(None, feeds)[0] for feeds in samples], np.float64)


def sqnr(got, right):
    return 10 * np.log10(np.square(right).sum() / np.square(got - right).sum())


def measure(name):
    (quantised, original), seen, unseen, target, share = CASES[name]()
    wall, cpu = time.perf_counter(), time.process_time()
    study = opscope.sensitivity(quantised, seen, original, threads=1)
    print(study, flush=True)
    repair = study.repair(min_sqnr=target)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(repair, flush=True)
    right, files = outputs(original, unseen), (quantised, opscope.serialize(repair.net, "onnx"))
    before, after = (sqnr(outputs(each, unseen), right) for each in files)
    print(f"{name}: {before:.1f} dB to {after:.1f}, {repair.integer_share:.1%} int8, {wall:.0f} s ({cpu:.0f} s of CPU)")
    before, default = (sqnr(outputs(each, unseen, exact=False), right) for each in files)
    print(f"{name}, with this machine's default kernels: {before:.1f} dB to {default:.1f}", flush=True)
    # On one thread, CPU time is what the study takes on a quiet machine.
    return after >= target and repair.integer_share >= share and cpu <= MOST_SECONDS


if __name__ == "__main__":
    results = [measure(name) for name in sys.argv[1:] or CASES]
    sys.exit(not all(results))
