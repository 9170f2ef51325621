import re
from pathlib import Path

from playwright.sync_api import expect

CELL = """
import itertools, threading
from tests.analysis.sweep.nets import clipper, sample, sweep

cancel = threading.Event()
report = sweep(clipper(6), map(sample, itertools.count()), clipper(), cancel=cancel)
report
"""


def test_cancel_ends_an_endless_sweep_in_a_running_cell_and_leaves_the_report(open_notebook):
    notebook = open_notebook(CELL, run=False)
    notebook.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells'); }")
    output = notebook.output(0)
    expect(output.get_by_role("progressbar")).to_have_attribute("aria-valuetext", re.compile("mismatched"))
    output.get_by_role("button", name="Cancel").click()

    expect(output).to_contain_text("stopped before the end")
    expect(output.get_by_role("progressbar")).to_have_count(0)
    assert notebook.evaluate("[report.cancelled, report.suspects, report.compared - report.mismatched]") == [
        True,
        ["clip"],
        4,
    ]
    assert notebook.evaluate("cancel.is_set()"), "the button's message came through: it was no interrupt"
    with notebook.page.expect_download() as download:
        output.get_by_role("link", name="Save as a page").click()
    assert download.value.suggested_filename == "sweep.html"
    assert "stopped before the end" in Path(download.value.path()).read_text(encoding="utf-8")
    assert notebook.errors == []
