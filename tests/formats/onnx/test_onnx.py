import contextlib
import os

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import opscope
from tests.onnx_text import model_bytes

WEIGHTS = np.arange(600, dtype=np.float32).reshape(2, 300)
FEEDS = {"x": np.array([[1, 2]], np.float32)}


def product_net(weights=WEIGHTS):
    net = opscope.Net()
    net.output(net.add("MatMul", net.input("x", (1, 2)), net.constant("w", weights)), "y")
    return net


def product_model():
    return onnx.load_from_string(opscope.serialize(product_net(), format="onnx"))


def test_constants_are_tensors_and_nodes_get_names_and_run_order():
    net = opscope.load(
        model_bytes("""g (float[2] x) => (float[2] y) {
            [same] y = Add(b, two)
            [same] b = Neg(a)
            a = Abs(x)
            two = Constant<value_floats = [2.0, 2.0]>()
        }""")
    )
    assert [(node.name, node.op) for node in net.nodes] == [("a", "Abs"), ("b", "Neg"), ("same", "Add")]
    assert opscope.Session(net).run({"x": [1, -3]})["y"].tolist() == [1, -1]


def test_save_keeps_what_no_run_needs():
    model = product_model()
    model.producer_name, model.doc_string, model.model_version = "exporter", "about the model", 7
    model.opset_import.add(domain="custom", version=3)
    graph = model.graph
    graph.doc_string = graph.node[0].doc_string = graph.initializer[0].doc_string = graph.input[0].doc_string = "doc"
    for holder in (model, graph, graph.node[0], graph.output[0]):
        holder.metadata_props.add(key="labels", value="cat,dog")
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    odd = helper.make_node(
        "Odd", ["y", ""], ["many"], "odd", domain="custom", raw=b"\xff\0", tiny=2.6e-7, table=[graph.initializer[0]]
    )
    odd.attribute[1].tensors[0].ClearField("name")
    odd.attribute[1].tensors[0].ClearField("doc_string")
    odd.attribute.append(helper.make_attribute("none", [], attr_type=onnx.AttributeProto.FLOATS))
    odd.attribute.append(helper.make_attribute("kind", graph.input[0].type, doc_string="a type"))
    graph.node.append(odd)
    graph.output.append(helper.make_tensor_sequence_value_info("many", TensorProto.FLOAT, [2]))

    net = opscope.load(model.SerializeToString())
    assert net.metadata == {"labels": "cat,dog"}
    assert onnx.load_from_string(opscope.serialize(net, format="onnx")) == model


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("kind", ["FLOAT16", "BFLOAT16", "DOUBLE", "BOOL", "UINT64", "INT4", "FLOAT8E4M3FN", "STRING"])
def test_weights_of_every_dtype_survive(kind, external, tmp_path):
    values = np.arange(3001) % 5
    array = (
        values.astype(str).astype(object)
        if kind == "STRING"
        else values.astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, kind)))
    )
    net = opscope.Net()
    net.output(net.constant("w", array))
    opscope.save(net, tmp_path / "m.onnx", external_data=external)
    np.testing.assert_array_equal(opscope.load(tmp_path / "m.onnx").constants["w"], array, strict=True)
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load(tmp_path / "m.onnx").graph.initializer[0]), array)


def test_sparse_weights_are_filled_in():
    model = product_model()
    del model.graph.initializer[:]
    values, indices = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.array([1, 300]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 300]))
    assert opscope.Session(opscope.load(model.SerializeToString())).run(FEEDS)["y"][0, :3].tolist() == [14, 5, 0]


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(product_model(), path, save_as_external_data=True, location="weights.bin")
    return path


def test_external_weights_are_read_from_beside_the_model(external):
    np.testing.assert_array_equal(opscope.load(external).constants["w"], WEIGHTS)
    with pytest.raises(opscope.OpscopeError, match="by its path"):
        opscope.load(external.read_bytes())


