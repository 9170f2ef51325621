from playwright.sync_api import expect

import opscope
from tests.analysis.quantisation.models import cnn, noise, onnxruntime_sqnr, quantised

CELL = """import numpy as np, opscope
rng = np.random.default_rng(1)
samples = [{{"x": rng.normal(size=(1, 3, 12, 12)).astype("f")}} for _ in range(16)]
bench = opscope.Workbench({path!r}, samples[0])
bench"""
SLOW = 120_000


def test_from_the_ranking_to_a_saved_file(open_notebook, tmp_path):
    original = cnn(uneven=60)
    opscope.save(original, tmp_path / "float.onnx")
    opscope.save(quantised(original), tmp_path / "int8.onnx")
    notebook = open_notebook(CELL.format(path=str(tmp_path / "int8.onnx")))
    page = notebook.page
    page.get_by_role("tab", name="Quantisation").click()
    view = page.locator(".ops-quantisation")
    view.get_by_label("Float original").fill(str(tmp_path / "float.onnx"))
    view.get_by_label("Samples").fill("samples")
    view.get_by_role("button", name="Study").click()
    expect(view.locator("tbody tr").first).to_have_attribute("data-layer", "c1", timeout=SLOW)
    expect(page.locator(".ops-graph .ops-legend")).to_contain_text("Costs 3 dB or more")
    expect(view.locator(".ops-detail")).to_contain_text("one scale serves all the weights: channel 0")
    expect(view.locator("figure")).to_have_count(4)

    view.locator('tr[data-layer="c2"]').click()
    expect(view.locator(".ops-remedies strong")).to_have_text("c2")
    totals = view.locator(".ops-totals")
    before = totals.text_content()
    view.get_by_role("button", name="Keep in float").click()
    expect(totals).to_contain_text("1 change", timeout=SLOW)
    expect(totals).not_to_contain_text("100%")
    view.get_by_role("button", name="Undo").click()
    expect(totals).to_have_text(before)

    view.get_by_label("Least SQNR").fill("25")
    view.get_by_role("button", name="Repair to").click()
    expect(totals).to_contain_text("25 dB is reached", timeout=SLOW)
    with page.expect_download() as saving:
        view.get_by_role("button", name="Save").click()
    assert onnxruntime_sqnr(opscope.load(saving.value.path().read_bytes()), original, noise(original, 8, 2)) > 25

    notebook.evaluate("setattr(bench, 'editing', True)")
    page.locator(".ops-form").get_by_role("button", name="Keep in float").click()
    expect(view.get_by_role("status")).to_contain_text("changed since")
    assert notebook.evaluate(
        "[node.inputs[1] in bench.net.constants for node in bench.net.nodes if node.name == 'c2']"
    ) == [True]
    assert notebook.errors == []
