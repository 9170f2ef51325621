"""What a TFLite file can hold beside ops. LiteRT's generated code makes the odd files, and reads ours."""

import io
import struct
import zipfile
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as upstream
from flatbuffers import flexbuffers

import opscope
from opscope_engine.flat.flexbuffers import read_map
from opscope_engine.formats.tflite import passthrough
from opscope_engine.ops.tflite.options import enum_of, schema
from tests.formats.test_mutations import explored, fate, low_tensor_limit, mutations  # noqa: F401
from tests.formats.tflite.cases import ANCHORS, DETECTOR, f32, i32, lstm_weights
from tests.formats.tflite.litert import assert_agrees, changed, interpreter, run_on_litert, unpacked

FEEDS = {"x": f32([[1, -2, 3, -4]])}
WEIGHTS = f32([[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 2, -1], [0, 0, 3, 0]])
RESULT = [[1, 0, 10, 9]]


def small_net():
    net = opscope.Net(opset={"tflite": 1})
    product = net.add("FULLY_CONNECTED", net.input("x", (1, 4), "float32"), net.constant("w", WEIGHTS), None, name="fc")
    net.output(net.add("RELU", product, name="y"))
    return net


def saved_again(net):
    """By way of .opsn, and with nothing lost."""
    data = opscope.serialize(opscope.load(opscope.serialize(net)), "tflite")
    assert opscope.diff(net, opscope.load(data)) == []
    return data


def test_schema_has_the_numbers_of_litert():
    for table, field, theirs in [
        ("OperatorCode", "builtin_code", upstream.BuiltinOperator),
        ("Operator", "builtin_options_type", upstream.BuiltinOptions),
        ("Operator", "builtin_options2_type", upstream.BuiltinOptions2),
        ("Tensor", "type", upstream.TensorType),
    ]:
        assert {name: getattr(theirs, name) for name in enum_of(table, field).numbers} == enum_of(table, field).numbers
    assert schema().identifier == b"TFL3"


def test_what_tflite_has_no_field_for_survives():
    net = small_net()
    net.rename("y", "activation")
    net.set_tensor("x", shape=("rows", 4), quantization=opscope.Quantization(0.1, 3), binding_id=5)
    net.metadata["author"] = "someone"
    data = saved_again(net)
    assert run_on_litert(data, {"x": np.tile(FEEDS["x"], (2, 1))})["y"].tolist() == RESULT * 2


def test_edit_keeps_the_dtype_that_only_the_output_tensor_states():
    net = small_net()
    net.output(net.add("CAST", "y", out_data_type="INT32"), "whole")

    def drop_options(model):
        model.subgraphs[0].operators[-1].builtinOptions, model.subgraphs[0].operators[-1].builtinOptionsType = None, 0

    net = opscope.load(changed(net, drop_options))
    net.set_tensor("x", shape=(2, 4))
    assert net.outputs["whole"] == opscope.TensorInfo((2, 4), np.dtype("int32"))


def test_tensors_without_a_name_of_their_own_get_one():
    def spoil(model):
        for tensor, name in zip(model.subgraphs[0].tensors, ["x", None, "x", "x_2"], strict=True):
            tensor.name = name

    net = opscope.load(changed(small_net(), spoil))
    assert [(node.inputs, node.outputs) for node in net.nodes] == [
        (("x", "tensor_1", ""), ("x_2_1",)),
        (("x_2_1",), ("x_2",)),
    ]
    assert run_on_litert(saved_again(net), FEEDS)["x_2"].tolist() == RESULT


@pytest.mark.parametrize(
    ("code", "options", "op", "attrs"),
    [
        ((127, None, 3, 500), None, "BUILTIN_500", {}),
        ((32, "Odd", 1, 0), flexbuffers.Dumps({"a": [1, 2], "b": True}), "Odd", {"a": (1, 2), "b": 1}),
        ((32, "RELU", 1, 32), b"\xff\xfe\xfd", "CUSTOM:RELU", {"custom_options": [255, 254, 253]}),
    ],
)
def test_unknown_op_is_marked_reached_and_saved_unchanged(code, options, op, attrs):
    def spoil(model):
        model.operatorCodes[1] = upstream.OperatorCodeT(*code)
        model.subgraphs[0].operators[1].customOptions = options and list(options)

    net = opscope.load(original := changed(small_net(), spoil))
    np.testing.assert_equal((net.nodes[1].op, dict(net.nodes[1].attrs)), (op, attrs))
    assert list(net.problems) == ["y"]
    steps = opscope.Session(net).steps(FEEDS)
    assert next(steps).outputs["fc"].tolist() == RESULT
    with pytest.raises(opscope.OpscopeError, match=r"node 'y'.*unknown op"):
        list(steps)
    ours, theirs = unpacked(saved_again(net)), unpacked(original)
    assert vars(ours.operatorCodes[1]) == vars(theirs.operatorCodes[1])
    np.testing.assert_equal(vars(ours.subgraphs[0].operators[1]), vars(theirs.subgraphs[0].operators[1]))


