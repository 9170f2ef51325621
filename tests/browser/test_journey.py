"""A new user's first hour: from a detector that finds nothing to a saved fix. Only opening a model takes a cell."""

import re
import shutil

import numpy as np
import onnx
import onnxruntime
from playwright.sync_api import expect

from tests.browser.canvas import Canvas
from tests.corpus import assert_passes_check, load_case, shared_path

CASE = "corpus/onnx/ultraface_rfb320"
# From the case's about.json: the one face that NMS keeps.
FACE = 3737

OPEN_CONVERTED = 'import opscope\nopscope.Workbench("faces_converted.onnx")'
OPEN_MENDED = 'mended = opscope.Workbench("faces_mended.onnx")\nmended'


def convert_badly(original, converted):
    """A converter's classic: the softmax runs over the boxes, and not over each box's classes."""
    model = onnx.load(original)
    [softmax] = [node for node in model.graph.node if node.op_type == "Softmax"]
    softmax.attribute[0].i = 1
    onnx.save(model, converted)


def give_photo(bench, photo):
    bench.get_by_role("tab", name="Input").click()
    panel = bench.locator(".ops-inputs")
    expect(panel).to_contain_text("Drop a file here")
    with bench.page.expect_file_chooser() as dialog:
        panel.get_by_role("button", name="Upload").click()
    dialog.value.set_files(photo)
    for setting, text in {"Mean": "127", "Scale": "1/128"}.items():
        field = panel.get_by_label(setting, exact=True)
        field.fill(text)
        field.press("Enter")
        expect(panel.get_by_label("Python")).to_contain_text(f"{setting.lower()}={text}")
    panel.get_by_role("button", name="Apply").click()
    expect(panel.get_by_role("status")).to_have_text("The run uses this")


def run_to_boxes(bench):
    """The legend, which counts the boxes."""
    bench.get_by_role("tab", name="Boxes").click()
    bench.get_by_role("button", name="Run to the end").click()
    return bench.locator(".ops-boxes .ops-legend").first


def test_a_detector_that_finds_no_face_is_compared_mended_saved_and_then_finds_it(open_notebook, lab):
    original, feeds, right = load_case(CASE)
    photo = shared_path("corpus/photos/astronaut.jpg")
    shutil.copyfile(original, lab.folder / "faces_original.onnx")
    convert_badly(original, lab.folder / "faces_converted.onnx")
    notebook = open_notebook(OPEN_CONVERTED, OPEN_MENDED, run=False, width=900, height=2000)

    bench = notebook.run(0)
    give_photo(bench, photo)
    expect(run_to_boxes(bench)).to_have_text(re.compile("^0 kept0 removed.+ under score"))

    bench.get_by_role("tab", name="Compare").click()
    comparison = bench.locator(".ops-compare")
    comparison.get_by_label("Path of a model").fill("faces_original.onnx")
    comparison.get_by_role("button", name="Compare", exact=True).click()
    verdict = comparison.get_by_label("Verdict")
    expect(verdict).to_contain_text("1 suspect")
    expect(verdict).to_contain_text("axis is 1 here and 2 there")
    expect(comparison).to_have_attribute("aria-busy", "false")
    expect(bench.locator(".ops-graph .ops-box.ops-selected")).to_contain_text("Softmax")
    last_tab, tabs = bench.get_by_role("tab").last.bounding_box(), bench.locator(".ops-workbench-tabs").bounding_box()
    assert last_tab["x"] + last_tab["width"] <= tabs["x"] + tabs["width"]
    assert last_tab["y"] == bench.get_by_role("tab").first.bounding_box()["y"]

    bench.get_by_role("button", name="Edit", exact=True).click()
    canvas = Canvas(notebook)
    expect(canvas.root.locator(".ops-form strong")).to_have_text("Softmax")
    canvas.type({"axis": "2"})
    expect(comparison.get_by_role("status")).to_contain_text("Outdated")
    comparison.get_by_role("button", name="Compare again").click()
    expect(verdict).to_contain_text("No suspects")
    canvas.file("Save", "faces_mended.onnx", "Saved faces_mended.onnx")

    runtime = onnxruntime.InferenceSession(lab.folder / "faces_mended.onnx")
    assert_passes_check(CASE, dict(zip(right, runtime.run(list(right), feeds), strict=True)), right)

    bench = notebook.run(1)
    give_photo(bench, photo)
    expect(run_to_boxes(bench)).to_contain_text("1 kept")
    assert notebook.evaluate("mended.boxes.kept.tolist()") == [FACE]
    face = notebook.evaluate(f"mended.stepper.tensor('boxes')[0, {FACE}].tolist()")
    np.testing.assert_allclose(face, right["boxes"][0, FACE], atol=1e-3)
    assert notebook.errors == []
