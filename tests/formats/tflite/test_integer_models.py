"""Quantised nodes that must be refused, and those on which LiteRT fails."""

import numpy as np
import pytest

import opscope
from opscope import Quantization
from tests.formats.tflite.litert import Fed, Fixed, one_op

UNIT = Quantization(1.0, 0)
PICTURE = Fed(np.ones((1, 4, 4, 3), np.int8), UNIT)


def filters(shape=(2, 1, 1, 3), quantization=UNIT):
    return Fixed(np.ones(shape, np.int8), quantization)


@pytest.mark.parametrize(
    ("op", "operands", "settings", "message"),
    [
        ("NEG", [PICTURE], {}, "no quantised NEG"),
        ("ADD", [PICTURE, np.int8(1)], {}, "'x1' needs a scale"),
        ("ADD", [PICTURE, Fixed(np.uint8(1), UNIT)], {}, "'x1' is uint8, but must be int8"),
        ("TANH", [PICTURE], {"quantization": None}, "output needs a scale"),
        ("TANH", [PICTURE], {"quantization": Quantization(0.0)}, "positive and finite"),
        ("TANH", [PICTURE], {"quantization": Quantization(np.nan)}, "positive and finite"),
        ("TANH", [PICTURE], {"quantization": Quantization(1.0, 128)}, "does not fit int8"),
        ("SOFTMAX", [PICTURE], {"beta": -1.0}, "beta"),
        ("CONV_2D", [PICTURE, np.ones((2, 1, 1, 3), np.float32)], {}, "must have 8, 4 or 2 bits"),
        ("CONV_2D", [PICTURE, filters((2, 1, 1, 2))], {}, "has 3 channels"),
        ("CONV_2D", [PICTURE, filters(), np.int32([1, 2, 3])], {}, "a bias for each"),
        ("CONV_2D", [PICTURE, filters(quantization=Quantization([1.0] * 3, 0, 3))], {}, "one for each index"),
        ("CONV_2D", [PICTURE, filters()], {"fused_activation_function": "TANH"}, "fused_activation_function"),
        (
            "CONV_2D",
            [PICTURE, filters((2, 3, 3, 3))],
            {"padding": "SAME", "dilation_w_factor": 2**30},
            "over the limit",
        ),
        ("DEPTHWISE_CONV_2D", [PICTURE, filters((1, 1, 1, 4))], {}, "has 3 channels"),
        ("FULLY_CONNECTED", [PICTURE, filters((2, 5))], {}, "48|4, 4, 3"),
        ("TRANSPOSE_CONV", [np.int32([1, 4, 4, 2]), filters(), PICTURE], {"stride_h": 2**30}, "over the limit"),
    ],
)
def test_a_quantised_node_that_makes_no_sense_is_refused_with_its_cause(op, operands, settings, message):
    net, feeds = one_op(op, *operands, **{"dtype": "int8", "quantization": UNIT, **settings})
    with pytest.raises(opscope.OpscopeError, match=f"'y0'.*({message})"):
        opscope.Session(net).run(feeds)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_zero_over_anything_is_zero_and_anything_else_over_zero_saturates(backend):
    a, b = Fed(np.int8([0, 0, 5, -5]), UNIT), Fed(np.int8([127, 0, 0, 0]), UNIT)
    net, feeds = one_op("DIV", a, b, dtype="int8", quantization=Quantization(1.0, 3))
    assert opscope.Session(net, backend=backend).run(feeds)["y0"].tolist() == [3, 3, 127, -128]
