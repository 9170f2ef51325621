"""The canvas, worked with real mouse and key events alone."""

import numpy as np
import onnx
import onnxruntime
import pytest
from playwright.sync_api import expect

import opscope
from tests.browser.canvas import Canvas
from tests.corpus import load_case
from tests.graph.random_edits import NAMES

BUILDER = "import numpy as np, opscope\nbuilder = opscope.Builder({})\nbuilder"


@pytest.fixture
def open_canvas(open_notebook):
    """`open_canvas(arguments)` shows `opscope.Builder(arguments)`."""
    opened = []

    def opening(arguments="", **options):
        opened.append(Canvas(open_notebook(BUILDER.format(arguments), **options)))
        return opened[-1]

    yield opening
    assert [error for canvas in opened for error in canvas.notebook.errors] == []


def test_the_serializer_contract_is_built_saved_opened_again_and_run(open_canvas, lab):
    canvas = open_canvas("feeds={0: np.float32([0, -5.3, 42, -42]).reshape(1, 2, 2, 1)}", height=1300)
    canvas.drop("Input", 250, 60)
    canvas.type({"shape": "1, 2, 2, 1", "binding id": "0", "scale": "1"})
    canvas.drop("Relu", 250, 170)
    canvas.type({"name": "activation"})
    canvas.drop("Output", 250, 280)
    canvas.type({"binding id": "0", "scale": "4"})
    expect(canvas.verdict).to_have_text("2 to do")
    canvas.wire("input", "activation", "X")
    canvas.wire("activation", "output")
    expect(canvas.verdict).to_have_text("Ready to run")
    canvas.file("Save", "contract.opsn", "Saved contract.opsn")

    canvas.keys("Control+a", "Delete")
    expect(canvas.boxes).to_have_count(0)
    canvas.file("Open", "contract.opsn")
    canvas.root.get_by_role("button", name="Open anyway").click()
    expect(canvas.boxes).to_have_count(3)
    canvas.page.locator('[data-move="continue"]').click()
    expect(canvas.page.locator(".ops-stepper .ops-status")).to_have_text("Finished")
    canvas.page.get_by_title("Show exact values").click()
    expect(canvas.page.locator('[data-figure="max"]')).to_have_text("42")
    assert canvas.notebook.evaluate("builder.inspector.array.ravel().tolist()") == [0, 0, 42, 0]

    net = opscope.load(lab.folder / "contract.opsn")
    assert [(node.name, node.op) for node in net.nodes] == [("activation", "Relu")]
    ends = (net.inputs["input"], net.outputs["output"])
    assert [(end.binding_id, end.quantization) for end in ends] == [(0, opscope.Quantization(s, 0)) for s in (1, 4)]
    feeds = {0: np.float32([0, -5.3, 42, -42]).reshape(1, 2, 2, 1)}
    assert opscope.Session(net, "reference").run(feeds)["output"].ravel().tolist() == [0, 0, 42, 0]


def test_a_classifier_built_on_the_canvas_gives_what_onnxruntime_gives(open_canvas, lab):
    canvas = open_canvas()
    canvas.drop("Input", 250, 30)
    canvas.drop("Conv", 250, 90)
    canvas.wire("input", "conv", "X")
    canvas.type({"filters": "4", "kernel": "5"})
    canvas.drop("MaxPool", 250, 230)
    canvas.wire("conv", "maxpool", "X")
    canvas.drop("Relu", 250, 160)  # Onto that wire.
    canvas.box("maxpool").click()
    for op in ("Flatten", "Gemm", "Softmax", "Output"):
        canvas.add_by_key(op)
    expect(canvas.verdict).to_have_text("Ready to run")
    expect(canvas.root.locator('.ops-label[data-name="flatten"] text')).to_have_text("1×1024")
    canvas.file("Save", "classifier.onnx", "Saved classifier.onnx")

    net = opscope.load(lab.folder / "classifier.onnx")
    assert [node.op for node in net.nodes] == ["Conv", "Relu", "MaxPool", "Flatten", "Gemm", "Softmax"]
    assert [node.inputs[0] for node in net.nodes] == ["input", *(node.outputs[0] for node in net.nodes[:-1])]
    assert net.constants["conv/W"].shape == (4, 3, 5, 5)
    feeds = "{'input': np.random.default_rng(0).random((1, 3, 32, 32), np.float32)}"
    ours = canvas.notebook.evaluate(f"opscope.Session(builder.net, 'reference').run({feeds})['output'].tolist()")
    picture = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    [right] = onnxruntime.InferenceSession(lab.folder / "classifier.onnx").run(None, {"input": picture})
    assert np.ptp(right) > 0.05
    np.testing.assert_allclose(ours, right, atol=1e-5)


