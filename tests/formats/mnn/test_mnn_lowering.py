"""Nets of ONNX ops, saved as MNN: both opscope and the real MNN must get from the file what the net itself gives."""

import numpy as np
import pytest

import opscope
from tests.corpus import load_case
from tests.formats.mnn.peers import assert_agree, ints, noise, real_outputs, reloaded, run

X, MATRIX = noise(2, 6, 7, 8), noise(3, 4)
CASES = {}


def case(op, x, *inputs, label="", opset=21, then=None, **attrs):
    net = opscope.Net(opset=opset)
    results = net.add(op, net.input("x", x.shape, x.dtype), *inputs, name="node", **attrs)
    for at, result in enumerate([results] if isinstance(results, str) else results):
        net.output(net.add("Cast", result, to=then) if then else result, f"y{at}")
    assert f"{op} {label}" not in CASES
    CASES[f"{op} {label}"] = net, {"x": x}


UNARY = """Relu Tanh Sigmoid LeakyRelu Elu Selu Gelu HardSigmoid HardSwish Softplus Exp Abs Neg Erf Identity"""
for op in UNARY.split():
    case(op, X)
for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum"):
    case(op, X, noise(6, 1, 1))
case("Pow", X, 2.0)
case("Less", X, 0.5, then="int32")
case("Cast", X, to="bool", then="float32")
ODD = np.float32([np.nan, -np.nan, 0.0, -0.0, 1, -1, np.inf, -np.inf])
for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
    case(op, ODD, ODD[:, None], label="NaN and signed zero", then="int32")
case("Equal", ODD, 0.0, label="zero", then="int32")
case("Cast", ODD, label="NaN and signed zero", to="bool", then="int32")
case("Clip", X, None, 0.5)
case("Clip", X, 1.0, -1.0, label="crossed")
case("Clip", X, label="old", opset=9, min=-0.2)
case("PRelu", X, noise(6, 1, 1))
case("PRelu", MATRIX, noise(4), label="matrix")
case("Conv", X, noise(4, 6, 3, 2), noise(4), pads=(0, 1, 2, 0), strides=(2, 1), dilations=(1, 2))
case("Conv", X, noise(6, 1, 3, 3), label="depthwise", group=6, auto_pad="SAME_LOWER", strides=(2, 2))
case("Conv", X, noise(12, 1, 2, 2), label="multiplier", group=6, auto_pad="SAME_UPPER")
case("Conv", noise(2, 3, 9), noise(4, 3, 3), label="signal", pads=(1, 2))
case("ConvTranspose", X, noise(6, 2, 3, 3), noise(2), strides=(2, 2), pads=(1, 0, 1, 1), output_padding=(1, 0))
case("ConvTranspose", X, noise(6, 2, 2, 2), label="groups", group=2)
case("MaxPool", X, kernel_shape=(3, 2), strides=(2, 2), pads=(1, 0, 0, 1), ceil_mode=1)
case("AveragePool", X, kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1))
case("AveragePool", X, label="counted", kernel_shape=(3, 3), pads=(1, 0, 2, 1), count_include_pad=1)
case("AveragePool", noise(2, 3, 9), label="signal", kernel_shape=(2,), auto_pad="SAME_UPPER")
case(
    "AveragePool", X, label="ceil", kernel_shape=(3, 3), strides=(2, 2), pads=(1,) * 4, ceil_mode=1, count_include_pad=1
)
case("GlobalAveragePool", X)
case("GlobalMaxPool", X)
case("LRN", X, size=3, alpha=0.3)
case("BatchNormalization", X, noise(6), noise(6, seed=1), noise(6, seed=2), noise(6) ** 2 + 0.1)
case("BatchNormalization", MATRIX, noise(4), noise(4, seed=1), noise(4, seed=2), noise(4) ** 2 + 0.1, label="matrix")
case("LayerNormalization", X, noise(7, 8), axis=2)
case("InstanceNormalization", X, noise(6), noise(6, seed=1))
case("Gemm", MATRIX, noise(5, 4), noise(5), transB=1, alpha=0.5, beta=2.0)
case("MatMul", X, noise(8, 3))
case("MatMul", X, noise(8), label="vector")
case("Softmax", X, axis=1)
case("Softmax", X, label="old", opset=11, axis=2)
case("LogSoftmax", X)
case("ReduceMean", X, [2, 3])
case("ReduceMax", X, opset=13, keepdims=0)
case("ArgMax", X, axis=1, then="int32")
case("Reshape", X, [0, -1, 4])
case("Flatten", X)
case("Transpose", X, perm=(0, 2, 3, 1))
case("Unsqueeze", MATRIX, [0, -1])
case("Squeeze", noise(3, 1, 4), [1])
case("Concat", X, noise(2, 1, 7, 8), axis=-3)
case("Split", X, [2, 4], axis=1, outputs=2)
case("Slice", X, [1, -1], [2**62, -(2**62)], [1, 3], [2, -1])
case("Slice", X, [-3], [2**62], [2], label="plain")
case("Gather", X, [-1, 2], axis=2)
case("Expand", MATRIX, [2, 1, 1])
case("Tile", MATRIX, [2, 3])
case("Pad", X, [0, 0, 1, 2, 0, 0, 3, 0], 1.5)
case("Pad", X, [1, 2], None, [-1], label="axes", mode="reflect")
case("DepthToSpace", noise(1, 8, 2, 3), blocksize=2, mode="CRD")
case("Resize", X, None, [1.0, 1.0, 2.0, 2.0])
case("Resize", X, None, None, [2, 6, 10, 5], label="linear", mode="linear")
case(
    "Resize",
    X,
    None,
    [1.0, 1.0, 1.5, 3.0],
    label="corners",
    mode="linear",
    coordinate_transformation_mode="align_corners",
)
case("Resize", X, [1.0, 1.0, 2.0, 3.0], label="old", opset=10)


