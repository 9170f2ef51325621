import numpy as np
from playwright.sync_api import expect

import opscope
from tests.corpus import load_case, shared_path

MODEL = "corpus/tflite/resnet8_int8"

CELL = f"""
import opscope
from tests.corpus import load_case, shared_path
_, feeds, _ = load_case({MODEL!r})
bench = opscope.Workbench(shared_path({MODEL!r}) / "model.tflite", feeds, backend="reference")
bench
"""


def test_an_int8_tflite_model_is_stepped_shown_as_real_values_and_opened_as_bytes(open_notebook):
    path = shared_path(MODEL) / "model.tflite"
    net = opscope.load(path)
    names = [node.outputs[0] for node in net.nodes[:2]]
    right = opscope.Session(net, backend="reference").run(load_case(MODEL)[1], keep=names)
    notebook = open_notebook(CELL)
    page = notebook.page

    def figure(label):
        return page.locator(f'.ops-inspector [data-figure="{label}"]')

    def real_maximum(name):
        pairs = net.tensors[name].quantization
        return f"{np.float32((int(right[name].max()) - pairs.zero_point[0]) * pairs.scale[0]):.4g}"

    page.locator('[data-move="step"]').click()
    expect(page.locator(".ops-inspector .ops-title b")).to_have_text(names[0])
    expect(figure("max")).to_have_text(str(right[names[0]].max()))
    expect(figure("zero point")).to_have_text("-128")
    expect(page.get_by_title("Read the axes as NHWC")).to_have_attribute("aria-pressed", "true")

    page.get_by_title("Show real values").click()
    expect(figure("max")).to_have_text(real_maximum(names[0]))
    page.locator('[data-move="step"]').click()
    expect(page.locator(".ops-inspector .ops-title b")).to_have_text(names[1])
    expect(figure("max")).to_have_text(real_maximum(names[1]))

    page.get_by_role("tab", name="Bytes").click()
    explorer = page.locator(".ops-bytes")
    expect(explorer.get_by_label("Format", exact=True)).to_have_value("tflite")
    expect(explorer.locator(".ops-about")).to_have_attribute("title", f"{path.stat().st_size:,} bytes · model.tflite")
    expect(explorer.locator(".ops-meaning")).to_contain_text("tensors[")
    explorer.get_by_label("Format", exact=True).select_option("opsn")
    expect(explorer.locator(".ops-about")).to_contain_text("as a save would write it")
    assert notebook.errors == []


SEQUENCE_CELL = """
import numpy as np, opscope
net = opscope.Net()
parts = net.add("SplitToSequence", net.input("x", (6, 8)), [1, 2, 3], name="parts")
net.output(net.add("ConcatFromSequence", parts, axis=0), "y")
bench = opscope.Workbench(net, {"x": np.arange(48, dtype="float32").reshape(6, 8)}, backend="reference")
bench
"""


def test_the_inspector_pages_through_a_sequence(open_notebook):
    notebook = open_notebook(SEQUENCE_CELL)
    page = notebook.page
    page.locator('[data-move="step"]').click()
    expect(page.locator(".ops-inspector .ops-members")).to_contain_text("Sequence of 3")
    expect(page.locator('.ops-inspector [data-figure="max"]')).to_have_text("7")
    page.get_by_title("Next tensor").click()
    expect(page.locator(".ops-inspector .ops-title")).to_contain_text("float32 [2, 8]")
    expect(page.locator('.ops-inspector [data-figure="max"]')).to_have_text("23")
    assert notebook.evaluate("bench.inspector.array[0, 0].item()") == 8