def test_the_post_processing_is_cut_off_a_real_detector(open_notebook, lab):
    path, feeds, _ = load_case("corpus/onnx/yolox_nano_nms")
    notebook = open_notebook(f"import opscope\nopscope.Workbench({str(path)!r})")
    notebook.page.get_by_role("button", name="Edit", exact=True).click()
    canvas = Canvas(notebook)
    canvas.find("Transpose_423")
    canvas.root.get_by_title("End a cut here").click()
    expect(canvas.root.locator(".ops-cut")).to_contain_text("keeps 369 of 385 nodes")
    canvas.root.get_by_role("button", name="Cut", exact=True).click()
    expect(canvas.box("post/Split_369")).to_have_count(0)
    canvas.file("Save", "backbone.onnx", "Saved backbone.onnx")

    whole = onnx.load(path)
    whole.graph.output.add(name="output")
    [right] = onnxruntime.InferenceSession(whole.SerializeToString()).run(["output"], feeds)
    [got] = onnxruntime.InferenceSession(lab.folder / "backbone.onnx").run(None, feeds)
    np.testing.assert_array_equal(got, right)
    assert not any(node.name.startswith("post/") for node in onnx.load(lab.folder / "backbone.onnx").graph.node)
    assert notebook.errors == []


def test_keys_alone_connect_and_the_mouse_moves_selects_and_unplugs(open_canvas):
    canvas = open_canvas()
    canvas.surface.click()
    for op in ("Input", "Relu", "Sub", "Output"):
        canvas.add_by_key(op)
    canvas.keys("n")
    expect(canvas.box("input")).to_have_class(canvas.SELECTED)
    canvas.keys("c", "n", "n", "2")
    expect(canvas.verdict).to_have_text("Ready to run")
    assert canvas.notebook.evaluate("builder.net.nodes[1].inputs") == ["relu", "input"]
    canvas.keys("w")
    expect(canvas.root.locator(".ops-edge.ops-selected")).to_have_count(1)
    canvas.keys("Delete")
    expect(canvas.box("sub")).to_contain_text("needs A")
    canvas.keys("Control+z")
    expect(canvas.verdict).to_have_text("Ready to run")

    (x, y), still = canvas.centre("relu"), canvas.centre("input")
    canvas.page.keyboard.down("Shift")
    canvas.drag((x - 120, y - 10), (x, canvas.centre("sub")[1]))
    canvas.page.keyboard.up("Shift")
    expect(canvas.root.locator(".ops-form strong")).to_have_text("2 selected")
    canvas.drag((x, y), (x + 100, y))
    canvas.keys("Control+d")
    expect(canvas.box("sub_1")).to_be_attached()
    canvas.keys("Control+z")
    expect(canvas.box("sub_1")).to_have_count(0)
    assert [canvas.centre(name)[0] - x for name in ("relu", "sub", "input")] == [100, 100, still[0] - x]

    port = canvas.middle(canvas.box("sub").locator('[data-in="B"]'))
    canvas.drag(port, (port[0] + 150, port[1] - 30))
    expect(canvas.box("sub")).to_contain_text("needs B")
    canvas.box("sub").click()
    canvas.root.locator(".ops-form").get_by_label("B", exact=True).focus()
    canvas.keys("ArrowDown")
    expect(canvas.verdict).to_have_text("Ready to run")


