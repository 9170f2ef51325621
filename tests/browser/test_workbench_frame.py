"""The workbench as a whole: its keyboard, its size, dropped files, and its life in a kernel."""

import base64
import io
from itertools import pairwise

from playwright.sync_api import expect

from opscope import examples
from tests.browser.test_input import DROP
from tests.corpus import shared_path

CELL = """
import opscope, threading
from tests.views.stepper.test_stepper import doubling_loop
opscope.save(opscope.examples.detector(), "<shapes>.onnx")
bench = opscope.Workbench("<shapes>.onnx", backend="reference")
bench
"""
BUILDER = """
net = opscope.Net()
net.output(net.add("Reshape", net.input("x", (1, 2, 3)), [1, 6]))
builder = opscope.Builder(net)
net.set_tensor("x", shape=(2, 2, 3))
builder
"""
ENDLESS = 'endless = opscope.Stepper(doubling_loop(None), backend="reference")\nendless'
THREADS = "sum(thread.name == 'opscope-runner' for thread in threading.enumerate())"


def test_keys_dividers_and_dropped_files_serve_the_whole_workbench(open_notebook):
    notebook = open_notebook(CELL, BUILDER, run=False, height=1300)
    page = notebook.page
    notebook.run(0)
    bench, count = page.locator(".ops-workbench"), page.locator(".ops-where .ops-count")
    expect(page.locator(".ops-title-bar strong")).to_have_text("<shapes>.onnx")
    page.locator('[data-move="step"]').click()
    expect(page.locator('[data-half="after"] .ops-row')).to_have_count(1)
    for number, target in enumerate([page.get_by_role("tab", name="Input"), page.get_by_text("Drop a file here")], 2):
        notebook.cell(0).locator(".cm-content").click()
        target.click()
        page.keyboard.type("xs")
        expect(count).to_contain_text(f"{number} /")
    for arriving in (".ops-editor", ".ops-workbench-panes .ops-graph"):
        bench.get_by_role("button", name="Edit", exact=True).click()
        expect(page.locator(arriving)).to_be_visible()
        page.wait_for_function("document.activeElement.closest('.ops-workbench')")

    page.get_by_role("tab", name="Tensor").click()
    graph, divider = page.locator(".ops-graph"), page.get_by_title("Width of the graph")
    expect(page.locator(".ops-wide-tab")).to_have_count(0)
    width, grip = graph.bounding_box()["width"], divider.bounding_box()
    page.mouse.move(grip["x"] + 3, grip["y"] + 50)
    page.mouse.down()
    page.mouse.move(grip["x"] - 147, grip["y"] + 50)
    page.mouse.up()
    assert abs(graph.bounding_box()["width"] - (width - 150)) < 2
    assert graph.locator(".ops-search input").bounding_box()["width"] >= 140
    page.get_by_title("Use the whole window").click()
    assert bench.bounding_box() == {"x": 0, "y": 0, "width": 1400, "height": 1300}
    assert graph.bounding_box()["height"] > 1000
    page.keyboard.press("Escape")
    expect(page.get_by_title("Use the whole window")).to_be_visible()

    examples.picture().save(photo := io.BytesIO(), "PNG")
    dropped = page.evaluate_handle(DROP, ["photo.png", base64.b64encode(photo.getvalue()).decode()])
    graph.dispatch_event("drop", {"dataTransfer": dropped})
    view = page.locator(".ops-inputs")
    apply, status = view.get_by_role("button", name="Apply"), view.get_by_role("status")
    apply.click()
    expect(status).to_have_text("The run uses this")
    for label, typed in [("Mean", "127,5"), ("Path", "absent.png")]:
        field = view.get_by_label(label, exact=True)
        field.fill(typed)
        apply.click()
        expect(view.get_by_role("alert")).to_be_visible()
        notebook.evaluate("0")
        expect(status).to_have_text("Not applied yet")
        expect(field).to_have_value(typed)
        view.get_by_title("Discard the changes").click()
        expect(status).to_have_text("The run uses this")

    page.set_viewport_size({"width": 900, "height": 1300})
    page.evaluate("() => jupyterapp.shell.activateById('filebrowser')")
    page.wait_for_function("document.querySelector('.ops-workbench').offsetWidth < 500")
    ranges = [caption.bounding_box() for caption in view.locator("figcaption").all()]
    assert len(ranges) == 3
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(ranges))

    mend = notebook.run(1).get_by_title("Mend every hard-coded size")
    mend.click()
    expect(mend).to_be_hidden()
    expect(notebook.output(1).locator(".ops-editor .ops-canvas")).to_be_focused()
    assert notebook.errors == []


def test_stop_reaches_a_cell_a_rerun_frees_the_old_run_and_a_restart_is_told(open_notebook):
    notebook = open_notebook(CELL, ENDLESS, "endless.run()", run=False)
    page = notebook.page
    notebook.run(0)
    notebook.evaluate("globals().update(kept=[bench.inspector])")
    for _ in range(2):
        notebook.run(0)
    assert notebook.evaluate(THREADS) == 2
    notebook.evaluate("kept.clear()")
    endless = notebook.run(1)
    assert notebook.evaluate(f"[{THREADS}, bench.stepper.status]") == [2, "paused"]

    page.evaluate(
        """() => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = 2;
            jupyterapp.commands.execute("notebook:run-cell");
        }"""
    )
    endless.locator('[data-move="stop"]').click()
    expect(endless.get_by_role("status")).to_have_text("Interrupted")
    assert notebook.evaluate("endless.status") == "paused"
    expect(notebook.output(2)).to_have_text("")

    page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    for index in (0, 1):
        expect(notebook.output(index).get_by_role("alert")).to_contain_text("The kernel was restarted")
    unlinked = page.locator(".ops-workbench.jupyter-widgets-disconnected")
    assert unlinked.evaluate("box => getComputedStyle(box, '::before').display") == "none"


def test_signature_is_chosen_beside_the_name(open_notebook):
    path = shared_path("reports/tflite_signatures/model.tflite")
    notebook = open_notebook(f'import opscope\nbench = opscope.Workbench({str(path)!r}, backend="reference")\nbench')
    page = notebook.page
    choice = page.get_by_role("combobox", name="Signature")
    expect(choice).to_have_value("encode")
    choice.select_option("decode")
    expect(page.locator(".ops-graph")).to_contain_text("decode_code:0")
    expect(choice).to_have_value("decode")
    expect(page.locator(".ops-title-bar strong")).to_have_text("model.tflite")
    page.locator('[data-move="step"]').click()
    expect(page.locator('[data-half="after"] .ops-row')).to_have_count(1)
    expect(page.locator(".ops-error:visible")).to_have_count(0)
