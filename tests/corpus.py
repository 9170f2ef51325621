"""The real models and cases in `../shared`, which tests read in place."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

CORPUS = [
    "fastestdet",
    "magika",
    "mnist",
    "ppocr_det",
    "silero_vad_if",
    "silero_vad_lstm",
    "squeezenet",
    "squeezenet_int8_qdq",
    "superres",
    "swift_f0",
    "ultraface_rfb320",
    "ultraface_slim_qlinear",
    "yolox_nano_nms",
    "yunet",
]
CASES = sorted(folder.name for folder in (SHARED / "cases").glob("*")) or ["absent"]


def missing(reason):
    """Skip for want of something on this machine. CI has everything, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must run this test")
    pytest.skip(reason)


def shared_path(relative):
    path = SHARED / relative
    if not path.exists():
        missing(f"../shared/{relative} is absent")
    return path


def load_case(relative, file="case.npz"):
    """The model's path, its feeds and its right outputs, for a folder such as `corpus/onnx/mnist`."""
    folder = shared_path(relative)
    with np.load(folder / file) as case:
        feeds = {key[3:]: case[key] for key in case if key.startswith("in:")}
        right = {key[4:]: case[key] for key in case if key.startswith("out:")}
    return folder / "model.onnx", feeds, right


def assert_passes_check(relative, outputs, right):
    """Judge outputs as the folder's `about.json` says."""
    about = json.loads((shared_path(relative) / "about.json").read_text())
    check = about.get("check", {"tolerance": 1e-4, "steps": 0})
    assert outputs.keys() == right.keys()
    for name, expected in right.items():
        got = outputs[name]
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype), name
        floats = expected.dtype.kind == "f"
        bound = check["tolerance"] * np.abs(expected).max(initial=1) if floats else check["steps"]
        np.testing.assert_allclose(got.astype(float), expected.astype(float), rtol=0, atol=bound, err_msg=name)
