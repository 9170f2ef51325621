import json
import re

from playwright.sync_api import expect

CELL = "import opscope\nnet = opscope.examples.detector()\nopscope.Workbench(net, opscope.examples.feeds())"


def test_a_profile_is_sorted_linked_to_the_graph_and_exported(open_notebook):
    notebook = open_notebook(CELL)
    page = notebook.page
    page.get_by_role("tab", name="Profile").click()
    view = page.locator(".ops-profile")
    rows = view.locator(".ops-rows .ops-row")
    names, first_op = notebook.evaluate("[[node.name for node in net.nodes], net.nodes[0].op]")
    expect(rows).to_have_count(len(names))
    expect(page.locator(".ops-graph .ops-legend")).to_contain_text("From ")

    view.get_by_role("button", name="Node").click()
    expect(rows.first.get_by_role("gridcell").first).to_have_text(names[0])
    rows.first.click()
    page.keyboard.press("ArrowDown")
    expect(rows.nth(1)).to_have_attribute("aria-selected", "true")
    expect(page.locator(f'.ops-box[data-name="{names[1]}"]')).to_have_class(re.compile("ops-selected"))
    expect(view.locator(".ops-memory .ops-marked")).to_have_count(1)

    view.get_by_role("button", name="By op").click()
    expect(rows.first).to_contain_text(first_op)
    expect(rows).to_have_count(notebook.evaluate("len({node.op for node in net.nodes})"))
    with page.expect_download() as saving:
        view.get_by_role("button", name="Trace").click()
    assert any(event["ph"] == "X" for event in json.loads(saving.value.path().read_text())["traceEvents"])

    page.get_by_label("Backend").select_option("reference")
    expect(view.get_by_role("status")).to_contain_text("changed since")
    view.get_by_role("button", name="Profile").click()
    expect(view.locator(".ops-totals")).to_contain_text("a run on reference")
    page.get_by_role("tab", name="Tensor").click()
    expect(page.locator(".ops-graph .ops-legend")).to_contain_text("Conv, matmul")
    assert notebook.errors == []


RECORD = """import onnxruntime, opscope, shutil
net, feeds = opscope.examples.detector(), opscope.examples.feeds()
opscope.save(net, "profiled.onnx")
options = onnxruntime.SessionOptions()
options.enable_profiling = True
session = onnxruntime.InferenceSession("profiled.onnx", options)
session.run(None, dict(feeds))
recorded = session.end_profiling()
bench = opscope.Workbench(net, feeds)
bench"""


def test_a_runtimes_profile_opens_beside_ours(open_notebook):
    notebook = open_notebook(RECORD)
    page = notebook.page
    page.get_by_role("tab", name="Profile").click()
    view = page.locator(".ops-profile")
    view.get_by_role("button", name="Keep").click()
    view.get_by_label("Whose times").select_option("file")
    path = view.get_by_label("Path")
    path.fill(notebook.evaluate("recorded"))
    path.press("Enter")
    expect(view.locator(".ops-totals")).to_contain_text(re.compile("a run on ONNX Runtime.*kept, on cpu"))
    expect(view.get_by_role("columnheader", name="Change")).to_be_visible()
    view.get_by_role("button", name="Providers").click()
    expect(page.locator(".ops-graph .ops-legend")).to_have_text("CPU")

    view.get_by_label("Whose times").select_option("ours")
    notebook.evaluate("bench.profile(shutil.copy(recorded, 'copy.json')) and None")
    expect(view.get_by_label("Whose times")).to_have_value("file")
    view.locator("input[type=file]").set_input_files({"name": "a.json", "mimeType": "text/plain", "buffer": b'[{"c'})
    expect(view.get_by_role("alert")).to_contain_text("'a.json' is cut off")
    view.get_by_role("button", name="Arena").click()
    view.locator(".ops-tensor-arena").get_by_role("button").first.click()
    expect(view.locator(".ops-peak").first).to_be_visible()
    assert notebook.errors == []
