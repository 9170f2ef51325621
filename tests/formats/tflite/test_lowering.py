"""Nets of ONNX ops, saved as TFLite. LiteRT runs the file, and ONNX Runtime gives the right values."""

import numpy as np
import onnxruntime
import pytest

import opscope
from tests.corpus import assert_passes_check, load_case
from tests.formats.tflite.cases import f32, w
from tests.formats.tflite.litert import assert_agrees, kernels_for, run_on_litert

PICTURE = (2, 4, 7, 6)


def call(op, *inputs, shape=PICTURE, opset=21, **attrs):
    """An input that is `...` is the first one again."""
    return pytest.param(op, inputs, shape, opset, attrs, id=op)


CALLS = [
    *(call(op) for op in ["Relu", "Tanh", "Sigmoid", "HardSwish", "HardSigmoid", "Softplus", "Elu", "Neg", "Abs"]),
    *(call(op) for op in ["Exp", "Gelu", "Reciprocal", "Identity", "Dropout", "Flatten", "Transpose", "Softmax"]),
    *(call(op, w(4, 1, 1)) for op in ["Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu", "Less"]),
    call("Sum", ..., w(6)),
    call("Pow", np.array(2)),
    call("LeakyRelu", alpha=0.3),
    call("Clip", f32(0), f32(6)),
    call("Clip", None, f32(0.5)),
    call("Clip", min=-0.5, max=0.25, opset=10),
    call("Cast", to="int32"),
    call("BatchNormalization", w(4), w(4), w(4), np.abs(w(4))),
    call("InstanceNormalization", w(4), w(4)),
    call("LayerNormalization", w(7, 6), w(7, 6), axis=-2),
    call("LRN", size=3, alpha=0.5),
    call("Conv", w(3, 4, 3, 3), w(3), pads=(1, 1, 1, 1)),
    call("Conv", w(3, 4, 3, 3), pads=(1, 1, 1, 1), strides=(2, 2)),
    call("Conv", w(6, 2, 2, 3), w(6), group=2, dilations=(2, 1), auto_pad="VALID"),
    call("Conv", w(8, 1, 3, 2), w(8), group=4, auto_pad="SAME_LOWER", strides=(2, 1)),
    call("Conv", w(3, 4, 3), w(3), pads=(2, 0), strides=(2,), shape=(2, 4, 9)),
    call("ConvTranspose", w(4, 3, 3, 4), w(3), strides=(2, 2), pads=(1, 1, 0, 1), output_padding=(1, 0)),
    call("MaxPool", kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1)),
    call("MaxPool", kernel_shape=(2, 3), strides=(2, 2), ceil_mode=1),
    *(
        call("AveragePool", kernel_shape=(3, 3), strides=(step, step), pads=(1, 1, 1, 1), count_include_pad=counts)
        for step in (1, 2)
        for counts in (0, 1)
    ),
    call("AveragePool", kernel_shape=(2,), strides=(2,), shape=(2, 3, 9)),
    call("GlobalAveragePool"),
    call("GlobalMaxPool"),
    call("ReduceMean", [2, -1], keepdims=0),
    call("ReduceSum", [1]),
    call("ReduceMax", axes=[0, 2], opset=13),
    call("ArgMax", axis=1),
    call("Softmax", axis=1),
    call("LogSoftmax", axis=2),
    call("Softmax", axis=2, opset=11),
    call("Gemm", w(5, 3), w(3), shape=(2, 5)),
    call("Gemm", w(3, 2), w(5, 1), transA=1, transB=1, alpha=0.5, beta=2.0, shape=(2, 5)),
    call("MatMul", w(6, 3)),
    call("MatMul", w(4, 6, 2)),
    call("MatMul", w(6)),
    call("Reshape", [0, -1, 6]),
    call("Squeeze", [-2], shape=(2, 1, 1, 3)),
    call("Unsqueeze", [-1, 1], shape=(2, 3)),
    call("Transpose", perm=(0, 2, 3, 1)),
    call("Transpose", perm=(0, 3, 1, 2)),
    call("Concat", ..., axis=1),
    call("Split", [1, 3], axis=1),
    call("Slice", [-1, 1], [-(2**63), 2**62], [3, 2], [-2, 2]),
    call("Pad", [0, 1, 2, 0, 0, 0, 1, 3], f32(2)),
    call("Pad", [2, 1, 0, 3], None, [2, 3], mode="reflect"),
    call("Gather", [[-1, 0]], axis=2),
    call("Tile", [1, 2, 1, 2]),
    call("DepthToSpace", blocksize=2, mode="CRD", shape=(2, 8, 3, 2)),
    call("SpaceToDepth", blocksize=2, shape=(2, 3, 4, 6)),
    call("Resize", None, f32([1, 1, 2, 3])),
    call("Resize", None, f32([1, 1, 2, 0.5]), mode="linear"),
    call("Resize", None, None, [9, 4], axes=(2, 3), mode="linear", coordinate_transformation_mode="align_corners"),
    call("Resize", None, f32([1, 2, 2, 1]), coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
]


