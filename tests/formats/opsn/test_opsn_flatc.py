from dataclasses import replace

import numpy as np
import pytest

import opscope
from opscope_engine.formats.opsn import writer
from opscope_engine.graph.structure import parts_of
from scripts.compile_schemas import SOURCES
from tests import flatc
from tests.corpus import load_case
from tests.formats.nets import exact, net_with_everything, small_net

SCHEMA = SOURCES / "opsn.fbs"


def test_flatc_reads_our_file(tmp_path):
    model = flatc.to_json(SCHEMA, opscope.serialize(small_net()), tmp_path)
    graph = model["graph"]
    assert (model["version"], [node["op"] for node in graph["nodes"]]) == (1, ["Conv", "MaxPool", "Reshape", "If"])
    assert graph["inputs"][0]["shape"] == [{"size": 1}, {"size": 1}, {"symbol": "height"}, {"size": 4}]
    assert graph["inputs"][0]["quantization"]["scale"] == [2.6e-7]
    assert np.frombuffer(bytes(graph["constants"][0]["tensor"]["data"]), "<f4").tolist() == list(range(-9, 9))


def test_flatc_finds_the_weights_that_lie_after_the_flatbuffer(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MOST_INLINE_BYTES", 0)
    data = opscope.serialize(small_net())
    model = flatc.to_json(SCHEMA, data, tmp_path)
    extent = model["graph"]["constants"][1]["tensor"]["extent"]
    assert np.frombuffer(data, "<i8", extent["size"] // 8, model["data_offset"] + extent["offset"]).tolist() == [1, -1]


@pytest.mark.parametrize("name", ["mnist", "superres", "swift_f0", "ultraface_rfb320"])
def test_real_model_survives_flatcs_json(name, tmp_path):
    net = opscope.load(load_case(f"corpus/onnx/{name}")[0])
    theirs = flatc.from_json(SCHEMA, flatc.json_text(SCHEMA, opscope.serialize(net), tmp_path), tmp_path)
    assert exact(opscope.load(theirs)) == exact(net)


def test_every_field_survives_flatcs_json(tmp_path):
    net = net_with_everything()
    # JSON has one NaN only.
    first = net.nodes[0]
    parts_of(net).nodes[0] = replace(first, attrs={name: value for name, value in first.attrs.items() if name != "nan"})
    theirs = flatc.from_json(SCHEMA, flatc.json_text(SCHEMA, opscope.serialize(net), tmp_path), tmp_path)
    assert exact(opscope.load(theirs)) == exact(net)


def test_net_written_as_json_runs(tmp_path):
    weights = {"dtype": "Float32", "shape": [2], "data": list(np.array([1.5, -4], "<f4").tobytes())}
    half = {"name": "value_float", "value_type": "FloatValue", "value": {"value": 0.5}}
    graph = {
        "opsets": [{"version": 18}],
        "inputs": [{"name": "x", "dtype": "Float32", "shape": [{"size": 2}]}],
        "constants": [{"name": "w", "tensor": weights}],
        "nodes": [
            {"name": "half", "op": "Constant", "outputs": ["h"], "attributes": [half]},
            {"name": "sum", "op": "Sum", "inputs": ["x", "w", "h"], "outputs": ["y"]},
        ],
        "outputs": ["y"],
    }
    net = opscope.load(flatc.from_json(SCHEMA, {"version": 1, "graph": graph}, tmp_path))
    assert [node.name for node in net.nodes] == ["sum"]
    assert opscope.Session(net, backend="reference").run({"x": [1, 1]})["y"].tolist() == [3, -2.5]
