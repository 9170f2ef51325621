import json
import os
import subprocess
import sys

import numpy as np
import pytest

import opscope
from opscope.cli import main
from opscope_engine.backends.protocol import Timer

FEEDS = {"x": np.ones((1, 8, 16, 16), np.float32)}


@pytest.fixture
def net():
    net = opscope.Net("block")
    x = net.input("x", (1, 8, 16, 16))
    weight = net.add("Neg", np.ones((4, 8, 3, 3), np.float32), name="weight")
    y = net.add("Relu", net.add("Conv", x, weight, name="<conv>", pads=(1, 1, 1, 1)), name="relu")
    net.output(net.add("GlobalAveragePool", y, name="pool"), "y")
    return net


def test_each_node_has_its_work_and_a_folded_one_has_none(net):
    weight, conv, relu, pool = opscope.Session(net, "reference").profile(FEEDS, runs=1).nodes
    assert (weight.kernel, weight.seconds, weight.flops) == ("folded", 0, 0)
    assert (conv.name, conv.op, conv.flops) == ("<conv>", "Conv", 2 * 4 * 16 * 16 * 8 * 3 * 3)
    assert conv.bytes == 4 * (8 * 256 + 4 * 8 * 9 + 4 * 256)
    assert [node.memory for node in (conv, relu, pool)] == [4 * 12 * 256, 4 * 16 * 256, 4 * (12 * 256 + 4)]


def test_a_fused_kernels_time_is_shown_against_the_nodes_that_it_covers(net, monkeypatch):
    monkeypatch.setattr(Timer, "seconds", lambda *_: 0.25)
    profile = opscope.Session(net).profile(FEEDS, runs=2)
    _, conv, relu, pool = profile.nodes
    assert conv.covers == relu.covers == ("<conv>", "relu")
    assert conv.kernel == relu.kernel != pool.kernel
    assert (conv.kernel_seconds, relu.kernel_seconds, pool.start) == (0.25, 0.25, 0.25)
    assert conv.seconds + relu.seconds == pytest.approx(0.25)
    assert profile.seconds == pytest.approx(0.5)


def test_the_trace_has_a_slice_for_each_kernel_in_microseconds(net, monkeypatch, tmp_path):
    monkeypatch.setattr(Timer, "seconds", lambda *_: 0.001)
    opscope.Session(net, "reference").profile(FEEDS, runs=1).export(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [(event["name"], event["ts"], event["dur"]) for event in events if event["ph"] == "X"]
    assert slices == [("<conv>", 0, 1000), ("relu", 1000, 1000), ("pool", 2000, 1000)]
    assert max(event["args"]["bytes"] for event in events if event["ph"] == "C") == 4 * 16 * 256


def test_names_stay_text_in_the_table(net):
    table = opscope.Session(net, "reference").profile(FEEDS, runs=1)._repr_html_()
    assert "&lt;conv&gt;" in table
    assert "<conv>" not in table


def test_no_runs_are_refused(net):
    with pytest.raises(opscope.OpscopeError, match="runs must be"):
        opscope.Session(net, "reference").profile(FEEDS, runs=0)


def test_the_command_lists_the_slowest_nodes_and_saves_a_trace(net, tmp_path, capsys):
    opscope.save(net, tmp_path / "net.onnx")
    trace = tmp_path / "trace.json"
    assert main(["profile", str(tmp_path / "net.onnx"), "--runs", "2", "--trace", str(trace)]) == 0
    printed = capsys.readouterr().out
    assert "4 nodes in 2 kernels" in printed
    assert "147 kFLOP" in printed
    assert json.loads(trace.read_text())["traceEvents"]


def test_a_first_run_says_what_it_compiles_and_a_later_one_is_silent(tmp_path):
    program = """if True:
        import numpy as np, opscope
        from opscope_engine import progress
        with progress.listening(lambda text: print(repr(text))):
            opscope.nms_keep(np.float32([[[0, 0, 2, 2], [0, 0, 1, 1]]]), 0.5, 4)"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) for _ in "12")
    assert first.startswith("'Compiling kernel 1 (nms: overlap)")
    assert first.endswith("''\n")
    assert second == ""
