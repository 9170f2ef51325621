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


def test_a_breakpoint_a_selection_and_keys_stay_in_their_own_workbench(open_notebook):
    twin = 'twin = opscope.Workbench(net, {"x": mine}, backend="reference")\ntwin'
    notebook = open_notebook(SMALL, twin, height=2400)
    page, first, second = notebook.page, notebook.output(0), notebook.output(1)
    first.get_by_title("Add a breakpoint").click()
    page.keyboard.type("Mul")
    page.keyboard.press("Enter")
    expect(first.locator(".ops-stepper .ops-breakpoint")).to_have_text("Every Mul")
    first.locator(".ops-kind-op").first.click()
    page.keyboard.press("c")
    expect(first.locator(".ops-stepper .ops-status")).to_have_text("Breakpoint on Mul")
    expect(second.locator(".ops-where .ops-count")).to_have_text("1 / 3")

    second.locator(".ops-kind-op").first.click()
    page.keyboard.press("c")
    expect(second.locator(".ops-stepper .ops-status")).to_have_text("Finished")
    expect(second.locator(".ops-inspector .ops-title b")).to_have_text("y")
    expect(second.locator('[data-figure="max"]')).to_have_text("-16")
    expect(first.locator(".ops-stepper .ops-status")).to_have_text("Breakpoint on Mul")
    expect(first.locator('[data-figure="max"]')).to_have_text("5")
    ids = page.locator(".ops-workbench [id]").evaluate_all("elements => elements.map((element) => element.id)")
    assert len(set(ids)) == len(ids)
    assert notebook.errors == []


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
            page.get_by_role("button", name="Replace", exact=True).click()
        else:
            page.get_by_title("New value", exact=True).fill(value)
            page.keyboard.press("Enter")

    np.save(tmp_path / "values.npy", np.float32([0, 0, 0, 9]))
    for source, value, shown in [("variable", "mine", "8"), ("file", tmp_path / "values.npy", "9")]:
        replace(source, value)
        expect(largest).to_have_text(shown)
    replace("values", "1, 2")
    expect(page.locator(".ops-stepper .ops-error")).to_contain_text("expected 4 values")
    expect(page.get_by_title("New value", exact=True)).to_have_value("1, 2")
    replace("values", "10, 20, 30, 40")
    expect(largest).to_have_text("40")

    page.locator('[data-move="continue"]').click()
    expect(after).to_contain_text("after() raised ValueError: too negative")
    expect(after).to_contain_text("sum -200.0")
    assert notebook.evaluate("bench.stepper.tensor('y').tolist()") == [-20, -40, -60, -80]
    expect(page.locator(".ops-stepper .ops-status")).to_have_text("The after callback raised")
    page.get_by_title("Take back: Replaced").click()
    expect(after).to_contain_text("sum -28.0")
    assert notebook.errors == []


def test_in_notebook_7_keys_step_and_leave_the_cell_alone(open_notebook):
    notebook = open_notebook(SMALL, notebook_7=True)
    page, largest = notebook.page, notebook.page.locator('[data-figure="max"]')
    expect(page.locator("body")).to_have_attribute("data-notebook", "notebooks")
    expect(page.locator(".ops-graph .ops-kind-op")).to_have_count(3)
    page.locator('[data-move="step"]').click()
    expect(largest).to_have_text("5")
    # To Notebook 7, "d d" deletes the cell, X cuts it, and B adds one.
    for keys, shown in [("dds", "10"), ("x", "0"), ("b", "5")]:
        page.keyboard.type(keys)
        expect(largest).to_have_text(shown)
    expect(page.locator(".jp-CodeCell")).to_have_count(1)
    # Notebook 7 raises an error of its own as it starts. Our bundles are loaded as blobs.
    assert [error for error in notebook.errors if "blob:" in error] == []
