import numpy as np
import pytest
from onnx import numpy_helper

import opscope
from tests.backends.cpu.any_layout import check, floats, ints, noise, run

X = noise(2, 3, 4, 5)
LARGE = noise(2, 12, 30, 34)


def test_views():
    check("Reshape", X, ints(0, -1, 2))
    check("Flatten", X, axis=-1)
    check("Squeeze", noise(1, 3, 1), axes=[0], opset=11)
    check("Squeeze", noise(1, 1))
    check("Unsqueeze", X, ints(-1, 1))
    check("Transpose", X)
    check("Transpose", X, perm=[0, 2, 3, 1])
    check("Identity", X)
    check("Expand", noise(3, 1), ints(2, 1, 4))
    check("Dropout", X, outputs=2)
    check("Dropout", X, opset=7, ratio=0.5)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "float16", "int64"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat_of_any_item_size(dtype, axis):
    x = noise(2, 12, 30, 34, dtype=dtype, low=0, high=99)
    check("Concat", x, x.take([], axis), x.take([1], axis), x[::-1], axis=axis)


def test_split():
    check("Split", X, axis=3, split=[1, 4], outputs=2, opset=11)
    check("Split", X, ints(0, 3), axis=1, outputs=2)
    check("Split", X, axis=-1, num_outputs=3, outputs=3)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_clamps_its_bounds(step):
    for start in (-100, -2, 0, 3, 100):
        for end in (-(2**63), -5, 0, 4, 2**62):
            check("Slice", noise(2, 5), ints(start), ints(end), ints(-1), ints(step))


def test_slice_in_the_old_form_and_without_axes():
    check("Slice", X, starts=[1, -3], ends=[9, -1], axes=[1, 3], opset=9)
    check("Slice", X, ints(1, 0), ints(2, 2))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    check("Pad", LARGE, ints(0, 1, 2, 3, 1, 0, 4, 1), mode=mode)
    check("Pad", X, ints(-1, 2, 1, -1), np.float32(7), ints(2, -1), mode=mode)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_pads_may_be_wider_than_the_tensor(mode):
    x = noise(3, 1)
    np.testing.assert_array_equal(run("Pad", [x, ints(7, 2, 8, 3)], mode=mode), np.pad(x, [(7, 8), (2, 3)], mode))


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
@pytest.mark.parametrize("widths", [(0, 0, 0, 64), (1, 1, 1, 1), (7, 3, 0, 2500), (0, 200, 1, 0)])
def test_a_large_pad_repeats_its_input_as_numpy_does(mode, widths):
    x, pairs = noise(3, 1000), [widths[:2], widths[2:]]
    np.testing.assert_array_equal(run("Pad", [x, ints(*np.transpose(pairs).flat)], mode=mode), np.pad(x, pairs, mode))


def test_pad_in_the_old_form_and_of_nothing():
    check("Pad", X, pads=[0, 0, 1, 2, 0, 0, 0, 1], value=1.5, opset=7)
    check("Pad", noise(0, 2), ints(1, 0, 1, 1))
    with pytest.raises(opscope.OpscopeError):
        run("Pad", [noise(0, 2), ints(1, 0, 1, 1)], mode="edge")


@pytest.mark.parametrize("x", [LARGE, noise(1, 4, 2, 2)])
def test_blocks_move_between_depth_and_space(x):
    check("DepthToSpace", x, blocksize=2)
    check("DepthToSpace", x, blocksize=2, mode="CRD")
    check("SpaceToDepth", x, blocksize=2)


def test_tile():
    check("Tile", LARGE, ints(1, 2, 1, 3))
    check("Tile", X, ints(2, 0, 1, 1))


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [-9, -1, 0, 2, 9])
def test_triangles(upper, k):
    check("Trilu", X, np.array(k), upper=upper)


def test_reverse_sequence():
    check("ReverseSequence", X, ints(2, 1, 2))
    check("ReverseSequence", X, ints(3, 2), batch_axis=0, time_axis=1)
    with pytest.raises(opscope.OpscopeError, match=r"length 3 .* 0 to 2"):
        run("ReverseSequence", [X, ints(1, 3, 1)])


def test_tensors_made_of_shapes_and_numbers():
    check("Shape", X, start=-3, end=9)
    check("Shape", noise())
    check("Size", X)
    check("ConstantOfShape", ints(2, 3))
    check("ConstantOfShape", ints(), value=numpy_helper.from_array(ints(7)))
    check("Range", *floats(1, 2.05, 0.1))
    check("Range", *ints(10, -3, -4))
    check("EyeLike", noise(3, 5), k=1, dtype=7)


@pytest.mark.parametrize(
    ("op", "settings", "attrs"),
    [
        ("Relu", [], {}),
        ("Add", [noise(12, 1, 1)], {}),
        ("BatchNormalization", [noise(12, low=1)] * 4, {}),
        ("Concat", [noise(2, 1, 30, 34)], {"axis": 1}),
        ("Pad", [ints(0, 0, 1, 1, 0, 0, 1, 1)], {}),
        ("Resize", ["", floats(1, 1, 2, 2)], {}),
        ("Resize", ["", floats(1, 1, 2, 2)], {"mode": "linear"}),
        ("DepthToSpace", [], {"blocksize": 2}),
        ("QuantizeLinear", [np.array(0.1, np.float32)], {}),
    ],
)
def test_channels_stay_last_in_memory(op, settings, attrs):
    net = opscope.Net()
    image = net.add("Transpose", net.input("x", (2, 30, 34, 12), "float32"), perm=(0, 3, 1, 2))
    net.output(net.add(op, image, *settings, **attrs), "y")
    *_, last = (dict(step.outputs) for step in opscope.Session(net).steps({"x": noise(2, 30, 34, 12)}))
    (y,) = last.values()
    assert y.transpose(0, 2, 3, 1).flags.c_contiguous
