"""ONNX Runtime's own ops against ONNX Runtime."""

import tracemalloc

import numpy as np
import pytest

import opscope
from opscope_engine.ops.microsoft import DEFAULT_DOMAIN_OPS, OPS
from opscope_engine.ops.registry import RUNTIME_OPS
from tests.one_op import one_op_model, run_onnxruntime, run_opscope
from tests.ops.microsoft.cases import CASES, floats, scales, whole

DOMAIN = "com.microsoft"


def first_case(op):
    return next(case for case in CASES if case.op == op)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_an_op_gives_what_onnx_runtime_does(case, backend):
    model, feeds = case.model()
    inferred = opscope.load(model).outputs.values()
    for got, right, info in zip(
        run_opscope(model, feeds, backend), run_onnxruntime(model, feeds), inferred, strict=True
    ):
        assert (got.shape, got.dtype) == (right.shape, right.dtype) == (right.shape, info.dtype)
        assert all(size in (None, real) for size, real in zip(info.shape, right.shape, strict=True))
        if right.dtype.kind == "f":
            np.testing.assert_allclose(got, right, rtol=1e-5, atol=1e-5)
        else:
            np.testing.assert_array_equal(got, right)


def test_every_op_has_a_case():
    # ONNX Runtime runs NhwcFusedConv only on ARM, so the next test takes FusedConv's word for it.
    assert {case.op for case in CASES} | {"NhwcFusedConv"} == {*OPS.declarations, *RUNTIME_OPS}
    assert tuple(DEFAULT_DOMAIN_OPS.declarations) == RUNTIME_OPS


def test_nhwc_fused_conv_is_fused_conv_with_channels_last():
    x, w, z = floats(1, 3, 5, 4), floats(2, 3, 1, 1), floats(1, 2, 5, 4)
    options = {"domain": DOMAIN, "activation": "Relu"}
    [right] = run_onnxruntime(*one_op_model("FusedConv", [x, w, None, z], **options))
    x, z, right = (array.transpose(0, 2, 3, 1) for array in (x, z, right))
    [got] = run_opscope(*one_op_model("NhwcFusedConv", [x, w, None, z], **options))
    np.testing.assert_allclose(got, right, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "attrs", "cause"),
    [
        ("Attention", {"do_rotary": 1}, "only do_rotary=0"),
        ("FusedConv", {"activation": "Mish"}, "activation 'Mish' is not supported"),
        ("GroupQueryAttention", {"k_quant_type": "PER_TENSOR"}, "only k_quant_type='NONE'"),
        ("MatMulNBits", {"bits": 3}, "bits 3 is not supported"),
        ("MatMulNBits", {"block_size": 64}, "MatMulNBits"),
        ("MatMulBnb4", {"quant_type": 2}, "quant_type 2 is not supported"),
        ("MatMulBnb4", {"block_size": 32}, "need 95 values of uint8 and 6 scales"),
        ("MatMulBnb4", {"transB": 0}, "only transB=1"),
        ("Gelu", {"sharpness": 2}, "unknown attribute 'sharpness'"),
        ("SkipLayerNormalization", {"outputs": 2}, "does not compute its output 1"),
    ],
)
def test_what_is_not_computed_marks_the_node(op, attrs, cause):
    case = first_case(op)
    model, _ = one_op_model(op, case.inputs, domain=DOMAIN, **case.options | attrs)
    assert cause in str(opscope.load(model).problems["node"])


def test_a_past_counts_without_the_present_outputs_too():
    inputs = [*floats(3, 1, 1, 8), None, None, None, *floats(2, 1, 2, 3, 4)]
    ours, theirs = (one_op_model("MultiHeadAttention", inputs, domain=DOMAIN, num_heads=2, outputs=n) for n in (1, 3))
    np.testing.assert_allclose(run_opscope(*ours)[0], run_onnxruntime(*theirs)[0], atol=1e-5)


def test_lengths_that_do_not_fit_the_cache_are_refused():
    model, feeds = first_case("GroupQueryAttention").model()
    with pytest.raises(opscope.OpscopeError, match=r"'node'.*seqlens_k \[4, 99\]"):
        run_opscope(model, feeds | {"x5": np.int32([4, 99])})


def test_a_file_with_nchwc_ops_is_named_as_made_for_one_cpu():
    model, _ = one_op_model("ReorderInput", [floats(1, 8, 2, 2)], domain="com.microsoft.nchwc")
    assert "made for one CPU" in str(opscope.load(model).problems["node"])


def test_four_bit_weights_stay_packed_and_give_the_same_bits_on_any_thread_count():
    codes = whole(np.uint8, 4096, 32, 32)
    inputs = [floats(3, 2048), codes, scales(4096, 32)]
    model, feeds = one_op_model("MatMulNBits", inputs, domain=DOMAIN, constants=(1, 2), K=2048, N=4096, block_size=64)
    [alone] = run_opscope(model, feeds)
    session = opscope.Session(opscope.load(model), threads=3)
    tracemalloc.start()
    shared = session.run(feeds)["y0"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(shared, alone)
    assert peak < codes.nbytes


def test_a_program_may_still_bring_its_own_version_of_an_op():
    model, feeds = first_case("Gelu").model()
    opscope.register_op("Gelu", domain=DOMAIN)(lambda x: x + 1)
    try:
        np.testing.assert_array_equal(opscope.Session(opscope.load(model)).run(feeds)["y0"], feeds["x0"] + 1)
    finally:
        opscope.unregister("Gelu", domain=DOMAIN)
    np.testing.assert_allclose(run_opscope(model, feeds), run_onnxruntime(model, feeds), atol=1e-5)
