import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import opscope
from opscope_engine import flat
from tests.limits.greedy_files import FORMATS


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces RLIMIT_AS")
    command = [sys.executable, "-m", "tests.limits.greedy_files", tmp_path_factory.mktemp("capped")]
    child = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)


@pytest.mark.parametrize("format", FORMATS)
def test_too_many_nodes_are_refused_before_they_are_read(capped, format):
    assert "250,001 nodes, over the limit of 250,000" in capped["refusals"][f"nodes {format}"]


@pytest.mark.parametrize(
    "case",
    [
        *(f"{kind} {format}" for kind in ("input", "padding") for format in FORMATS),
        *("filling", "sparse onnx", "sparse tflite", "state tflite", "packed mnn"),
    ],
)
def test_a_terabyte_tensor_is_refused(capped, case):
    assert "GB, over the limit of 2,048 MB" in capped["refusals"][case]


@pytest.mark.parametrize("case", ["many sparse", "input over the cap", "result over the cap"])
def test_what_is_within_the_limit_but_not_the_memory_cap_is_refused(capped, case):
    assert "is free" in capped["refusals"][case]


def test_a_file_larger_than_the_memory_cap_is_refused(capped):
    assert "not enough memory" in capped["refusals"]["file over the cap"]


def test_the_refusals_take_little_memory(capped):
    assert capped["growth"] < 300 << 20


def nested_ifs(depth):
    def value(name):
        return helper.make_tensor_value_info(name, TensorProto.BOOL, [])

    leaf = graph = helper.make_graph([helper.make_node("Not", ["x"], ["leaf"])], "leaf", [], [value("leaf")])
    model = helper.make_model(leaf, opset_imports=[helper.make_opsetid("", 18)])
    graph = model.graph
    for level in range(depth):
        graph.CopyFrom(
            helper.make_graph([helper.make_node("If", ["x"], [f"y{level}"], else_branch=leaf)], "if", [], [])
        )
        graph.output.append(value(f"y{level}"))
        graph = graph.node[0].attribute.add(name="then_branch", type="GRAPH").g
    graph.CopyFrom(leaf)
    model.graph.input.append(value("x"))
    return model.SerializeToString()


def test_deep_nesting_runs_and_deeper_is_refused():
    feeds = {"x": np.array(True)}
    assert not opscope.Session(opscope.load(nested_ifs(30)), "reference").run(feeds)["y0"]
    for depth in (33, 300):
        with pytest.raises(opscope.OpscopeError, match="nested"):
            opscope.Session(opscope.load(nested_ifs(depth)), "reference").run(feeds)


def test_mnn_weights_cannot_be_a_link_out_of_the_models_folder(tmp_path):
    constant = {"type": "Const", "main_type": "Blob", "main": {"dims": [2], "external": [0, 8]}, "outputIndexes": [0]}
    model = {"oplists": [constant], "tensorName": ["w"], "outputName": ["w"]}
    (tmp_path / "model").mkdir()
    (path := tmp_path / "model" / "m.mnn").write_bytes(bytes(flat.build(flat.bundled_schema("mnn"), model)))
    (weights := path.with_name("m.mnn.weight")).write_bytes(np.float32([3, 4]).tobytes())
    assert opscope.load(path).constants["w"].tolist() == [3, 4]
    weights.symlink_to(weights.rename(tmp_path / "elsewhere"))
    with pytest.raises(opscope.OpscopeError, match="outside the model's folder"):
        opscope.load(path)