def residual_net():
    net = opscope.Net("residual")
    x = net.input("image", ("N", 3, 8, 8), "float32")
    stem = net.add("Relu", net.add("Conv", x, noise(6, 3, 3, 3), pads=(1, 1, 1, 1)))
    joined = net.add("Add", stem, net.add("Conv", stem, noise(6, 6, 1, 1)))
    net.output(joined, "features")
    rows = net.add("Concat", net.add("Shape", x, end=1), [-1], axis=0)
    flat = net.add("Reshape", net.add("MaxPool", joined, kernel_shape=(4, 4), strides=(4, 4)), rows)
    net.output(net.add("Softmax", net.add("Gemm", flat, noise(24, 5) / 20)), "classes")
    return net, {"image": noise(2, 3, 8, 8)}


def mixed_net():
    """An ONNX convolution on a tensor that MNN holds as NHWC must not transpose it."""
    net = opscope.Net()
    last = net.add("ConvertTensor", net.input("x", X.shape, "float32"), domain="mnn", source="NCHW", dest="NHWC")
    y = net.add("Conv", last, noise(3, 7, 2, 2))
    net.output(net.add("ConvertTensor", y, domain="mnn", source="NHWC", dest="NCHW"), "y")
    return net, {"x": X}


def broadcasting_choice():
    net = opscope.Net()
    x = net.input("x", (3, 1), "float32")
    net.output(net.add("Where", net.add("Greater", x, 0.0), x, noise(4)), "y")
    return net, {"x": np.float32([[1], [-1], [2]])}


CASES |= {"where": broadcasting_choice(), "residual": residual_net(), "mixed": mixed_net()}


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return real_outputs(CASES, tmp_path_factory.mktemp("lowered"))


@pytest.mark.parametrize("name", CASES)
def test_saved_net_computes_the_same_here_and_in_mnn(name, real):
    net, feeds = CASES[name]
    saved, right = reloaded(net), run(net, feeds)
    assert saved.inputs == net.inputs
    assert {node.domain for node in saved.nodes} == {"mnn"}
    assert_agree(run(saved, feeds), right, 1e-5)
    assert_agree(real[name], right)


@pytest.mark.parametrize(("op", "own"), [("Tanh", "TanH"), ("Relu", "ReLU")])
def test_activation_becomes_one_op_under_its_name(op, own):
    [node] = reloaded(CASES[f"{op} "][0]).nodes
    assert (node.name, node.op, node.inputs, node.outputs) == ("node", own, ("x",), ("y0",))


