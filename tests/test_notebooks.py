import subprocess
import sys

import nbformat
import pytest

from scripts.refresh_notebooks import NOTEBOOKS, WIDGET_VIEW, refresh

CELL = """
import numpy as np, opscope
net = opscope.Net()
net.output(net.add("Mul", net.input("x", (2,)), np.float32(3)), "y")
bench = opscope.Workbench(net, {"x": np.float32([1, 2])}, backend="reference")
bench.stepper.step()
bench
"""


def test_nbval_passes_a_widget_with_the_right_value_and_fails_one_with_a_wrong_value(tmp_path):
    right = tmp_path / "right.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)]), right)
    refresh(right)
    assert "'y' float32 [2] = 3, 6" in right.read_text()
    (tmp_path / "wrong.ipynb").write_text(right.read_text().replace("np.float32(3)", "np.float32(4)"))
    command = [sys.executable, "-m", "pytest", "--nbval", "-rA", "right.ipynb", "wrong.ipynb"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "PASSED right.ipynb" in report
    assert "FAILED wrong.ipynb" in report
    assert "'y' float32 [2] = 4, 8" in report


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.name)
def test_a_committed_notebook_is_executed_and_clean(path):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert "widgets" not in notebook.metadata
    assert not any(output.output_type == "error" or WIDGET_VIEW in output.get("data", {}) for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)
