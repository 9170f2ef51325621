import numpy as np
import onnx
import pytest

from opscope_engine.errors import InvalidError
from tests.one_op import assert_matches_onnxruntime, one_op_model, run_opscope

NEWEST = 22
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def stored(*shape):
    return RANDOM.integers(0, 255, shape, np.uint8)


def ints(*values):
    return np.array(values, np.int64)


X, SCALE, ZERO = floats(2, 4, 7, 6), np.float32(0.05), np.uint8(120)
SCALES, NO_ROI, LENGTHS = np.float32([1, 1, 0.6, 2.5]), np.float32([]), np.int32([5, 2])
POOL = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 2, 1]}
UNARY = "Abs Elu Erf HardSigmoid HardSwish Gelu Hardmax LeakyRelu LogSoftmax Selu Sigmoid Softmax Softplus Softsign"
UNARY += " Flatten Dropout GlobalAveragePool GlobalMaxPool LpNormalization ArgMax ReduceL1 ReduceL2"
UNARY += " ReduceLogSumExp ReduceMax ReduceMean ReduceSum ReduceSumSquare Round Sign Shrink Transpose"


def cell(gates):
    return [floats(5, 2, 3), floats(2, 4 * gates, 3), floats(2, 4 * gates, 4), floats(2, 8 * gates), LENGTHS]


BOTH_WAYS = {"hidden_size": 4, "direction": "bidirectional"}
# The op, the first and last opsets of this form, its inputs and its attributes.
FORMS = [
    *[(op, 7, NEWEST, [X], {}) for op in UNARY.split()],
    ("Conv", 7, NEWEST, [X, floats(6, 2, 3, 2), floats(6)], {**POOL, "group": 2, "dilations": [2, 1]}),
    ("ConvTranspose", 7, NEWEST, [X, floats(4, 3, 3, 2)], {**POOL, "group": 2, "output_padding": [1, 2]}),
    ("ConvTranspose", 7, NEWEST, [X, floats(4, 3, 3, 3)], {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ("ConvInteger", 10, NEWEST, [stored(1, 2, 5, 5), stored(3, 2, 3, 2), ZERO, ZERO], POOL),
    ("MaxPool", 7, NEWEST, [X], POOL),
    ("MaxPool", 10, NEWEST, [X], {**POOL, "ceil_mode": 1, "storage_order": 1, "outputs": 2}),
    ("AveragePool", 7, NEWEST, [X], POOL),
    ("AveragePool", 19, NEWEST, [X], {**POOL, "ceil_mode": 1, "count_include_pad": 1}),
    ("LpPool", 7, NEWEST, [X], POOL),
    ("GlobalLpPool", 7, 21, [X], {}),  # ONNX Runtime lacks version 22
    ("BatchNormalization", 7, NEWEST, [X, floats(4), floats(4), floats(4), floats(4) ** 2 + 1], {}),
    ("InstanceNormalization", 7, NEWEST, [X, floats(4), floats(4)], {}),
    ("LayerNormalization", 17, NEWEST, [X, floats(7, 6)], {"axis": 2, "outputs": 3}),
    ("LRN", 7, NEWEST, [X], {"size": 3, "alpha": 0.5}),
    ("Gemm", 7, NEWEST, [floats(3, 2), floats(4, 3), floats(4)], {"transA": 1, "transB": 1, "beta": 0.5}),
    ("PRelu", 7, NEWEST, [X, floats(4, 1, 1)], {}),
    ("Mean", 8, NEWEST, [floats(6), X], {}),
    ("Div", 7, NEWEST, [ints(7, -7, 2**62 + 1), ints(-2, 2, 1)], {}),
    ("Clip", 7, 10, [X], {"min": -0.5}),
    ("Clip", 11, NEWEST, [X, None, SCALE], {}),
    ("Slice", 7, 9, [X], {"starts": [1], "ends": [-1], "axes": [2]}),
    ("Slice", 10, NEWEST, [X, ints(-99, 5), ints(-99, 0), ints(2, 3), ints(-1, -2)], {}),
    ("Pad", 7, 10, [X], {"pads": [0, 0, 1, -1, 0, 0, -2, 3], "value": 2.0}),
    ("Pad", 11, NEWEST, [X, ints(0, 0, 1, 2, 0, 0, 2, 3)], {"mode": "reflect"}),
    ("Split", 7, 17, [X], {"axis": 1, "outputs": 2}),
    ("Unsqueeze", 7, 12, [X], {"axes": [3, 0]}),
    ("TopK", 7, 9, [X], {"k": 2, "outputs": 2}),
    ("TopK", 10, NEWEST, [X, ints(2)], {"outputs": 2}),
    ("ScatterElements", 16, NEWEST, [floats(5), ints(1, -4, 3), floats(3)], {"reduction": "add"}),
    ("GatherND", 12, NEWEST, [X, ints([1, -1], [0, 2])], {"batch_dims": 1}),
    ("Upsample", 7, 8, [X], {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
    ("Resize", 10, 10, [X, SCALES], {}),
    *[("Resize", 11, NEWEST, [X, NO_ROI, SCALES], {"mode": mode}) for mode in ("nearest", "linear", "cubic")],
    ("QuantizeLinear", 10, NEWEST, [X * 4, SCALE, ZERO], {}),
    ("DequantizeLinear", 10, NEWEST, [stored(3, 4), SCALE, ZERO], {}),
    ("RNN", 7, NEWEST, cell(1), {**BOTH_WAYS, "outputs": 2}),
    ("GRU", 7, NEWEST, cell(3), {**BOTH_WAYS, "outputs": 2}),
    ("GRU", 7, NEWEST, cell(3), {**BOTH_WAYS, "linear_before_reset": 1, "clip": 1.0}),
    ("LSTM", 7, NEWEST, [*cell(4), floats(2, 2, 4), floats(2, 2, 4), floats(2, 12)], {**BOTH_WAYS, "outputs": 3}),
]


def at_each_change():
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    for op, first, last, inputs, options in FORMS:
        for opset in sorted({max(schema.since_version, first) for schema in schemas if schema.name == op}):
            if opset <= last:
                yield pytest.param(op, opset, inputs, options, id=f"{op}-{opset}")


@pytest.mark.parametrize(("op", "opset", "inputs", "options"), list(at_each_change()))
def test_reference_agrees_with_onnxruntime_at_each_opset_that_changed_the_op(op, opset, inputs, options):
    assert_matches_onnxruntime(op, inputs, backend="reference", opset=opset, **options)


def test_an_index_out_of_range_is_refused():
    with pytest.raises(InvalidError, match="index 5 is out of range"):
        run_opscope(*one_op_model("Gather", [floats(5), ints(5)]), "reference")


def test_a_random_op_gives_the_same_values_in_every_run():
    (first,), (second,) = (run_opscope(*one_op_model("RandomNormalLike", [X]), "reference") for _ in range(2))
    assert first.tobytes() == second.tobytes()
    assert 0.8 < first.std() < 1.2


@pytest.mark.parametrize("options", [{"opset": 9, "outputs": 5}, {"opset": 15, "outputs": 3, "training_mode": 1}])
def test_a_batch_norm_that_was_exported_in_training_uses_the_statistics_of_its_batch(options):
    inputs = [X, floats(4), floats(4), floats(4), floats(4) ** 2 + 1]
    assert_matches_onnxruntime("BatchNormalization", inputs, backend="reference", **options)
