import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from opscope_engine.errors import InvalidError
from tests.backends.cpu.any_layout import assert_same_bits_in_any_layout, check, ints, noise, run
from tests.one_op import one_op_model

QKV = [noise(2, 6, 5, 8), noise(2, 2, 7, 8), noise(2, 2, 7, 9)]
PAST = [noise(2, 2, 3, 8), noise(2, 2, 3, 9)]


@pytest.mark.parametrize("attrs", [{}, {"is_causal": 1}, {"scale": 0.1, "softcap": 2.0}])
def test_grouped_heads_match_onnxruntime(attrs):
    check("Attention", *QKV, opset=23, **attrs)


def test_merged_heads_match_onnxruntime():
    inputs = [noise(2, 5, 48), noise(2, 7, 16), noise(2, 7, 18), noise(5, 7)]
    check("Attention", *inputs, opset=23, q_num_heads=6, kv_num_heads=2)


@pytest.mark.parametrize(
    ("rest", "attrs"),
    [
        *(([noise(6, 5, 10), *PAST], {"qk_matmul_output_mode": mode, "softcap": 2.0}) for mode in (1, 2, 3)),
        ([None, *PAST], {"is_causal": 1}),
        ([noise(2, 1, 5, 4) > 2], {"softmax_precision": 11}),
        ([None, None, None, ints(3, 6)], {"is_causal": 1}),
        ([None, *PAST], {"left_window_size": 2, "right_window_size": 1}),
    ],
)
def test_masks_caches_and_windows_match_the_onnx_reference(rest, attrs):
    options = {"opset": 25, "outputs": 4, **attrs}
    model, feeds = one_op_model("Attention", QKV + rest, **options)
    rights = ReferenceEvaluator(onnx.load_from_string(model)).run(None, feeds)
    for got, right in zip(run("Attention", QKV + rest, **options), rights, strict=True):
        np.testing.assert_allclose(got, right, atol=1e-5, strict=True)
    assert_same_bits_in_any_layout("Attention", QKV + rest, **options)


def test_a_length_beyond_the_keys_is_refused():
    with pytest.raises(InvalidError, match="nonpad_kv_seqlen"):
        run("Attention", [*QKV, None, None, None, ints(3, 8)], opset=24)