def test_hostile_names_stay_text_and_work_outlives_a_reload_and_a_restart(open_canvas):
    canvas = open_canvas("opscope.Net('hostile')")
    notebook, name = canvas.notebook, " ".join(NAMES[:6]) + "<img src=x onerror=alert(1)>"
    notebook.evaluate(f"builder.net.add('Conv', builder.net.input({name!r}, (2,)), 1.0, name={name!r}, check=False)")
    canvas.root.locator(".ops-kind-op").click()
    canvas.keys("k")
    expect(canvas.root.locator(".ops-callout")).to_contain_text("<script>alert(1)</script>")
    expect(canvas.root.locator(".ops-code pre")).to_contain_text("<script>alert(1)</script> слой 層")
    assert canvas.root.locator(".ops-kind-op").get_attribute("data-name") == name
    expect(canvas.root.locator("script, img")).to_have_count(0)

    notebook.reload()
    expect(canvas.boxes).to_have_count(2)
    expect(canvas.root.get_by_title("Undo")).to_be_enabled()

    canvas.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.wait_until_ready()
    notebook.run(0)
    expect(canvas.root.locator(".ops-offer")).to_contain_text("hostile, 1 node")
    expect(canvas.boxes).to_have_count(0)
    canvas.root.get_by_role("button", name="Recover").click()
    expect(canvas.boxes).to_have_count(2)
    assert notebook.evaluate("builder.net.nodes[0].name") == name


def test_files_are_picked_and_a_double_click_acts_once(open_notebook, lab):
    folder = lab.folder / "picked"
    folder.mkdir()
    for name in ("first", "second"):
        net = opscope.Net(name)
        net.output(net.add("Relu", net.input("x", (2,)), name=name), "y")
        opscope.save(net, folder / f"{name}.onnx")
    notebook = open_notebook("import opscope\nbench = opscope.Workbench('picked/first.onnx')\nbench")
    page = notebook.page
    notebook.evaluate("opscope.Builder('picked/first.onnx').net.insert('y', 'Abs')")
    notebook.evaluate("bench.net.insert('y', 'Neg')")
    # The notebook is not saved, so it comes back without the workbench.
    page.reload()
    notebook.wait_until_ready()
    notebook.run(0)
    expect(page.locator(".ops-graph .ops-left-work")).to_contain_text("first.onnx, 2 nodes")
    page.get_by_role("button", name="Review").click()
    canvas = Canvas(notebook)
    bar = canvas.root.locator(".ops-files")
    canvas.root.get_by_role("button", name="Discard").dblclick(delay=150)
    canvas.root.get_by_role("button", name="Recover").click()
    expect(canvas.box("abs")).to_be_visible()
    title = page.locator(".ops-title-bar strong")
    expect(title).to_have_text("first.onnx")

    canvas.root.locator(".ops-toolbar").get_by_role("button", name="Export").click()
    bar.get_by_role("button", name="Export").dblclick(delay=150)
    expect(canvas.root.locator(".ops-hint")).to_have_text("Exported picked/first.svg")
    canvas.keys("o")
    bar.get_by_role("button", name="Browse").click()
    bar.get_by_title("second.onnx").click()
    bar.get_by_role("button", name="Open anyway").click()
    expect(canvas.box("second")).to_be_visible()
    expect(title).to_have_text("second.onnx")

    notebook.evaluate("bench.net.insert('y', 'Neg')")
    canvas.keys("k")
    expect(canvas.root.locator(".ops-code pre")).to_contain_text("net.insert")
    canvas.keys("s", "Enter")
    bar.get_by_role("button", name="Overwrite").click()
    expect(canvas.root.locator(".ops-code pre")).not_to_contain_text("net.insert")
    canvas.keys("o")
    bar.locator("input[type=file]").set_input_files(folder / "first.onnx")
    expect(canvas.box("first")).to_be_visible()
    assert notebook.errors == []
