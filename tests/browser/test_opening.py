import json

import numpy as np
from playwright.sync_api import expect

import opscope
from tests.data.test_boxes import RESULTS
from tests.formats.test_sources import POINTER

CELLS = ("import opscope\nbench = opscope.Workbench(backend='reference')\nbench", "lab = opscope.NmsLab()\nlab")


def test_a_model_is_uploaded_in_chunks_and_boxes_are_picked_from_a_folder(lab, open_notebook, tmp_path):
    (folder := lab.folder / "mes données").mkdir(exist_ok=True)
    (folder / "pointer.onnx").write_text(POINTER)
    (folder / "results.json").write_text(json.dumps(RESULTS))
    net, weights = opscope.Net(), np.random.default_rng(0).integers(0, 9, (4, 700_000)).astype(np.float32)
    net.output(net.add("MatMul", net.input("x", (1, 4)), net.constant("w", weights), name="dense"))
    opscope.save(net, tmp_path / "large.onnx")
    notebook = open_notebook(*CELLS)

    opener = notebook.page.locator(".ops-opener")
    expect(opener).to_contain_text("ONNX, TFLite, MNN, Arm NN, Paddle-Lite, .ort or .opsn")
    for name in ("Browse", "mes données", "pointer.onnx"):
        opener.get_by_role("button", name=name).click()
    expect(opener.get_by_role("alert")).to_contain_text("Git LFS pointer")
    opener.locator("input[type=file]").set_input_files(tmp_path / "large.onnx")
    expect(notebook.page.locator('.ops-box[data-name="dense"]').first).to_be_visible()
    expect(opener).to_have_count(0)
    assert notebook.evaluate("float(bench.net.constants['w'].sum(dtype='f8'))") == weights.sum(dtype="f8")

    boxes = notebook.output(1).locator(".ops-opened")
    for name in ("Browse", "mes données", "results.json"):
        boxes.get_by_role("button", name=name).click()
    expect(boxes.get_by_role("combobox")).to_have_value("42")
    assert notebook.evaluate("lab.kept.tolist()") == [0, 2]

    table = {"name": "b.csv", "mimeType": "text/csv", "buffer": b"x0,y0,x1,y1,p\n0,0,4,4,0.25\n"}
    boxes.locator("input[type=file]").set_input_files(table)
    expect(boxes).to_contain_text("Ignored: 'p'")
    boxes.get_by_label("Column of the score").select_option("p")
    expect(boxes.get_by_text("Ignored")).to_have_count(0)
    assert notebook.evaluate("lab.scores.tolist()") == [0.25]
    assert notebook.errors == []