def test_external_weights_are_found_in_a_cache_of_links(external, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for file in external.parent.iterdir():
        (tmp_path / "snapshot" / file.name).symlink_to(file)
    np.testing.assert_array_equal(opscope.load(tmp_path / "snapshot" / "m.onnx").constants["w"], WEIGHTS)


def test_missing_or_short_weight_file_is_named(external):
    weights = external.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(opscope.OpscopeError, match=r"'w'.*weights\.bin.*cut off"):
        opscope.load(external)
    weights.unlink()
    with pytest.raises(opscope.OpscopeError, match=r"'w'.*weights\.bin.*missing"):
        opscope.load(external)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_weights_cannot_lie_outside_the_models_folder(external, tmp_path, way):
    outside = external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    external.with_name("link").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = {"relative": "../weights.bin", "absolute": str(outside)}.get(
        way, "link"
    )
    external.write_bytes(model.SerializeToString())
    with pytest.raises(opscope.OpscopeError, match="outside the model's folder"):
        opscope.load(external)


def test_saving_again_leaves_the_weights_of_a_copy_alone(tmp_path):
    path, copy = tmp_path / "m.onnx", tmp_path / "copy.onnx"
    opscope.save(product_net(), path, external_data=True)
    assert path.stat().st_size < WEIGHTS.nbytes
    copy.write_bytes(path.read_bytes())
    opscope.save(product_net(-WEIGHTS), path, external_data=True)
    for file, weights in ((copy, WEIGHTS), (path, -WEIGHTS)):
        np.testing.assert_array_equal(onnxruntime.InferenceSession(file).run(None, FEEDS)[0], FEEDS["x"] @ weights)


def test_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "m.onnx"
    path.write_bytes(b"old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(opscope.OpscopeError, match="No space left"):
        opscope.save(product_net(), path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("m.onnx", b"old")]


@pytest.mark.parametrize(("name", "cause"), [("m.txt", "expected .*'onnx'"), ("no/m.onnx", "folder does not exist")])
def test_bad_place_to_save_is_refused(tmp_path, name, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        opscope.save(product_net(), tmp_path / name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no file"),
        (b"", "empty"),
        (b"<!DOCTYPE html><html></html>", "HTML page"),
        (b"\x89PNG\r\n\x1a\n" + bytes(64), "PNG"),
        (numpy_helper.from_array(WEIGHTS).SerializeToString(), "begins with"),
    ],
    ids=["missing", "empty", "page", "picture", "tensor"],
)
def test_file_that_is_no_model_is_refused_with_what_was_expected(tmp_path, content, cause):
    path = tmp_path / "m.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(opscope.OpscopeError, match=cause) as raised:
        opscope.load(path)
    assert "m.onnx" in str(raised.value)
    assert "expected an ONNX, TFLite" in str(raised.value)


def test_every_cut_of_a_file_is_called_cut_off():
    data = opscope.serialize(product_net(WEIGHTS[:, :3]), format="onnx")
    for length in range(1, len(data)):
        with pytest.raises(opscope.OpscopeError, match="cut off"):
            opscope.load(data[:length])


def test_damaged_file_runs_or_raises_our_error():
    data = model_bytes("""g (float[1,1,4,4] x) => (float[1,8] y)
            <float[2,1,3,3] w = {1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7,8,9},
            int64[2] to = {1, -1}> {
        a = Conv<pads = [1, 1, 1, 1], strides = [1, 1]>(x, w)
        b = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        c = Reshape(b, to)
        y = Softmax<axis = 1>(c)
    }""")
    rng, ran = np.random.default_rng(0), 0
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.choice([0, 1, 2, 3, 7, 127, 128, 255])
        with contextlib.suppress(opscope.OpscopeError):
            net = opscope.load(damaged)
            opscope.serialize(net, format="onnx")
            opscope.Session(net).run({"x": np.ones((1, 1, 4, 4), np.float32)})
            ran += 1
    assert 100 < ran < 1400


def test_initializer_may_be_repeated_but_not_contradicted():
    model = product_model()
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    np.testing.assert_array_equal(opscope.load(model.SerializeToString()).constants["w"], WEIGHTS)
    model.graph.initializer.append(numpy_helper.from_array(-WEIGHTS, "w"))
    with pytest.raises(opscope.OpscopeError, match="two different initializers named 'w'"):
        opscope.load(model.SerializeToString())
