import numpy as np
import pytest

from opscope_engine.errors import InvalidError
from tests.backends.cpu.any_layout import check, noise, run
from tests.one_op import one_op_model, run_onnxruntime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, FEATURES, HIDDEN = 5, 3, 7, 11


def case(op, direction="forward", lengths=None, steps=STEPS):
    """All the inputs that the op takes, and its options."""
    count, rows = 1 + (direction == "bidirectional"), GATES[op] * HIDDEN
    weights = [noise(count, rows, FEATURES) / 6, noise(count, rows, HIDDEN) / 6, noise(count, 2 * rows) / 6]
    lengths = None if lengths is None else np.array(lengths, "int32")
    inputs = [noise(steps, BATCH, FEATURES), *weights, lengths, noise(count, BATCH, HIDDEN) / 3]
    if op == "LSTM":
        inputs += [noise(count, BATCH, HIDDEN, seed=1), noise(count, 3 * HIDDEN) / 3]
    return inputs, {"hidden_size": HIDDEN, "direction": direction, "outputs": 2 + (op == "LSTM")}


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, [5, 2, 1], [0, 3, 4]])
def test_directions_and_lengths_match_onnxruntime(op, direction, lengths):
    inputs, options = case(op, direction, lengths)
    check(op, *inputs, **options)


@pytest.mark.parametrize("op", GATES)
def test_optional_inputs_may_be_left_out(op):
    inputs, options = case(op)
    check(op, *inputs[:3], constants=(1, 2), **options)


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("RNN", {"clip": 0.5}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("GRU", {"linear_before_reset": 1}),
        ("RNN", {"activations": ["Relu", "Softplus"]}),
        ("GRU", {"activations": ["HardSigmoid", "Softsign", "Sigmoid", "Elu"], "activation_alpha": [0.3, 0.7]}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "ScaledTanh", "Affine", "HardSigmoid", "LeakyRelu", "ThresholdedRelu"],
                "activation_alpha": [0.9, 0.8, 0.1, 0.2, 0.3],
                "activation_beta": [0.5, 0.1, 0.4],
            },
        ),
    ],
)
def test_attributes_match_onnxruntime(op, attrs):
    inputs, options = case(op, "bidirectional")
    check(op, *inputs, **options, **attrs)


@pytest.mark.parametrize("op", GATES)
def test_batch_first_layout_is_the_usual_one_transposed(op):
    inputs, options = case(op, "bidirectional", [5, 2, 1])
    y, *states = run_onnxruntime(*one_op_model(op, inputs, **options))
    moved = [array.swapaxes(0, 1) if position in (0, 5, 6) else array for position, array in enumerate(inputs)]
    rights = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for got, right in zip(run(op, moved, layout=1, **options), rights, strict=True):
        np.testing.assert_allclose(got, right, atol=1e-5, strict=True)


@pytest.mark.parametrize("lengths", [[6, 1, 1], [1, -1, 1]])
def test_a_length_outside_the_input_is_refused(lengths):
    inputs, options = case("GRU", lengths=lengths)
    with pytest.raises(InvalidError, match="sequence_lens"):
        run("GRU", inputs, **options)


def test_no_steps_give_an_empty_sequence_and_zeros_as_a_length_of_zero_does():
    inputs, options = case("LSTM", steps=0)
    y, *states = run("LSTM", inputs, **options)
    assert y.shape == (0, 1, BATCH, HIDDEN)
    np.testing.assert_array_equal(states, np.zeros((2, 1, BATCH, HIDDEN)))


@pytest.mark.parametrize(("op", "attrs"), [("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("batch", [1, 7])
def test_threads_share_the_products_of_a_wide_cell(op, attrs, direction, batch):
    count, units = 1 + (direction == "bidirectional"), 300
    weights = noise(count, GATES[op] * units, FEATURES) / 6, noise(count, GATES[op] * units, units) / 60
    check(
        op, noise(STEPS, batch, FEATURES), *weights, constants=(1, 2), hidden_size=units, direction=direction, **attrs
    )
