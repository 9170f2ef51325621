import re

import numpy as np
from playwright.sync_api import expect

from tests.analysis.nms.plain import plain_iou, plain_nms
from tests.analysis.nms.yunet import INPUT_SIZE, solvay

FACES = """
import opscope
from tests.analysis.nms.yunet import INPUT_SIZE, solvay

boxes, scores, photo = solvay()
lab = opscope.NmsLab(boxes, scores, 0.3, score_threshold=0.6, box_format="cxcywh", image=photo, input_size=INPUT_SIZE)
lab
"""

SHEET = """
import opscope
from PIL import Image

lab = opscope.NmsLab(image=Image.new("RGB", (100, 100), "black"))
lab
"""


def on_page(view, picture_size, point):
    """Where a point of the picture is, while the whole picture is fitted."""
    frame = view.locator(".ops-surface").first.bounding_box()
    origin, size = np.array([frame["x"], frame["y"]]), np.array([frame["width"], frame["height"]])
    return (origin + size / 2 + (np.array(point) - np.divide(picture_size, 2)) * min(size / picture_size)).tolist()


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=4)
    page.mouse.up()


def test_faces_follow_the_slider_and_a_removed_box_names_its_suppressor(open_notebook):
    boxes, scores, _ = solvay()
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]).astype(np.float32)
    passing = np.flatnonzero(scores > 0.6)
    notebook = open_notebook(FACES)
    view = notebook.output(0).locator(".ops-boxes")
    legend = view.locator(".ops-legend").first
    expect(legend).to_contain_text("29 kept186 removed")

    view.get_by_role("slider", name="IoU threshold").fill("80")
    kept, suppressors = plain_nms(corners[passing], scores[passing], 0.8)
    assert len(kept) > 29
    expect(legend).to_contain_text(f"{len(kept)} kept{215 - len(kept)} removed")

    # With the kept boxes hidden, a click on a face can only mean a removed one.
    legend.get_by_title("Show or hide the boxes: kept").click()
    expect(legend.get_by_title("Show or hide the boxes: kept")).to_have_attribute("data-shown", "false")
    picture_size = notebook.evaluate("__import__('PIL.Image').Image.open(photo).size")
    centre = boxes[passing[suppressors >= 0][0], :2] * picture_size / INPUT_SIZE
    notebook.page.mouse.click(*on_page(view, picture_size, centre))
    expect(view.locator(".ops-why")).to_contain_text("is removed")
    box = notebook.evaluate("lab.selected")
    assert np.abs(boxes[box, :2] * picture_size / INPUT_SIZE - centre).max() < 20
    suppressor = passing[suppressors[passing == box][0]]
    [overlap] = plain_iou(corners[box], corners[[suppressor]], "onnx")
    expect(view.locator(".ops-why")).to_contain_text(f"Box {box} is removed by box {suppressor} at IoU {overlap:.3g}")

    view.get_by_role("button", name=f"box {suppressor}").click()
    expect(view.locator(".ops-why")).to_contain_text(f"Box {suppressor} is kept")

    view.get_by_label("Format").select_option("xyxy")
    view.get_by_role("button", name="Read as cxcywh").click()
    expect(view.locator(".ops-doubt")).to_have_count(0)
    assert not notebook.errors


def test_boxes_are_drawn_moved_resized_played_compared_and_saved(open_notebook):
    notebook = open_notebook(SHEET)
    page, view = notebook.page, notebook.output(0).locator(".ops-boxes")
    legend, why = view.locator(".ops-legend").first, view.locator(".ops-why")
    expect(why).to_contain_text("no boxes yet")

    def pull(start, end):
        drag(page, on_page(view, (100, 100), start), on_page(view, (100, 100), end))

    pull((10, 10), (50, 50))
    expect(why).to_contain_text("Box 0 is kept")
    pull((15, 10), (55, 50))
    expect(why).to_contain_text("Box 1 is removed by box 0")
    page.keyboard.press("v")
    pull((30, 30), (60, 30))
    expect(view.get_by_label("The box's number 1")).to_have_value(re.compile("^4[45]"))
    pull((85, 50), (95, 90))
    expect(view.get_by_label("The box's number 4")).to_have_value(re.compile("^(89|90)"))
    np.testing.assert_allclose(notebook.evaluate("lab.boxes.tolist()"), [[10, 10, 50, 50], [45, 10, 95, 90]], atol=0.5)
    expect(legend).to_contain_text("2 kept")
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    expect(legend).to_contain_text("1 kept1 removed")

    page.keyboard.press("ArrowRight")
    expect(legend).to_contain_text("1 kept0 removed1 waiting")
    page.keyboard.press(" ")
    expect(why).to_contain_text("Box 1 is removed")
    view.get_by_title("Stop, and show the result").click()

    view.get_by_role("button", name="Compare").click()
    expect(why).to_contain_text("Both settings keep the same boxes")
    view.get_by_role("slider", name="IoU threshold").fill("90")
    expect(why).to_contain_text("1 box differs: 1")
    assert notebook.evaluate("[lab.kept.tolist(), lab.compared.kept.tolist()]") == [[0], [0, 1]]
    expect(view.locator(".ops-curve svg:not(.ops-stale) polyline")).to_have_count(2)

    view.get_by_label("IoU threshold, exactly").fill("7")
    page.keyboard.press("Enter")
    expect(view.get_by_role("alert")).to_contain_text("from 0 to 1")

    with page.expect_download() as download:
        view.get_by_role("button", name="PNG").click()
    assert download.value.path().read_bytes().hex() == notebook.evaluate("lab.to_png().hex()")
    assert not notebook.errors


def test_workbench_tab_runs_to_the_nms_node_and_shows_its_boxes(open_notebook):
    notebook = open_notebook(
        "import opscope\nopscope.Workbench(opscope.examples.detector(), opscope.examples.feeds(2))"
    )
    bench = notebook.output(0)
    bench.get_by_role("tab", name="Boxes").click()
    bench.get_by_role("button", name="Run to select/nms").click()
    expect(bench.locator(".ops-boxes .ops-legend").first).to_contain_text("5 kept")
    expect(bench.get_by_label("IoU threshold, exactly")).to_have_value("0.4")

    notebook.page.set_viewport_size({"width": 900, "height": 1000})
    notebook.page.evaluate("() => jupyterapp.shell.activateById('filebrowser')")
    notebook.page.wait_for_function("document.querySelector('.ops-boxes').offsetWidth < 480")
    assert bench.locator(".ops-boxes > .ops-toolbar").bounding_box()["height"] < 40
    assert not notebook.errors
