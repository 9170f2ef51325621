"""The right values are what Arm NN 23.08's reference backend gave; `real.py` records them."""

import numpy as np
import pytest

import opscope
from opscope_engine.ops.armnn import OPS
from tests.formats.armnn.layer_cases import CASES, CUBE, U8, fed, feeds_for, fixed, ints, one_layer
from tests.formats.armnn.models import again, run
from tests.formats.armnn.real import RECORDED, assert_agrees


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDED) as arrays:
        return dict(arrays)


@pytest.mark.parametrize("case", CASES)
def test_layer_computes_as_arm_nn_does_and_survives_a_save(case, recorded):
    net = CASES[case]()
    assert_agrees(run(net, feeds_for(net)), {name: recorded[f"{case}/{name}"] for name in net.outputs})
    assert opscope.diff(net, again(net)) == []


@pytest.mark.parametrize("case", ["Cast-int32", "Quantize", "Convolution2d-per-channel", "Splitter", "Concat-uint8"])
def test_python_source_states_tensors_before_they_are_read(case):
    net, made = CASES[case](), {}
    exec(opscope.to_python(net), made)
    assert opscope.diff(net, made["net"]) == []


def test_every_layer_has_a_case():
    assert {case.split("-")[0] for case in CASES} == OPS.declarations.keys()


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_ties_round_away_from_zero_and_the_rest_saturates(backend):
    net = one_layer("Quantize", [fed(9)], {}, dtype="uint8", quantization=opscope.Quantization(2, 10))
    x = np.float32([1, -1, 5, -5, np.nextafter(np.float32(1), 0), 2.9, 1e30, -np.inf, np.nan])
    assert run(net, {"x0": x}, backend)["y0"].tolist() == [11, 9, 13, 7, 10, 11, 255, 0, 0]


@pytest.mark.parametrize(("function", "right"), [("SoftReLu", [0.313262, 2.126928]), ("Gelu", [-0.158655, 1.9545])])
def test_activation_that_release_23_08_cannot_load(function, right):
    net = again(one_layer("Activation", [fed(2)], {"activationFunction": function}))
    np.testing.assert_allclose(run(net, {"x0": np.float32([-1, 2])})["y0"], right, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "cause"),
    [
        ("Activation", [CUBE], {"activationFunction": "Swish"}, "activationFunction must be one of Sigmoid"),
        ("Activation", [fed(2, dtype="uint8")], {}, "'x0' is uint8, but has no scale"),
        ("Addition", [fed(2), fed(2, **U8)], {}, "'x0' is float32, but input 'x1' is uint8"),
        ("Convolution2d", [fed(1, 2, 3, 3), fixed(1, 2, 1, 1)], {"biasEnabled": 1}, "biases are missing"),
        ("Convolution2d", [CUBE, fixed(1, 2, 1, 1)], {}, "must have 4 dimensions"),
        ("Pooling2d", [fed(1, 2, 3, 3)], {"padLeft": 1}, "smaller than the window"),
        ("Slice", [CUBE], {"begin": (0, 0, 3), "size": (1, 1, 3)}, "do not lie within"),
        ("Concat", [CUBE, CUBE], {"viewOrigins": (0, 0, 0, 0, 5, 0)}, "end to end"),
        ("Pad", [fed(2)], {"padList": (2, 0), "paddingMode": "Reflect"}, "too short to mirror"),
        ("Resize", [fed(1, 2, 2, 1)], {"targetWidth": 2**32 - 1}, "over the limit"),
        ("ReverseV2", [CUBE, ints(3)], {}, "axis"),
    ],
)
def test_layer_that_cannot_work_says_why(op, operands, attrs, cause):
    assert cause in one_layer(op, operands, attrs).problems["layer"]
