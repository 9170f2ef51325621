"""MediaPipe's custom ops, which LiteRT lacks.

`mediapipe_outputs.json` holds what the `InferenceCalculator` of mediapipe 0.10.14 gave for the files that we write.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import opscope
from tests.formats.tflite.litert import Fed, one_op


def noise(*shape):
    return Fed(np.random.default_rng(shape).normal(size=shape).astype(np.float32))


def places(count, *shape):
    return Fed(np.random.default_rng(shape).integers(count, size=shape).astype(np.float32) + np.float32(0.1))


MATRIX = Fed(np.float32([[[0.9, -0.5, 7, 1.2], [0.4, 1.1, 7, -0.6], [0, 0, 1, 0], [0, 0, 0, 1]]]))
CROP = {"left_rotation_idx": 1, "right_rotation_idx": 5, "output_height": 6, "output_width": 4, "scale_x": 1.5}
CROP |= {"scale_y": 2.0, "subset_idxs": (0, 2, 3, 6, 7), "target_rotation_radians": 0.3}
TALL = {"filter_height": 3, "stride_h": 3}

CASES = {
    "MaxPoolingWithArgmax2D": ([noise(2, 3, 4, 2)], {"outputs": 2}),
    "MaxPoolingWithArgmax2D overlapping": (
        [noise(1, 5, 4, 2)],
        {"outputs": 2, "filter_height": 3, "stride_w": 3, "fused_activation_function": "RELU_N1_TO_1"},
    ),
    "MaxPoolingWithArgmax2D valid": ([noise(1, 7, 5, 1)], {"outputs": 2, "padding": "VALID", **TALL}),
    "MaxUnpooling2D": ([noise(2, 1, 2, 2), places(6, 2, 1, 2, 2)], TALL),
    "TransformLandmarks": ([noise(1, 3, 2), MATRIX], {}),
    "TransformLandmarks 3-D": ([noise(1, 3, 3), MATRIX], {}),
    "TransformTensorBilinear": ([noise(1, 5, 4, 2), MATRIX], {"output_height": 3, "output_width": 5}),
    "Landmarks2TransformMatrix": ([noise(1, 8, 3)], CROP),
    "Landmarks2TransformMatrix backwards": ([noise(1, 8, 3)], CROP | {"left_rotation_idx": 5, "right_rotation_idx": 1}),
    "Convolution2DTransposeBias": (
        [noise(1, 2, 3, 2), noise(1, 2, 2, 2), noise(1)],
        {"padding": "SAME", "stride_h": 2, "stride_w": 2},
    ),
}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", CASES)
def test_op_agrees_with_mediapipe(name, backend):
    operands, settings = CASES[name]
    net, feeds = one_op(name.split()[0], *operands, **settings)
    loaded = opscope.load(opscope.serialize(net, "tflite"))
    assert loaded.nodes[0].attrs == net.nodes[0].attrs
    session = opscope.Session(loaded, backend)
    rights = json.loads(Path(__file__).with_name("mediapipe_outputs.json").read_text())[name]
    for got, right in zip(session.run(feeds).values(), rights, strict=True):
        np.testing.assert_allclose(got.ravel(), right, atol=1e-5)
    assert session.fallbacks == []


@pytest.mark.parametrize("place", [-1, 4, 1e9, np.nan])
def test_unpooling_refuses_a_place_outside_the_picture(place):
    net, feeds = one_op("MaxUnpooling2D", noise(1, 1, 1, 1), Fed(np.full((1, 1, 1, 1), place, np.float32)))
    with pytest.raises(opscope.OpscopeError, match="node 'y0'"):
        opscope.Session(net).run(feeds)


def test_landmark_that_does_not_exist_is_refused():
    net, _ = one_op("Landmarks2TransformMatrix", noise(1, 7, 3), **CROP)
    assert "some of the 7 landmarks" in net.problems["y0"]
