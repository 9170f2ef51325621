import re
import subprocess
import sys

import nbformat
from nbval.plugin import get_sanitize_patterns

import opscope
from opscope.cli.starter_notebooks import copy_shipped_notebooks
from scripts.refresh_notebooks import NOTEBOOKS, refresh
from tests.analysis.compare.nets import classifier, scaled

CELL = """
import numpy as np, opscope
feeds = {{"image": np.linspace(-1, 1, 360, dtype=np.float32).reshape(1, 3, 12, 10)}}
print(object())
opscope.pin("{model}", feeds, "{pins}", backend="reference")
"""


def test_nbval_passes_a_pinned_model_and_fails_a_moved_one_and_missing_pins(tmp_path, monkeypatch):
    for variable in ("PYTEST_CURRENT_TEST", "CI", "OPSCOPE_UPDATE_PINS"):
        monkeypatch.delenv(variable, raising=False)
    copy_shipped_notebooks(tmp_path)
    opscope.save(classifier(), tmp_path / "same.onnx")
    opscope.save(scaled(classifier(), "block/conv", 1.01), tmp_path / "moved.onnx")
    path = tmp_path / "mine.ipynb"
    first = nbformat.v4.new_code_cell(CELL.format(model="same.onnx", pins="model.pins.npz"))
    nbformat.write(nbformat.v4.new_notebook(cells=[first]), path)
    refresh(path)

    # Cells that were never run have no outputs to differ from: only `pin` can fail them.
    notebook = nbformat.read(path, as_version=4)
    for model, pins in (("moved.onnx", "model.pins.npz"), ("same.onnx", "forgotten.pins.npz")):
        notebook.cells.append(nbformat.v4.new_code_cell(CELL.format(model=model, pins=pins)))
    nbformat.write(notebook, path)
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-sanitize-with", "nbval.cfg", "-rA", path.name]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"(PASSED|FAILED) mine.ipynb::Cell (\d)", report) == [
        ("PASSED", "0"),
        ("FAILED", "1"),
        ("FAILED", "2"),
    ]
    assert "node 'block/conv' (Conv) is the first that moved" in report
    assert "there are no pins 'forgotten.pins.npz'" in report
    assert not (tmp_path / "forgotten.pins.npz").exists()


def sanitised(text):
    for pattern, replacement in get_sanitize_patterns((NOTEBOOKS / "nbval.cfg").read_text(encoding="ascii")):
        text = re.sub(pattern, replacement, text)
    return text


def test_the_sanitiser_hides_times_and_leaves_results():
    first = "12.5 µs ± 80 ns per loop (mean ± std. dev. of 7 runs, 100,000 loops each)\nWall time: 3 ms\n41 GFLOP/s"
    second = "1.2 ms ± 3 μs per loop (mean ± std. dev. of 7 runs, 1,000 loops each)\nWall time: 1min 2s\n9.5 MFLOP/s"
    assert sanitised(f"{first} /tmp/tmpa1b2c3d4/x 980 us") == sanitised(f"{second} /tmp/tmpzzzz_zzz/x 1.1 ms")
    results = "'conv2 s' float32 [2] = 0.123456, 3e-05; 12 samples, 5 steps, 42.0 dB"
    assert sanitised(results) == results
