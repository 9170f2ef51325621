import re
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.canvas import Canvas

SUSPECT = "<b>conv</b>"

CELL = f"""
import threading
import opscope

original, feeds = opscope.examples.detector(), opscope.examples.feeds()
original.rename("backbone/block1/depthwise", {SUSPECT!r})
net = original.copy()
net.set_attrs({SUSPECT!r}, pads=(1, 1, 3, 3))
gate = threading.Event()

class Gated:
    def __array__(self, *_, **__):
        gate.wait()
        return feeds["image"]

slow = {{"stem/conv": Gated()}}
bench = opscope.Workbench(net, feeds, backend="reference")
bench
"""


def test_a_fault_is_found_tried_exported_and_mended_on_the_canvas(open_notebook, lab):
    notebook = open_notebook(CELL, width=900, height=1500)
    page = notebook.page
    page.get_by_role("tab", name="Compare").click()
    view = page.locator(".ops-compare")
    status, verdict = view.get_by_role("status"), view.get_by_label("Verdict")
    node, selected = view.get_by_label("Selected node"), view.locator('.ops-row[aria-selected="true"]')

    def press(name):
        view.get_by_role("button", name=name, exact=True).click()

    view.get_by_label("Path of a model").fill("absent.onnx")
    page.keyboard.press("Enter")
    expect(view.get_by_role("alert")).to_contain_text("no file or folder 'absent.onnx'")
    expect(view).to_have_attribute("aria-busy", "false")
    press("slow")
    expect(status).to_contain_text("Preparing")
    press("Cancel")
    expect(status).to_contain_text("Stopping")
    notebook.evaluate("gate.set()")
    expect(status).to_have_text("Nothing has been compared yet")

    press("original")
    expect(verdict).to_contain_text("1 suspect")
    expect(verdict).to_contain_text(f"{SUSPECT} a shift by one pixel")
    expect(view).to_have_attribute("aria-busy", "false")
    expect(selected).to_contain_text(SUSPECT)
    expect(node.get_by_role("img")).to_have_count(3)
    expect(page.locator(".ops-graph .ops-box.ops-selected")).to_contain_text("suspect")
    assert view.evaluate("view => view.querySelector('.ops-results').scrollWidth <= view.clientWidth")

    view.get_by_role("grid").press("ArrowDown")
    expect(node.locator("header")).to_contain_text("backbone/block1/depthwise_bn")
    expect(node).to_contain_text("All values are equal")
    expect(page.locator(".ops-graph .ops-box.ops-selected")).to_contain_text("inherits")
    node.get_by_role("button", name="Inherited").click()
    expect(node).to_contain_text("Worst [")
    node.get_by_role("img", name="Difference").hover()
    expect(node.locator(".ops-readout")).to_have_text(re.compile(r"^\[0, \d+, \d+, \d+\]"))

    press(SUSPECT)
    expect(node.locator("header")).to_contain_text(SUSPECT)
    press("Try theirs")
    expect(node).to_contain_text("Mended.")
    expect(view).to_have_attribute("aria-busy", "false")
    press("Export test")
    expect(node).to_contain_text("pytest reproductions/test_b_conv_b.py")
    assert (lab.folder / "reproductions" / "b_conv_b.onnx").exists()

    page.locator(".ops-graph").get_by_role("button", name="Edit").click()
    Canvas(notebook).type({"pads": "2, 2, 2, 2"})
    expect(status).to_contain_text("Outdated")
    press("Compare again")
    expect(verdict).to_contain_text("No suspects")
    expect(status).to_contain_text("against the net")
    assert notebook.errors == []


QUANTISED = """
import opscope
from tests.analysis.compare.nets import dynamically_quantised, scaled

original, net, feeds = dynamically_quantised(layers=12)
for node in original.nodes[:6]:
    original = scaled(original, node.name, 2)
bench = opscope.Workbench(net, feeds, backend="reference")
bench.compare("reference")
bench
"""


def test_plumbing_opens_under_its_layer_and_the_report_is_saved(open_notebook):
    notebook = open_notebook(QUANTISED, width=900, height=1500)
    page = notebook.page
    view = page.locator(".ops-compare")
    names = view.locator(".ops-rows .ops-name > :first-child")
    expect(names).to_have_count(13)
    view.get_by_title("Show the 7 tensors of this layer").first.click()
    expect(names).to_have_count(20)
    names.nth(8).click()
    expect(view.get_by_label("Selected node")).to_contain_text("Layer: ")
    view.get_by_role("grid").press("ArrowDown")
    expect(view.locator('.ops-row[aria-selected="true"]')).to_contain_text("layer.1/")

    notebook.evaluate("bench.compare(original).ok")
    expect(view.get_by_label("Verdict")).to_contain_text("Does an op compute something else? Yes")
    assert view.get_by_role("grid").bounding_box()["height"] >= 7 * 24
    assert len(set(names.all_inner_texts())) == names.count()
    assert names.evaluate_all("names => names.every((name) => name.scrollWidth <= name.clientWidth)")
    for label, start in (("HTML", "<!doctype html>"), ("MD", "## MISMATCH")):
        with page.expect_download() as download:
            view.get_by_role("button", name=label, exact=True).click()
        assert Path(download.value.path()).read_text(encoding="utf-8").startswith(start)
    assert notebook.errors == []


DEVICE = """
import opscope
from tests.analysis.reduction import stand_in

net, feeds = stand_in.long_net(6, faulty=(3,))
bench = opscope.Workbench(net, feeds, backend="reference")
bench.compare(stand_in.run)
bench
"""


def test_what_a_device_gets_wrong_is_reduced_and_saved(open_notebook, lab):
    notebook = open_notebook(DEVICE, width=900, height=1500)
    view = notebook.page.locator(".ops-compare")
    expect(view.get_by_label("Verdict")).to_contain_text("2 suspects")
    reduce = view.get_by_role("button", name="Reduce", exact=True)
    reduce.click()
    expect(view).to_contain_text("Reduced to 2 of 18 nodes: 'first3', 'second3'")
    assert (lab.folder / "reproductions" / "reduced.onnx").exists()
    notebook.evaluate("bench.compare(net.copy()).ok")
    expect(reduce).to_be_hidden()
    assert notebook.errors == []
