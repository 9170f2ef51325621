"""Whole models, as ONNX Runtime's optimiser and quantisers write them."""

import numpy as np
import pytest

import opscope
from opscope_engine.graph.run_scales import claimed_scales
from tests.corpus import assert_passes_check, load_case
from tests.one_op import optimised, run_onnxruntime
from tests.ops.microsoft.cases import CASES

REPORTS = ["dynamic_quant_lstm", "int4_qdq", "matmul_nbits", "ort_fused_ops", "qdq_int16", "qoperator"]


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", REPORTS)
def test_a_reported_model_runs_steps_and_saves(name, backend):
    path, feeds, right = load_case(relative := f"reports/{name}")
    net = opscope.load(opscope.serialize(opscope.load(path)))
    session = opscope.Session(net, backend)
    assert_passes_check(relative, outputs := session.run(feeds), right)
    assert not session.fallbacks
    stepped = {name: array for step in session.steps(feeds) for name, array in step.outputs.items()}
    np.testing.assert_equal({name: stepped[name] for name in outputs}, outputs)
    np.testing.assert_equal(session.run(feeds), outputs)
    # Not against the stored values: without VNNI, ONNX Runtime's own sums saturate on one of these.
    np.testing.assert_equal(run_onnxruntime(opscope.serialize(net, "onnx"), feeds), run_onnxruntime(path, feeds))


@pytest.mark.parametrize("suffix", ["onnx", "ort"])
@pytest.mark.parametrize("name", ["mnist", "swift_f0"])
def test_an_optimised_model_compares_as_ok_with_its_original(name, suffix, tmp_path):
    path, feeds, _ = load_case(f"corpus/onnx/{name}")
    net = opscope.load(optimised(path, tmp_path / f"model.{suffix}"))
    assert any(node.domain == "com.microsoft" for node in net.nodes)
    assert opscope.compare(net, feeds, opscope.load(path)).ok


@pytest.mark.parametrize(
    ("op", "slots"),
    [
        ("QLinearAdd", {"x0": (1, 2, None), "x3": (4, 5, None), "y0": (6, 7, None)}),
        ("QLinearConcat", {"y0": (0, 1, None), "x2": (3, 4, None), "x5": (6, 7, None)}),
        ("QLinearSoftmax", {"x0": (1, 2, None), "y0": (3, 4, None)}),
        ("QGemm", {"x0": (1, 2, None), "x3": (4, 5, 0), "y0": (7, 8, None)}),
        ("QAttention", {"x0": (3, 6, None), "x1": (4, 7, 1)}),
        ("MatMulIntegerToFloat", {"x0": (2, 4, None), "x1": (3, 5, -1)}),
    ],
)
def test_the_scales_of_a_quantised_op_are_known(op, slots):
    case = next(case for case in CASES if case.op == op)
    model, feeds = case.model()
    net = opscope.load(model)
    right = {
        name: opscope.Quantization(case.inputs[scale].tolist(), case.inputs[zero].tolist(), axis)
        for name, (scale, zero, axis) in slots.items()
    }
    assert dict(claimed_scales(net.nodes[0], {**net.constants, **feeds}.get)) == right
