"""Quantised LSTMs and SVDF, to the last bit and over several runs."""

import numpy as np
import pytest

import opscope
from opscope import Quantization
from tests.formats.tflite.litert import Fed, Fixed, assert_streams_as_litert_does, one_op
from tests.formats.tflite.quantised import fed, stored, weights

SEQUENCE = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def state(shape, dtype, quantization):
    return Fixed(np.full(shape, quantization.zero_point[0], dtype), quantization)


def lstm(op, shape, *, dtype="int8", power=-11, units=8, options=(), **attrs):
    """`options` are among coupled, peepholes, normalised and projected."""
    rng, is_wide = np.random.default_rng([units, -power, len(options)]), dtype == "int16"
    batch = shape[1 if attrs.get("time_major") else 0]
    width = 5 if "projected" in options else units
    hidden = Quantization(np.float32(0.9 / np.iinfo(dtype).max), 0 if is_wide else 3)
    output = Quantization(np.float32(0.01), -7) if "projected" in options else hidden

    def gates(make, count=4):
        return [None if gate == 0 and "coupled" in options else make() for gate in range(count)]

    def shorts(span):
        return lambda: Fixed(stored(rng, "int16", units), Quantization(np.float32(span / 2**15)))

    def bias(count=units):
        values = rng.integers(-9000, 9000, count) << 8 * is_wide
        return Fixed(values.astype("int64" if is_wide else "int32"), Quantization(1e-4))

    operands = [
        fed(rng, dtype, shape),
        *gates(lambda: weights(rng, "int8", (units, shape[-1]), span=2)),
        *gates(lambda: weights(rng, "int8", (units, width), span=2)),
        *(gates(shorts(0.5), 3) if "peepholes" in options else [None] * 3),
        *gates(bias),
        *([weights(rng, "int8", (width, units)), bias(width)] if "projected" in options else [None] * 2),
        state((batch, width), dtype, output),
        state((batch, units), "int16", Quantization(2.0**power)),
        *(gates(shorts(1.5)) if "normalised" in options else [None] * 4),
    ]
    if not is_wide:
        attrs |= {"intermediate_scales": [3e-4, 4e-4, 5e-4, 6e-4, *hidden.scale]}
        attrs |= {"intermediate_zero_points": [0, 0, 0, 0, *hidden.zero_point]}
    return one_op(op, *operands, dtype=dtype, quantization=output, **attrs)


def svdf(dtype):
    rng = np.random.default_rng(0)
    x, features = fed(rng, "int8", (2, 7)), weights(rng, "int8", (6, 7))
    largest = np.iinfo(dtype).max
    time = Fixed(stored(rng, dtype, (6, 3)) // 2, Quantization(np.float32(1 / largest)))
    memory = state((2, 18), dtype, Quantization(np.float32(8 / largest)))
    bias = Fixed(rng.integers(-999, 999, 3).astype(np.int32), Quantization(8 / largest**2))
    settings = {"dtype": "int8", "quantization": Quantization(np.float32(0.02), 5), "rank": 2}
    return one_op("SVDF", x, features, time, bias, memory, fused_activation_function="RELU", **settings)


@pytest.mark.parametrize("power", range(-15, -8))
def test_int8_lstm_at_each_scale_of_the_cell(power):
    clip = min(3.0, 2.0 ** (14 + power))
    assert_streams_as_litert_does(*lstm(SEQUENCE, (2, 40, 6), power=power, units=32, cell_clip=clip))


@pytest.mark.parametrize("options", ["coupled", "peepholes", "normalised", "projected", "coupled normalised projected"])
@pytest.mark.parametrize("op", [SEQUENCE, "LSTM"])
def test_int8_lstm_with_options(op, options):
    shape, attrs = ((3, 6), {}) if op == "LSTM" else ((9, 2, 6), {"time_major": 1})
    assert_streams_as_litert_does(*lstm(op, shape, options=options.split(), proj_clip=0.7, **attrs))


def test_int8_svdf():
    assert_streams_as_litert_does(*svdf("int16"))


@pytest.mark.parametrize("asymmetric", [0, 1])
def test_svdf_with_quantised_weights(asymmetric):
    rng = np.random.default_rng(1)
    x, matrices = Fed(rng.standard_normal((2, 7), np.float32)), [weights(rng, "int8", (6, size)) for size in (7, 3)]
    attrs = {"rank": 3, "asymmetric_quantize_inputs": asymmetric, "fused_activation_function": "TANH"}
    assert_streams_as_litert_does(*one_op("SVDF", x, *matrices, None, np.zeros((2, 18), np.float32), **attrs))


def test_int8_lstm_without_its_intermediates_says_so():
    net, _ = lstm(SEQUENCE, (1, 2, 3))
    net.set_attrs("y0", intermediate_scales=None, check=False)
    assert "needs 5 intermediate_scales" in net.problems["y0"]


MICRO = {
    "int16 LSTM": lambda: lstm(SEQUENCE, (1, 3, 6), dtype="int16", units=3, cell_clip=2.0),
    "int8 state": lambda: svdf("int8"),
}
# LiteRT runs neither. These are the outputs of tflite-micro 0.dev20261023182759, in the third run on the same feed.
THIRD_RUNS = {
    "int16 LSTM": [-987, -622, 24566, -75, -1212, 784, -448, -544, 15771],
    "int8 state": [127, 39, -35, 127, 84, -28],
}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", MICRO)
def test_what_only_litert_micro_runs(name, backend):
    net, feeds = MICRO[name]()
    session = opscope.Session(opscope.load(opscope.serialize(net, "tflite")), backend, carry=True)
    assert [session.run(feeds)["y0"].ravel().tolist() for _ in range(3)][-1] == THIRD_RUNS[name]
    assert session.fallbacks == []
