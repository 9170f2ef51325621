from playwright.sync_api import expect

HOSTILE = 'a "b"\n<script>window.hacked=1</script> 卷积 \\N'

CELL = f"""
import opscope
net = opscope.Net()
x = net.input("x", (1, 8))
x = net.add("Add", x, float("nan"), name={HOSTILE!r})
for layer in range(100):
    x = net.add("Tanh", net.add("Relu", x, name=f"layer.{{layer}}/relu"), name=f"layer.{{layer}}/tanh")
net.output(x, "y")
view = opscope.GraphView(net)
view
"""


def test_a_user_selects_folds_searches_and_reloads(open_notebook):
    notebook = open_notebook(CELL)
    page, graph = notebook.page, notebook.output(0)
    name = graph.locator(".ops-panel-name")

    graph.locator(".ops-kind-op").first.click()
    expect(name).to_have_text(HOSTILE)
    expect(graph.locator('[data-section="Weights"]')).to_contain_text("NaN")
    assert page.evaluate("window.hacked") is None
    assert graph.locator(".ops-box").count() < 20

    # In JupyterLab, `d d` deletes the cell.
    page.keyboard.type("dd")
    page.keyboard.press("ArrowDown")
    expect(name).to_have_text("layer.0/relu")
    graph.locator('.ops-label[data-name="x"]').click()
    expect(name).to_have_text("x")

    graph.get_by_label("Fold name scopes").select_option("0")
    graph.locator('.ops-kind-fold[data-name="layer.1"]').dblclick()
    expect(graph.locator('.ops-kind-op[data-name="layer.1/relu"]')).to_be_visible()

    graph.get_by_role("textbox").fill("layer.77/")
    expect(graph.get_by_role("status")).to_have_text("1 of 2")
    page.keyboard.press("Enter")
    selected = graph.locator(".ops-box.ops-selected")
    expect(selected).to_have_attribute("data-name", "layer.77/tanh")

    notebook.reload()
    expect(selected).to_have_attribute("data-name", "layer.77/tanh")
    assert notebook.errors == []


LOSE_A_SCENE = """
view.comm.send = lambda *arguments, **options: None
view.fold(0)
del view.comm.send
view._set_folded("layer.99", False)
assert view._patch
view.select("x")
"""


def test_a_patch_whose_base_was_lost_on_the_way_brings_the_whole_scene(open_notebook):
    notebook = open_notebook(CELL, LOSE_A_SCENE, run=False)
    graph = notebook.run(0)
    expect(graph.locator('.ops-kind-op[data-name="layer.0/relu"]')).to_be_visible()
    notebook.run(1)
    expect(graph.locator('.ops-kind-fold[data-name="layer.0"]')).to_be_visible()
    assert notebook.errors == []
