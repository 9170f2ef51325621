"""The real Paddle-Lite, in the Python that $OPSCOPE_PADDLE_PYTHON names.

`python -m tests.formats.paddle.real_runtime` records its outputs on the one-op nets, for tests that run without it.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import opscope
from tests.formats.paddle.op_cases import CASES

PYTHON = os.environ.get("OPSCOPE_PADDLE_PYTHON")
RECORDED = Path(__file__).with_name("recorded.npz")


def real_outputs(jobs):
    """For each name's net and feeds: the outputs, or the end of the runtime's log if it gave none."""
    with tempfile.TemporaryDirectory() as root:
        folders = {name: Path(root, str(at)) for at, name in enumerate(jobs)}
        for name, (net, feeds) in jobs.items():
            folders[name].mkdir()
            opscope.save(net, folders[name] / "model.nb")
            np.savez(folders[name] / "feeds.npz", **feeds)
        script = Path(__file__).with_name("run_in_paddle_lite.py")
        subprocess.run([PYTHON, script, *folders.values()], check=True, capture_output=True, timeout=600)
        return {name: result_in(folder) for name, folder in folders.items()}


def result_in(folder):
    if not (folder / "outputs.npz").exists():
        return "it failed: " + (folder / "log.txt").read_text(errors="replace")[-400:]
    with np.load(folder / "outputs.npz") as outputs:
        return dict(outputs)


def assert_agree(outputs, right):
    assert not isinstance(right, str), right
    assert outputs.keys() == right.keys()
    for name, expected in right.items():
        assert (outputs[name].shape, outputs[name].dtype) == (expected.shape, expected.dtype), name
        bound = 1e-5 * np.abs(expected).max(initial=1) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(outputs[name].astype(float), expected.astype(float), rtol=0, atol=bound)


if __name__ == "__main__":
    results = real_outputs({name: case.built() for name, case in CASES.items()})
    np.savez_compressed(RECORDED, **{f"{name}:{key}": it for name, got in results.items() for key, it in got.items()})