def test_tensors_stay_in_nc4hw4_between_image_ops():
    converts = [node for node in reloaded(CASES["residual"][0]).nodes if node.op == "ConvertTensor"]
    assert [node.attrs["dest"] for node in converts] == ["NC4HW4", "NCHW", "NC4HW4", "NCHW"]


def test_real_onnx_model_runs_in_mnn(tmp_path):
    path, feeds, right = load_case("corpus/onnx/mnist")
    assert_agree(real_outputs({"mnist": (opscope.load(path), feeds)}, tmp_path)["mnist"], right)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "cause"),
    [
        ("Hardmax", (), {}, "no counterpart"),
        ("MaxPool", (), {"kernel_shape": (2, 2), "dilations": (2, 2)}, "dilated"),
        ("ArgMax", (), {}, "int64"),
        ("Pad", (ints(0, 0, 1, 1, 0, 0, 1, 1).astype(np.int64),), {"mode": "wrap"}, "wrapping"),
        ("TANH", (), {"domain": "tflite", "check": False}, "'tflite'"),
    ],
)
def test_op_without_a_counterpart_is_refused_by_name_and_the_old_file_stays(op, inputs, attrs, cause, tmp_path):
    net = opscope.Net()
    net.output(net.add(op, net.input("x", X.shape, "float32"), *inputs, name="odd", **attrs), "y")
    (path := tmp_path / "net.mnn").write_bytes(b"old")
    with pytest.raises(opscope.OpscopeError, match=f"node 'odd'.*{cause}"):
        opscope.save(net, path)
    assert path.read_bytes() == b"old"


def test_arithmetic_with_a_constant_beyond_int32_is_refused_rather_than_clipped():
    net = opscope.Net()
    whole = net.add("Cast", net.input("x", (3,), "float32"), to="int64")
    net.output(net.add("Cast", net.add("Mul", whole, 2**33, name="wide"), to="float32"), "y")
    with pytest.raises(opscope.OpscopeError, match=r"node 'wide'.*beyond int32"):
        opscope.serialize(net, "mnn")


@pytest.mark.parametrize(("op", "other"), [("Mul", None), ("Pow", 2), ("Max", 2**40), ("Min", -(2**40))])
def test_int64_that_may_leave_int32_is_refused(op, other):
    net = opscope.Net()
    whole = net.add("Cast", net.input("x", (3,), "int32"), to="int64")
    net.output(net.add("Cast", net.add(op, whole, other or whole, name="wide"), to="float32"), "y")
    with pytest.raises(opscope.OpscopeError, match=r"node 'wide'.*beyond int32"):
        opscope.serialize(net, "mnn")


def test_int64_arithmetic_on_sizes_is_saved():
    net = opscope.Net()
    sizes = net.add("Shape", net.input("x", ("rows", 300), "float32"))
    net.output(net.add("Cast", net.add("ReduceProd", net.add("Mul", sizes, 2)), to="int32"), "y")
    assert run(reloaded(net), {"x": noise(2, 300)})["y"].tolist() == [2400]


@pytest.mark.parametrize("dtype", ["int64", "bool"])
def test_an_input_that_mnn_lacks_is_refused_with_advice_that_works(dtype):
    net, table, ids = opscope.Net(), noise(2, 3), ints(1, 0, 0, 1)
    given = net.input("ids", (4,), dtype)
    padding = net.add("Equal", given, np.zeros((), dtype))
    net.output(net.add("Cast", padding, to="int32"), "padding")
    net.output(net.add("Gather", table, given if dtype == "int64" else net.add("Cast", given, to="int64")), "rows")
    with pytest.raises(opscope.OpscopeError, match=f"'equal'.*input 'ids' is {dtype}, but for MNN it must be int32"):
        opscope.serialize(net, "mnn")

    net.insert("ids", "Cast", to=dtype)
    net.set_tensor("ids", dtype="int32")
    assert_agree(run(reloaded(net), {"ids": ids}), {"padding": 1 - ids, "rows": table[ids]}, 0)