def test_unknown_enum_value_marks_its_node_and_is_saved():
    def spoil(model):
        model.subgraphs[0].operators[0].builtinOptions.fusedActivationFunction = 9
        model.metadata = None

    net = opscope.load(changed(small_net(), spoil))
    assert "fused_activation_function" in net.problems["fc"]
    assert unpacked(saved_again(net)).subgraphs[0].operators[0].builtinOptions.fusedActivationFunction == 9


def test_option_from_a_newer_schema_marks_its_node_and_refuses_a_save():
    def spoil(model):
        # A convolution's options have a seventh field, which those of this op lack.
        model.subgraphs[0].operators[0].builtinOptions = upstream.Conv2DOptionsT(quantizedBiasType=2)

    net = opscope.load(changed(small_net(), spoil))
    assert "field_6" in net.problems["fc"]
    with pytest.raises(opscope.OpscopeError, match=r"would lose field 6 of subgraphs\[0\].operators\[0\]"):
        opscope.serialize(net, "tflite")


def test_block_sparse_weights_are_dense_in_the_net_and_sparse_again_in_the_file():
    net = small_net()
    net.insert("w", "DENSIFY")

    def pack(model):
        tensor = next(tensor for tensor in model.subgraphs[0].tensors if tensor.name == b"w")
        rows = upstream.DimensionMetadataT(1, 0, 1, upstream.Int32VectorT([0, 1, 2]), 1, upstream.Int32VectorT([0, 1]))
        two = upstream.DimensionMetadataT(0, 2)
        tensor.sparsity = upstream.SparsityParametersT([0, 1, 2, 3], [0, 1], [two, rows, two, two])
        model.buffers[tensor.buffer].data = f32([1, 0, 0, 0, 2, -1, 3, 0]).view(np.uint8)

    net = opscope.load(changed(net, pack))
    np.testing.assert_array_equal(net.constants["w"], WEIGHTS)
    net.set_constants({"w": WEIGHTS[::-1]})
    data = saved_again(net)
    assert run_on_litert(data, FEEDS)["y"].tolist() == [RESULT[0][::-1]]
    assert f32([3, 0, 2, -1, 0, 0, 1, 0]).tobytes() in data


def test_buffers_after_the_flatbuffer(monkeypatch):
    monkeypatch.setattr(passthrough, "_MOST_INLINE_BYTES", 0)
    data = saved_again(small_net())
    model = unpacked(data)
    buffer = model.buffers[model.subgraphs[0].tensors[1].buffer]
    assert data[buffer.offset : buffer.offset + buffer.size] == WEIGHTS.tobytes()
    assert run_on_litert(data, FEEDS)["y"].tolist() == RESULT
    assert [region.offset for region in opscope.annotate(data) if region.kind == "weights"] == [buffer.offset]
    with pytest.raises(opscope.OpscopeError, match="cut off"):
        opscope.load(data[: buffer.offset + 4])


@pytest.mark.parametrize(
    ("array", "stored"),
    [
        (np.array([-8, 7, -1], ml_dtypes.int4), b"\x78\x0f"),
        (np.array(["ab", "", "é"], object), struct.pack("<5i", 3, 20, 22, 22, 24) + "abé".encode()),
        (np.zeros((0, 2), np.int64), b""),
    ],
)
def test_packed_constants(array, stored):
    net = small_net()
    net.constant("odd", array)
    net.output("odd")
    model = unpacked(saved_again(net))
    found = model.buffers[model.subgraphs[0].tensors[-1].buffer].data
    assert (b"" if found is None else found.tobytes()) == stored


def test_zip_is_found_at_its_new_place_after_an_edit():
    file = io.BytesIO(opscope.serialize(small_net(), "tflite"))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    net = opscope.load(file.getvalue())
    net.insert("fc", "TANH")
    data = saved_again(net)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"
    assert struct.unpack_from("<I", data, len(data) - 6)[0] == data.index(b"PK\x01\x02")
    regions = {region.path: region for region in opscope.annotate(data)}
    assert bytes(regions["zip.members[0].contents"].value) == b"cat\ndog\n"
    assert all(region.kind != "unreached" for region in regions.values())


def test_signatures_follow_an_edit_and_other_subgraphs_are_kept():
    def sign(model):
        model.subgraphs.append(model.subgraphs[0])
        ends = [upstream.TensorMapT("features", 0)], [upstream.TensorMapT("scores", 3)]
        model.signatureDefs = [upstream.SignatureDefT(*ends, key, at) for at, key in enumerate(["first", "second"])]

    net = opscope.load(changed(small_net(), sign))
    net.rename_tensor("x", "renamed")
    net.set_constants({"w": 2 * WEIGHTS})
    net.output("fc")
    runner = interpreter(opscope.serialize(net, "tflite"))
    first, second = (runner.get_signature_runner(key)(features=FEEDS["x"]) for key in ("first", "second"))
    assert (sorted(first), first["scores"].tolist()) == (["fc", "scores"], [[2, 0, 20, 18]])
    assert second["scores"].tolist() == RESULT


