"""Runtimes as users run them: with their own settings, or behind a function or a command."""

import os
import sys
import threading

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter

import opscope
from opscope_engine.analysis.compare import Comparer
from opscope_engine.analysis.compare.runtimes.deployments import Installed
from opscope_engine.errors import RunStopped
from tests.analysis.compare.nets import FEEDS, classifier, compare, one_node, scaled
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
    interpreter = Interpreter(str(model.with_suffix(".tflite")))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], feeds["x"])
    interpreter.invoke()
    # XNNPACK picks its kernel by the CPU, and that for AVX2 is sound.
    is_faulty = np.isnan(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])).any()
    report = compare(net, feeds, "litert")
    assert (report.ok, report.suspects) == ((False, ["y"]) if is_faulty else (True, []))
    assert ("the fault goes with delegate='none'" in repr(report)) == is_faulty
    assert compare(net, feeds, "litert", runtime={"delegate": "none"}).ok


def test_what_xnnpack_gave_on_another_cpu_is_named_on_any(monkeypatch):
    model, feeds, _ = load_case("reports/xnnpack_differs")
    recorded, call = dict(np.load(model.with_name("default_runtime.npz"))), Installed._call

    def replayed(self, saved, feeds, watch, changes):
        outputs = call(self, saved, feeds, watch, changes)
        return outputs | recorded if "y" in outputs and changes.get("delegate") != "none" else outputs

    monkeypatch.setattr(Installed, "_call", replayed)
    report = compare(model.with_suffix(".tflite"), feeds, "litert")
    assert report.suspects == ["y"]
    assert "the fault goes with delegate='none'" in repr(report)


def test_carried_variables_make_no_suspect_of_a_run_that_starts_anew():
    model, feeds, _ = load_case("reports/tflite_variables")
    net = opscope.load(model.with_suffix(".tflite"))
    frames = [{name: feeds[name] for name in net.inputs}] * 3
    report = opscope.sweep(net, frames, "litert", carry=True, backend="reference", progress=False)
    assert report.ok, report
    assert "only the first is judged" in repr(report)
    report = opscope.sweep(net, frames, stand_in.run, carry=True, backend="reference", progress=False)
    assert not report.suspects
    assert "past frame 1" in repr(report)
    assert "cannot be carried" in repr(report)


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


def test_a_device_that_gives_flat_buffers_is_judged_by_their_values():
    def device(path, feeds):
        return [array.ravel() for array in onnxruntime.InferenceSession(path).run(None, feeds)]

    def faulty(path, feeds):
        has_tanh = any(node.op == "Tanh" for node in opscope.load(path).nodes)
        return [array * np.float32(1 + has_tanh) for array in device(path, feeds)]

    assert compare(classifier(), FEEDS, device).ok
    assert compare(classifier(), FEEDS, faulty).suspects == ["block/tanh"]


def test_a_device_that_computes_in_float16_is_told_from_a_faulty_one():
    x = np.linspace(-2, 2, 12, dtype=np.float32)
    net, advice = one_node("Tanh", x), "say so with precision='float16'"

    def half(path, feeds):
        return np.tanh(x.astype(np.float16)).astype(np.float32)

    assert advice in repr(compare(net, {"x": x}, half))
    assert compare(net, {"x": x}, half, precision="float16").ok
    for wrong in (np.tanh(x * 2), x * 0):
        assert advice not in repr(compare(net, {"x": x}, lambda path, feeds, wrong=wrong: wrong))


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


HANG = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]


def test_a_command_that_hangs_is_stopped_at_its_timeout():
    net = one_node("Relu", x := np.ones(3, np.float32))
    [problem] = compare(net, {"x": x}, HANG, runtime={"timeout": "0.1"}).problems
    assert "stopped at its timeout of 0.1 s" in problem


def test_a_command_that_hangs_is_cancelled():
    cancel = threading.Event()
    with Comparer(classifier(), HANG) as comparer, pytest.raises(RunStopped):
        comparer.compare(FEEDS, cancel=cancel, progress=lambda *_: threading.Timer(0.1, cancel.set).start())


def test_a_runtime_may_compile_into_a_folder_beside_the_model():
    folders = []

    def device(path, feeds):
        os.mkdir(f"{path}.compiled")
        folders.append(os.path.dirname(path))
        return stand_in.run(path, feeds)

    assert compare(*stand_in.long_net(4, faulty=(2,)), device).stretches == [("first2", "second2")]
    assert not any(map(os.path.exists, folders))


def test_a_function_that_ignores_its_model_blames_no_node():
    net = opscope.Net()
    y = net.add("Relu", net.input("x", (2, 3), "float32"))
    net.output(net.add("MatMul", y, np.ones((3, 4), np.float32), name="dense"))
    session = opscope.Session(scaled(net, "dense", 2), "reference")
    with pytest.raises(opscope.OpscopeError, match="must run the model file that it is given"):
        compare(net, {"x": np.ones((2, 3), np.float32)}, lambda path, feeds: list(session.run(feeds).values()))


@pytest.mark.parametrize(
    ("against", "runtime", "message"),
    [
        ("onnxruntime", {"delegate": "none"}, "no option 'delegate'"),
        ("onnxruntime", {"level": "most"}, "level must be one of"),
        ("onnxruntime", {"provider": "Absent"}, "no provider 'Absent'"),
        ("cpu", {"level": "all"}, "need a runtime"),
        (["./absent"], {}, "cannot be started"),
        (["./absent"], {"timeout": "soon"}, "a number of seconds"),
        (lambda path, feeds: {"other": 1}, {}, "must give the outputs"),
    ],
)
def test_bad_arguments_are_errors_and_no_verdicts(against, runtime, message):
    with pytest.raises(opscope.OpscopeError, match=message):
        compare(classifier(), FEEDS, against, runtime=runtime)


@pytest.mark.parametrize(
    ("case", "runtime"),
    [("tflite/resnet8_int8", "litert"), ("tflite/mobilenet_v1_025_uint8", "litert"), ("mnn/tiny_conv_int8", "mnn")],
)
def test_a_default_runtimes_rounding_makes_no_suspect(case, runtime):
    model, feeds, _ = load_case(f"corpus/{case}")
    report = opscope.compare(next(model.parent.glob("model.*")), feeds, runtime)
    assert report.ok, report
