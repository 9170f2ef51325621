"""What a model found, in plain sight: decoded boxes, top classes, a mask and a waveform."""

import re

from playwright.sync_api import expect

FACES = """
import opscope
from tests.corpus import shared_path

net = opscope.load(shared_path("corpus/onnx/yunet/model.onnx"))
bench = opscope.Workbench(net, opscope.read_input(shared_path("corpus/photos/solvay.jpg"), net, size=(640, 448)))
bench
"""

ANSWERS = """
import numpy as np, opscope
from tests.corpus import shared_path

net = opscope.Net()
photo = net.input("photo", (1, 3, 64, 96))
net.output(net.add("Identity", np.sin(np.arange(8000)[None] / 90) * np.linspace(1, 0, 8000)), "audio")
steps = np.linspace(0.01, 0.2, 24, dtype="f")
noise = np.random.default_rng(0).normal(size=(1, 24, 8, 8)).astype("f")
net.output(net.add("QuantizeLinear", noise, steps, np.zeros(24, "i1")), "q")
net.output(net.add("Sigmoid", net.add("Sub", net.add("ReduceMean", photo, [1]), np.float32(0.5))), "mask")
net.output(net.add("Softmax", np.log(np.float32([[1, 7, 2]]))), "classes")
bench = opscope.Workbench(net, shared_path("corpus/photos/chelsea.jpg"), backend="reference")
bench.stepper.run()
bench
"""


def test_boxes_tab_finds_the_preprocessing_and_the_faces_and_lets_the_head_be_changed(open_notebook):
    notebook = open_notebook(FACES)
    notebook.output(0).get_by_role("tab", name="Boxes").click()
    view = notebook.output(0).locator(".ops-boxes")
    view.get_by_role("button", name="Run to the end").click()
    expect(view.locator(".ops-shortfall")).to_contain_text("The best score is", timeout=120_000)
    view.get_by_role("button", name="Try the usual preprocessings").click()
    view.get_by_role("button", name="0..255, RGB").click(timeout=120_000)
    expect(view.locator(".ops-legend").first).to_contain_text("29 kept", timeout=120_000)
    view.get_by_role("button", name="Details and Python").click()
    expect(view.locator(".ops-python")).to_contain_text("strides=(8, 16, 32)")

    view.get_by_label("Strides").fill("8, 16")
    notebook.page.keyboard.press("Enter")
    expect(view.locator(".ops-blank")).to_contain_text("The strides (8, 16) do not give")
    view.get_by_label("Head").select_option("")
    expect(view.locator(".ops-legend").first).to_contain_text("29 kept")
    assert not notebook.errors


def test_outputs_show_as_what_they_are_and_fit_a_narrow_window(open_notebook):
    notebook = open_notebook(ANSWERS, width=900)
    view = notebook.output(0).locator(".ops-inspector")
    expect(view.locator(".ops-ranking button").first).to_have_text("class 170.0%")
    view.get_by_role("button", name="Labels").click()
    view.locator("input[type=file]").set_input_files({"name": "l.txt", "mimeType": "text/plain", "buffer": b"a\nb\nc"})
    expect(view.locator(".ops-ranking button").first).to_have_text("b#170.0%")
    view.get_by_title("Go to the min").click()
    expect(view.locator("td[aria-current]")).to_have_text(re.compile(r"^0\.(1|0999)"))

    notebook.evaluate("bench.stepper.select('mask')")
    expect(view.locator(".ops-mask img")).to_have_js_property("naturalWidth", 96)
    notebook.evaluate("bench.stepper.select('audio')")
    expect(view.locator(".ops-wave")).to_contain_text("8,000 samples")

    notebook.evaluate("bench.stepper.select('q')")
    view.get_by_role("button", name="Heat map").click()
    for command in ("filebrowser:activate", "application:toggle-left-area"):
        notebook.command(command)
        expect(view.locator(".ops-scales")).to_contain_text("24 scales")
        assert view.locator(".ops-large canvas").bounding_box()["height"] >= 160
        assert view.locator(".ops-scales > *").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
    assert not notebook.errors
