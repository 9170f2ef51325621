import numpy as np
from playwright.sync_api import expect

import opscope
from tests.corpus import load_case

SMALL = """
import numpy as np, opscope
net = opscope.Net()
added = net.add("Add", net.input("x", (4,)), np.float32(1), name="<b>add</b>")
net.output(net.add("Neg", net.add("Mul", added, np.float32(2), name="mul"), name="neg"), "y")
def after(tensors, info):
    print("sum", tensors[0].sum())
    if info.name == "neg":
        raise ValueError("too negative")
mine = np.float32([7, 7, 7, 8])
bench = opscope.Workbench(net, {"x": np.float32([1, 2, 3, 4])}, backend="reference", after=after)
bench
"""


def test_a_real_detector_pauses_at_a_breakpoint_set_with_the_mouse(open_notebook):
    path, feeds, _ = load_case("corpus/onnx/ultraface_rfb320")
    net = opscope.load(path)
    node = [node for node in net.nodes if node.op == "Conv"][1]
    name = node.inputs[0]
    right = opscope.Session(net).run(feeds, keep=[name])[name]
    notebook = open_notebook(
        "import opscope\nfrom tests.corpus import load_case\n"
        "path, feeds, _ = load_case('corpus/onnx/ultraface_rfb320')\nopscope.Workbench(path, feeds)"
    )
    page = notebook.page
    box = page.locator(f'[data-box][data-name="{node.name}"]')
    box.hover()
    box.locator('[data-part="stop"]').click()
    expect(page.locator(".ops-stepper .ops-breakpoint")).to_have_text(node.name)
    page.locator('[data-move="continue"]').click()
    expect(page.locator(".ops-stepper .ops-status")).to_have_text("Breakpoint")
    expect(page.locator(".ops-inspector .ops-title b")).to_have_text(name)
    assert np.float32(page.locator('[data-figure="max"]').get_attribute("title")) == right.max()

    page.locator(".ops-large canvas").hover()
    expect(page.locator(".ops-readout b")).to_be_visible()
    index, value = page.locator(".ops-readout").inner_text().split(" = ")
    assert np.float32(value) == right[tuple(map(int, index.strip("[]").split(",")))]

    page.get_by_title("Show exact values").click()
    strongest = np.unravel_index(right.argmax(), right.shape)
    page.get_by_title("Go to index").fill(", ".join(map(str, strongest)))
    page.keyboard.press("Enter")
    expect(page.locator(".ops-values td[aria-current]")).to_have_text(str(right.max()))
    assert notebook.errors == []


def test_an_op_breakpoint_is_typed_at_once_and_keys_step_from_the_graph(open_notebook):
    page = open_notebook(SMALL).page
    page.get_by_title("Add a breakpoint").click()
    page.keyboard.type("Mul")
    page.keyboard.press("Enter")
    expect(page.locator(".ops-stepper .ops-breakpoint")).to_have_text("Every Mul")
    page.locator(".ops-kind-op").first.click()
    page.keyboard.press("c")
    expect(page.locator(".ops-stepper .ops-status")).to_have_text("Breakpoint on Mul")


def test_step_back_skip_replace_and_callbacks_show_on_the_page(open_notebook, tmp_path):
    notebook = open_notebook(SMALL)
    page = notebook.page
    after, largest = page.locator('[data-half="after"]'), page.locator('[data-figure="max"]')
    page.locator('[data-move="step"]').click()
    expect(after).to_contain_text("sum 14.0")
    expect(page.locator(".ops-where")).to_contain_text("<b>add</b>")
    expect(page.locator(".ops-handle")).to_have_text("bench.inspector.array")
    for key, shown in [("s", "10"), ("x", "0"), ("b", "5")]:
        page.keyboard.press(key)
        expect(largest).to_have_text(shown)

    def replace(source, value):
        page.get_by_title("Replace a tensor").click()
        page.get_by_title("Source of the new values").select_option(source)
        if source == "file":
            page.get_by_title("File of values").set_input_files(value)
            page.locator(".ops-stepper .ops-primary").click()
        else:
            page.get_by_title("New value", exact=True).fill(value)
            page.keyboard.press("Enter")

    np.save(tmp_path / "values.npy", np.float32([0, 0, 0, 9]))
    for source, value, shown in [("variable", "mine", "8"), ("file", tmp_path / "values.npy", "9")]:
        replace(source, value)
        expect(largest).to_have_text(shown)
    replace("values", "1, 2")
    expect(page.locator(".ops-stepper .ops-error")).to_contain_text("expected 4 values")
    replace("values", "10, 20, 30, 40")
    expect(largest).to_have_text("40")

    page.locator('[data-move="continue"]').click()
    expect(after).to_contain_text("after() raised ValueError: too negative")
    expect(after).to_contain_text("sum -200.0")
    assert notebook.evaluate("bench.stepper.tensor('y').tolist()") == [-20, -40, -60, -80]
    assert notebook.errors == []
