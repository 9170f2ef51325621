"""Nets of ONNX's ops as .nb files, and what such a file keeps."""

import numpy as np
import onnxruntime
import pytest

import opscope
from opscope_engine.errors import FormatError
from opscope_engine.tensors import Quantization
from tests.formats.paddle.one_node import Case, fed, weight
from tests.formats.paddle.onnx_cases import CUBE, ONNX_CASES, PICTURE, classifier, onnx
from tests.formats.paddle.real_runtime import assert_agree


def saved(net):
    return opscope.load(opscope.serialize(net, "nb"))


@pytest.mark.parametrize("build", [classifier, *(case.built for case in ONNX_CASES.values())], ids=["net", *ONNX_CASES])
def test_onnx_net_keeps_its_inputs_and_outputs_and_gives_what_onnx_runtime_does(build):
    net, feeds = build()
    peer = onnxruntime.InferenceSession(opscope.serialize(net, "onnx"), providers=["CPUExecutionProvider"])
    again = saved(net)
    assert (again.inputs, again.outputs) == (net.inputs, net.outputs)
    assert {node.domain for node in again.nodes} == {"paddle"}
    assert {node.name for node in net.nodes} <= {node.name for node in again.nodes}
    right = dict(zip(net.outputs, peer.run(list(net.outputs), feeds), strict=True))
    assert_agree(opscope.Session(again, backend="reference").run(feeds), right)


def test_relu_keeps_its_name_scales_and_binding_ids():
    net = opscope.Net("contract")
    net.metadata["author"] = "Zoë"
    x = net.input("input", (1, 2, 2, 1), "float32", quantization=Quantization(1), binding_id=0)
    net.output(net.add("Relu", x, name="activation"), "output", quantization=Quantization(4), binding_id=0)
    again = saved(net)
    assert [(node.name, node.op) for node in again.nodes] == [("activation", "relu")]
    assert (again.name, again.metadata, again.inputs, again.outputs) == (
        net.name,
        net.metadata,
        net.inputs,
        net.outputs,
    )
    outputs = opscope.Session(again, backend="reference").run({0: np.float32([0, -5.3, 42, -42]).reshape(1, 2, 2, 1)})
    assert outputs["output"].ravel().tolist() == [0, 0, 42, 0]


def test_edits_survive_a_save():
    net = saved(classifier()[0])
    net.set_attrs("conv", with_act=True, act_type="relu6")
    net.insert(net.nodes[0].outputs[0], "swish", domain="paddle", name="extra")
    net.rename("extra", net.nodes[-1].outputs[0])
    net.set_constants({name: array + 1 for name, array in net.constants.items()})
    assert opscope.diff(net, saved(net)) == []


@pytest.mark.parametrize(("target", "kernel"), [("x86", b"conv2d/def/2/1/1"), ("arm", b"conv2d/def/4/1/1")])
def test_metadata_chooses_the_kernels_of_new_nodes(target, kernel):
    net = classifier()[0]
    net.metadata["paddle.target"] = target
    assert kernel in opscope.serialize(net, "nb")


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (onnx("Hardmax", CUBE), "no counterpart"),
        (onnx("Conv", CUBE, weight(2, 3, 3)), "only for 4 dimensions"),
        (onnx("MaxPool", PICTURE, kernel_shape=(2, 2), dilations=(2, 2)), "dilations"),
        (onnx("MaxPool", PICTURE, kernel_shape=(2, 2), outputs=2), "only 1 of its outputs"),
        (onnx("Resize", PICTURE, None, np.float32([1, 1, 1.5, 1.5]), mode="linear"), "no whole number"),
        (onnx("Resize", PICTURE, None, None, [1, 4, 9, 9], mode="cubic"), "cubic"),
        (onnx("Relu", fed(3, dtype="float64")), "float64"),
    ],
)
def test_node_without_a_counterpart_is_named_and_the_old_file_stays(case, cause, tmp_path):
    (path := tmp_path / "model.nb").write_bytes(b"old")
    with pytest.raises(FormatError, match=f"node 'node'.*{cause}"):
        opscope.save(case.built()[0], path)
    assert path.read_bytes() == b"old"


def test_node_of_another_format_is_named():
    net = opscope.Net()
    net.output(net.add("TANH", net.input("x", (2,), "float32"), domain="tflite", name="stranger"), "y")
    with pytest.raises(FormatError, match=r"node 'stranger'.*'tflite'"):
        opscope.serialize(net, "nb")


def test_scales_that_the_runtime_would_not_apply_are_refused():
    net = Case("matmul_v2", fed(2, 3), weight(3, 2)).built()[0]
    (name,) = net.constants
    net.set_constants({name: np.ones((3, 2), np.int8)})
    net.set_tensor(name, quantization=Quantization([1, 2], axis=1))
    with pytest.raises(FormatError, match=f"cannot hold the scales of '{name}'"):
        opscope.serialize(net, "nb")


def test_second_save_keeps_the_defaults_that_the_runtime_needs():
    first = opscope.serialize(onnx("Add", CUBE, CUBE).built()[0], "nb")
    assert b"axis" in first
    assert opscope.serialize(opscope.load(first), "nb").count(b"axis") == first.count(b"axis")


def for_arm(op, dtype):
    net = Case(op, *[fed(3, 3, low=1, dtype=dtype)] * (2 if op.startswith(("elementwise", "bmm")) else 1)).built()[0]
    net.metadata["paddle.target"] = "arm"
    return opscope.serialize(net, "nb")


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [
        ("int32", "elementwise_div/def/4/3/1"),
        ("int64", "elementwise_div/def/4/7/1"),
        ("int32", "elementwise_mod/int32_mod/4/1/1"),
        ("int32", "reduce_sum/def_int32/4/1/1"),
        ("int64", "reduce_prod/reduce_prod_i64/4/1/1"),
        ("int64", "reduce_max/i64/4/1/1"),
    ],
)
def test_arm_kernel_has_the_name_that_the_runtime_registers(dtype, kernel):
    assert kernel.encode() in for_arm(kernel.partition("/")[0], dtype)


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, "float32") for op in ("softsign", "bmm", "arg_min", "tan", "asin", "acos", "atan")),
        *((op, "int32") for op in ("elementwise_max", "elementwise_min", "reduce_min", "reduce_mean")),
    ],
)
def test_op_without_an_arm_kernel_is_refused(op, dtype):
    with pytest.raises(FormatError, match=f"node 'node'.*no kernel of it for {dtype} on ARM"):
        for_arm(op, dtype)


def test_product_whose_batches_the_runtime_would_not_broadcast_is_refused():
    with pytest.raises(opscope.OpscopeError, match="does not broadcast"):
        Case("matmul_v2", fed(2, 3, 4), fed(1, 4, 5)).built()


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"STRING"', b'"STVING"'), (b'["STRING"', b'["FLOATS"'), (b'"blocks"', b'"blacks"'), (b'n":2,"to', b'n":7,"to')],
)
def test_damaged_passthrough_fields_are_refused_on_a_save(old, new):
    data = opscope.serialize(saved(classifier()[0]))
    assert old in data
    with pytest.raises(FormatError, match="damaged"):
        opscope.serialize(opscope.load(data.replace(old, new)), "nb")
