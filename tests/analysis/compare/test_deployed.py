"""Runtimes as users run them: with their own settings, or behind a function or a command."""

import sys

import numpy as np
import pytest

import opscope
from tests.analysis.compare.nets import FEEDS, classifier, compare, one_node
from tests.analysis.reduction import stand_in
from tests.corpus import load_case

ORT_SCRIPT = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
numpy.savez(sys.argv[3], *session.run(None, dict(numpy.load(sys.argv[2]))))
"""


def test_a_fusion_of_onnxruntime_is_named_with_the_level_that_avoids_it():
    model, feeds, _ = load_case("reports/ort_optimiser")
    report = compare(model, feeds, "onnxruntime")
    assert report.stretches == [("s_Add", "n_LayerNormalization")]
    assert "2 suspects, 's_Add', 'n_LayerNormalization'; the result changed" in repr(report)
    assert "the fault goes with level='basic'" in repr(report)
    assert all(each.verdict == "suspect" for each in report.findings if each.node in report.suspects)
    tensors = report.tensors("s_Add")
    assert np.abs(tensors["own"] - tensors["theirs"]).max() > 0.1
    assert report.mend().mended
    assert compare(model, feeds, "onnxruntime", runtime={"level": "basic"}).ok


def test_a_kernel_of_xnnpack_is_named_with_the_setting_that_avoids_it():
    model, feeds, _ = load_case("reports/xnnpack_differs")
    net = opscope.load(model.with_suffix(".tflite"))
    report = compare(net, feeds, "litert")
    assert report.suspects == [net.nodes[1].name]
    assert "the fault goes with delegate='none'" in repr(report)
    assert compare(net, feeds, "litert", runtime={"delegate": "none"}).ok


def test_kernels_that_saturate_on_this_cpu_make_no_suspect():
    x = np.full((4, 64), 255, np.uint8)
    net = one_node("MatMulInteger", x, np.full((64, 16), 127, np.int8), np.uint8(0), np.int8(0))
    report = compare(net, {"x": x}, "onnxruntime")
    assert not report.suspects
    # With VNNI, or on Arm, nothing saturates.
    assert report.ok != any("saturate" in note for note in report.notes)


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_each_fault_behind_a_function_is_found(format):
    net, feeds = stand_in.long_net(12, faulty=(3, 9))
    report = compare(net, feeds, stand_in.run, runtime={"format": format})
    assert sorted(report.stretches) == [("first3", "second3"), ("first9", "second9")]
    assert "<html" in report.to_html()
    assert compare(*stand_in.long_net(12, faulty=()), stand_in.run).ok


def test_a_command_is_searched_like_a_runtime(tmp_path):
    (tmp_path / "run it.py").write_text(ORT_SCRIPT)
    model, feeds, _ = load_case("reports/ort_optimiser")
    report = compare(model, feeds, [sys.executable, tmp_path / "run it.py", "{model}", "{inputs}", "{outputs}"])
    assert report.suspects == ["s_Add", "n_LayerNormalization"]


def test_a_refusal_is_not_ok_and_is_placed():
    def device(path, feeds):
        if any(node.op == "Tanh" for node in opscope.load(path).nodes):
            raise RuntimeError("unsupported op")
        return stand_in.run(path, feeds)

    report = compare(classifier(), FEEDS, device)
    assert (report.ok, report.suspects, report.results) == (False, [], ())
    [problem] = report.problems
    assert "unsupported op" in problem
    assert problem.endswith("it cannot run is 'block/tanh' (Tanh)")


def test_a_command_that_always_fails_blames_no_node():
    report = compare(classifier(), FEEDS, [sys.executable, "-S", "-c", "raise SystemExit('no device')"])
    assert "status 1: no device" in report.problems[0]
    assert "may not be in the net" in report.problems[0]


@pytest.mark.parametrize(
    ("against", "runtime", "message"),
    [
        ("onnxruntime", {"delegate": "none"}, "no option 'delegate'"),
        ("onnxruntime", {"level": "most"}, "level must be one of"),
        ("onnxruntime", {"provider": "Absent"}, "no provider 'Absent'"),
        ("cpu", {"level": "all"}, "need a runtime"),
        (["./absent"], {}, "cannot be started"),
        (lambda path, feeds: {"other": 1}, {}, "must give the outputs"),
    ],
)
def test_bad_arguments_are_errors_and_no_verdicts(against, runtime, message):
    with pytest.raises(opscope.OpscopeError, match=message):
        compare(classifier(), FEEDS, against, runtime=runtime)