def assert_saves(net, feeds):
    runner = onnxruntime.InferenceSession(opscope.serialize(net, "onnx"))
    right = dict(zip(net.outputs, runner.run(None, feeds), strict=True))
    data = opscope.serialize(net, "tflite")
    saved = opscope.load(data)
    theirs = run_on_litert(data, feeds, kernels_for([node.op for node in saved.nodes]))
    for name, expected in right.items():
        np.testing.assert_allclose(theirs[name], expected, rtol=1e-4, atol=1e-5, strict=True)
    assert saved.inputs == net.inputs
    assert {node.name for node in net.nodes} <= {node.name for node in saved.nodes}
    return saved, theirs


@pytest.mark.parametrize("after_pool", [False, True], ids=["first", "channels_last"])
@pytest.mark.parametrize(("op", "inputs", "shape", "opset", "attrs"), CALLS)
def test_onnx_op_saves_and_litert_agrees(op, inputs, shape, opset, attrs, after_pool):
    net = opscope.Net(opset=opset)
    x = net.input("x", ("n", *shape[1:]) if after_pool and op != "Gemm" else shape, "float32")
    if after_pool and len(shape) == 4:
        x = net.add("MaxPool", x, kernel_shape=(1, 1))
    y = net.add(op, x, *(x if given is ... else given for given in inputs), **attrs)
    for index, name in enumerate([y] if isinstance(y, str) else y):
        net.output(name, f"y{index}")
    assert_saves(net, {"x": np.random.default_rng(1).standard_normal(shape, np.float32)})


def test_chain_of_picture_ops_transposes_only_at_its_ends_and_takes_any_size():
    net = opscope.Net()
    x = net.input("image", ("n", 3, "height", "width"), "float32")
    y = net.add("Relu", net.add("Conv", x, w(4, 3, 3, 3), pads=(1, 1, 1, 1), strides=(2, 2)), name="activation")
    y = net.add("Add", y, net.add("Conv", y, w(4, 1, 3, 3), group=4, pads=(1, 1, 1, 1), name="depthwise"))
    net.output(net.add("MaxPool", y, kernel_shape=(2, 2), strides=(2, 2)), "y")
    for size in (8, 11):
        feeds = {"image": np.random.default_rng(size).standard_normal((2, 3, size, 9), np.float32)}
        saved, theirs = assert_saves(net, feeds)
    assert_agrees(saved, feeds, theirs)
    ops = {node.name: node.op for node in saved.nodes}
    assert (ops["activation"], ops["depthwise"]) == ("RELU", "DEPTHWISE_CONV_2D")
    assert list(ops.values()).count("TRANSPOSE") == 2


@pytest.mark.parametrize("name", ["mnist", "squeezenet", "ultraface_rfb320"])
def test_real_onnx_model_runs_on_litert(name):
    path, feeds, right = load_case(f"corpus/onnx/{name}")
    assert_passes_check(f"corpus/onnx/{name}", run_on_litert(opscope.load(path), feeds), right)


@pytest.mark.parametrize(
    ("op", "dtype", "attrs", "cause"),
    [
        ("Erf", "float32", {}, "no counterpart of this op"),
        ("Relu", "float64", {}, "'x' is float64"),
        ("Elu", "float32", {"alpha": 2.0}, "alpha=2.0"),
        ("MaxPool", "float32", {"kernel_shape": (2, 2), "outputs": 2}, "its output 1"),
        ("MaxPool", "float32", {"kernel_shape": (2, 2), "dilations": (2, 2)}, "dilations"),
        ("ReLU", "float32", {"domain": "mnn", "check": False}, "domain 'mnn'"),
    ],
)
def test_node_without_a_counterpart_is_named_and_no_file_is_left(op, dtype, attrs, cause, tmp_path):
    net = opscope.Net()
    net.add(op, net.input("x", PICTURE, dtype), name="odd", **attrs)
    net.output(net.nodes[0].outputs[-1])
    with pytest.raises(opscope.OpscopeError, match=f"node 'odd' \\({op}\\).*{cause}"):
        opscope.save(net, tmp_path / "net.tflite")
    assert not list(tmp_path.iterdir())