def test_onnx_op_joins_a_tflite_net():
    net = opscope.load(opscope.serialize(small_net(), "tflite"))
    net.insert("fc", "Neg", name="minus")
    assert_agrees(net, FEEDS, run_on_litert(net, FEEDS))


@pytest.mark.parametrize("op", ["Tanh", "Relu"])
def test_activation_from_the_canvas_is_the_builtin_under_its_own_name(op):
    net = opscope.Net()
    x = net.input("input", (1, 2, 2, 1), "float32", quantization=opscope.Quantization(1), binding_id=0)
    net.output(net.add(op, x, name="activation"), "output", quantization=opscope.Quantization(4), binding_id=0)
    saved = opscope.load(opscope.serialize(net, "tflite"))
    assert [(node.name, node.op) for node in saved.nodes] == [("activation", op.upper())]
    assert (saved.inputs, saved.outputs) == (net.inputs, net.outputs)
    values, infos = f32([0, -5.3, 42, -42]).reshape(1, 2, 2, 1), []
    y = opscope.Session(saved).run({0: values}, before=lambda _, info: infos.append(info))["output"]
    np.testing.assert_allclose(y, np.tanh(values) if op == "Tanh" else np.maximum(values, 0), atol=1e-6)
    assert [info.type for info in infos] == ["UnaryOp"]


def test_variable_that_does_not_start_at_zero_is_refused():
    net, weights = opscope.Net(), lstm_weights()
    weights[17] = weights[17] + 1
    net.add("LSTM", net.input("x", (2, 3), "float32"), *weights, domain="tflite", name="cell")
    with pytest.raises(opscope.OpscopeError, match=r"'cell/output_state'.*always starts at zero"):
        opscope.serialize(net, "tflite")


def test_builder_knows_how_many_outputs_a_split_has_and_that_an_axis_is_int32():
    net = opscope.Net()
    for name in net.add("SPLIT", 1, net.input("x", (1, 4), "float32"), num_splits=4):
        net.output(name)
    assert [y.item() for y in run_on_litert(net, FEEDS).values()] == [1, -2, 3, -4]


def varied_net():
    rng, net = np.random.default_rng(0), opscope.Net(opset={"tflite": 1})
    weights = net.add("DENSIFY", f32(rng.integers(2, size=(4, 2, 2, 1))))
    x = net.add("CONV_2D", net.input("x", (1, 4, 4, 1), "float32"), weights, f32([0, 1, 2, 3]))
    x = net.add("MAX_POOL_2D", net.add("PAD", x, i32([[0, 0], [1, 0], [0, 1], [0, 0]])), stride_h=2, stride_w=2)
    x = net.add("RESHAPE", net.add("RESIZE_BILINEAR", x, [2, 3]), [1, -1, 4])
    x = net.add("STRIDED_SLICE", x, [0, 5], [1, 0], [1, -1])
    for name in net.add("TFLite_Detection_PostProcess", x, x, ANCHORS[:5], **DETECTOR):
        net.output(name)
    return net


def test_damaged_file_is_refused_or_runs():
    fates, count = Counter(), 400
    for turn, data in enumerate(mutations(opscope.serialize(varied_net(), "tflite"), count)):
        fates[outcome := fate(data)] += 1
        if turn % 10 == 0:
            assert bool(explored(data, "tflite")) == (outcome == "refused")
    assert min(fates["refused"], fates["loaded"], fates["ran"]) > count / 20


def test_damaged_flexbuffer_gives_a_map_or_nothing():
    values = {"count": 3, "name": "text", "sizes": [1, 2, 300], "scale": 0.5}
    data = bytes(flexbuffers.Dumps(values))
    assert read_map(data) == values | {"sizes": (1, 2, 300)}
    kinds = Counter(type(read_map(damaged)) for damaged in mutations(data, 2000))
    assert kinds.keys() == {dict, type(None)}


@pytest.mark.parametrize("op", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_new_convolution_without_a_bias_is_refused_since_litert_would_fail_on_it(op):
    net, w = opscope.Net(), np.ones((1, 2, 2, 1), np.float32)
    net.output(net.add(op, net.input("x", (1, 4, 4, 1), "float32"), w, stride_h=1, stride_w=1, name="bare"), "y")
    with pytest.raises(opscope.OpscopeError, match=r"node 'bare'.*bias"):
        opscope.serialize(net, "tflite")
