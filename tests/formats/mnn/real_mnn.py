"""The real MNN, always in a child process: it may abort on a model, and its converter is a native module."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tests.corpus import missing

_ROOT = Path(__file__).resolve().parents[3]
_DTYPES = {"float32": "float", "int32": "int", "uint8": "uint8"}


def convert(jobs):
    """Each job is the framework's name, the model, the file to write, and any options."""
    _in_child("convert", [list(map(str, job)) for job in jobs])


def run(jobs, folder):
    """Each job is a model's path, its feeds and the names of its outputs. Gives the outputs of each."""
    listed = []
    for index, (model, feeds, outputs) in enumerate(jobs):
        np.savez(folder / f"feeds{index}.npz", *feeds.values())
        files = [str(folder / f"{side}{index}.npz") for side in ("feeds", "results")]
        listed.append([str(model), list(feeds), list(outputs), *files])
    _in_child("run", listed)
    results = []
    for _, _, outputs, _, file in listed:
        with np.load(file) as arrays:
            results.append(dict(zip(outputs, arrays.values(), strict=True)))
    return results


def _in_child(task, jobs):
    if find_spec("MNN") is None:
        missing("MNN is not installed")
    command = [sys.executable, "-m", __name__, task]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True, cwd=_ROOT)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def _convert(framework, source, target, *options):
    import _tools

    _tools.mnnconvert(["x", "-f", framework, "--modelFile", source, "--MNNModel", target, *options])


def run_here(model, inputs, outputs, feeds_file, results_file):
    import MNN
    from MNN import expr

    print(model, flush=True)
    runtime = MNN.nn.create_runtime_manager(({"backend": 0, "precision": "high", "numThread": 1},))
    runtime.set_external(f"{model}.weight")
    module = MNN.nn.load_module_from_file(model, inputs, outputs, runtime_manager=runtime)
    fed = []
    with np.load(feeds_file) as feeds:
        for array, layout in zip(feeds.values(), module.get_info()["inputs"], strict=True):
            plain = expr.NHWC if layout.data_format == expr.NHWC else expr.NCHW
            variable = expr.const(array, list(array.shape), plain, getattr(expr, _DTYPES[array.dtype.name]))
            fed.append(expr.convert(variable, layout.data_format))
    results = module.forward(fed)
    assert len(results) == len(outputs), f"MNN could not run {model}"
    results = [expr.convert(result, expr.NCHW) if result.data_format == expr.NC4HW4 else result for result in results]
    np.savez(results_file, *(np.array(result.read()).reshape(result.shape) for result in results))


if __name__ == "__main__":
    for job in json.load(sys.stdin):
        {"convert": _convert, "run": run_here}[sys.argv[1]](*job)
