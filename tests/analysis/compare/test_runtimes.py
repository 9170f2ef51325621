"""The real runtimes, each in its child process."""

import sys
import threading

import numpy as np
import pytest

import opscope
from opscope_engine.analysis.compare import Comparer, Options
from opscope_engine.analysis.compare.runtimes import peers
from tests.analysis.compare.nets import FEEDS, classifier, compare, one_node, random, replaced
from tests.corpus import load_case


@pytest.mark.parametrize("runtime", ["onnxruntime", "litert", "mnn"])
def test_a_sound_net_agrees_with_each_runtime_on_feed_after_feed(runtime):
    with Comparer(classifier(), runtime, Options("reference")) as comparer:
        for seed in range(2):
            report = comparer.compare({"image": random(1, 3, 12, 10, seed=seed)})
            assert report.ok, report
            assert len(report.findings) >= 9


def test_the_cpu_backend_agrees_with_the_reference():
    x = random(2, 7)
    report = opscope.compare(one_node("Relu", x), {"x": x}, "reference")
    assert report.ok
    assert report.title == "'net' on cpu, against reference"


def test_a_missing_runtime_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(opscope.OpscopeError, match='pip install "ai-edge-litert"'):
        compare(classifier(), FEEDS, "litert")


def test_a_runtimes_refusal_is_an_error():
    net = replaced(classifier(), "stem/relu", "Mystery", domain="vendor", check=False)
    with pytest.raises(opscope.OpscopeError, match=r"onnxruntime cannot run the net.*Mystery"):
        compare(net, FEEDS, "onnxruntime")


def use_script(monkeypatch, tmp_path, source):
    (tmp_path / "runtime.py").write_text(source)
    monkeypatch.setattr(peers, "_SCRIPT", tmp_path / "runtime.py")


def test_a_runtime_that_dies_is_an_error_and_starts_again(monkeypatch, tmp_path):
    with Comparer(classifier(), "onnxruntime", Options("reference")) as comparer:
        with monkeypatch.context() as patch:
            use_script(patch, tmp_path, "import os\nos.write(2, b'check failed')\nos.kill(os.getpid(), 9)")
            with pytest.raises(opscope.OpscopeError, match=r"onnxruntime's process ended.*check failed"):
                comparer.compare(FEEDS)
        assert comparer.compare(FEEDS).ok


def test_a_runtime_that_hangs_can_be_stopped(monkeypatch, tmp_path):
    use_script(monkeypatch, tmp_path, "import sys\nsys.stdin.buffer.read()")
    x, cancel = np.ones(2, np.float32), threading.Event()
    comparer = Comparer(one_node("Relu", x), "onnxruntime", Options("reference"))
    with comparer, pytest.raises(opscope.RunStopped):
        comparer.compare({"x": x}, cancel=cancel, progress=lambda *_: cancel.set())


_WEIGHTS, _SCALE = np.full((64, 64), 127, np.int8), np.float32(1e-4)
_BYTES, _ZERO, _NO_SHIFT = np.full((4, 64), 255, np.uint8), np.uint8(0), np.int8(0)
_EXACT = {"x64quantprecision": "1"}
"""For the second run. With its defaults the sums do saturate, on some CPUs."""
_MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("MatMulInteger", (_BYTES, _WEIGHTS), {}),
        ("QGemm", (_BYTES, _SCALE, _ZERO, _WEIGHTS, _SCALE, _NO_SHIFT), _MICROSOFT),
        ("MatMulIntegerToFloat", (_BYTES, _WEIGHTS, _SCALE, _SCALE, _ZERO, _NO_SHIFT), _MICROSOFT),
        ("DynamicQuantizeMatMul", (_BYTES.astype(np.float32), _WEIGHTS, _SCALE), _MICROSOFT),
        ("QAttention", (_BYTES[None], _WEIGHTS[:, :48], random(48), _SCALE, _SCALE), {"num_heads": 2, **_MICROSOFT}),
    ],
)
def test_onnxruntimes_sums_do_not_saturate(op, inputs, attrs):
    report = compare(one_node(op, *inputs, **attrs), {"x": inputs[0]}, "onnxruntime", runtime=_EXACT)
    assert report.ok, report


def test_a_dynamically_quantised_lstm_agrees_with_onnxruntime():
    path, feeds, _ = load_case("reports/dynamic_quant_lstm")
    report = compare(path, feeds, "onnxruntime")
    assert report.ok, report
