"""Slips that a user makes in Python: each works as meant, or is refused with its cause."""

import copy
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import opscope
import opscope_engine
from tests.onnx_text import model_bytes


@pytest.fixture
def net():
    net = opscope.Net()
    total = net.add("Add", net.input("x", (3,)), net.constant("w", [1.0, 2.0, 3.0]), name="sum")
    net.output(net.add("Elu", total, name="elu", alpha=0.5), "y")
    return net


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda net: net.add("Concat", ["x", "w"], axis=0), "as an argument of its own"),
        (lambda net: net.nodes[1].attrs.update(alpha=2.0), "set_attrs"),
        (lambda net: net.set_tensor("sum", shape=(9, 9)), r"is float32 \[3\], so it cannot be"),
        (lambda net: net.set_tensor("w", dtype="int8"), "set_constants"),
        (lambda net: net.set_constants([("w", 1)]), "takes a mapping"),
        (lambda net: net.cut(outputs=0), "outputs= takes a list of names"),
        (lambda net: net.insert("sum", "Neg", readers=1), "readers= takes a list of names"),
        (lambda net: net.input("z", {3, 4}), "a shape is a sequence"),
        (lambda net: net.remove(np.ones(2)), "the name of a node"),
        (lambda net: net.output("sum", np.ones(2)), "the name of an output"),
        (lambda net: opscope.Net(outer="net"), "outer= takes the Net"),
        (lambda net: opscope.save(net, "\ud800.onnx"), "no file here can be named"),
    ],
)
def test_slip_is_refused_and_changes_nothing(net, slip, cause):
    before = opscope.serialize(net)
    with pytest.raises(opscope.OpscopeError, match=cause):
        slip(net)
    assert opscope.serialize(net) == before


def test_numpys_numbers_and_strings_serve_as_pythons():
    net = opscope.Net(opset=np.int64(13))
    left, _ = net.add("Split", np.str_(net.input("x", (4,))), outputs=np.int64(2))
    net.output(net.add("Neg", "x", name="neg"))
    net.connect("neg", np.int64(0), left)
    assert opscope.diff(net, opscope.load(opscope.serialize(net))) == []
    assert opscope.Session(net, "reference", np.int64(1)).run({"x": [1, 2, 3, 4]})["neg"].tolist() == [-1, -2]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_clones_keep_weights_read_only_and_sessions_running(net, clone):
    assert not clone(net).constants["w"].flags.writeable
    assert clone(net).nodes[1].attrs == {"alpha": 0.5}
    session = opscope.Session(net, "reference")
    session.run({"x": [0, 0, 0]})
    assert clone(session).run({"x": [1, 1, 1]})["y"].tolist() == [2, 3, 4]


def test_unknown_op_brings_an_import_of_its_domain(net):
    net.add("Gelu", "x", domain="com.microsoft", check=False)
    onnx.checker.check_model(opscope.serialize(net, "onnx"))


def test_diff_sees_a_change_in_an_attribute_of_a_kind_that_only_onnx_knows():
    def optional_of(element):
        model = onnx.load_from_string(model_bytes("g () => (bool y) { o = Optional()  y = OptionalHasElement(o) }"))
        kind = onnx.helper.make_tensor_type_proto(element, [1])
        model.graph.node[0].attribute.append(onnx.helper.make_attribute("type", kind))
        return opscope.load(model.SerializeToString())

    assert opscope.diff(optional_of(1), optional_of(1)) == []
    assert [change.name for change in opscope.diff(optional_of(1), optional_of(7))] == ["o"]


def test_type_of_a_sequence_input_is_kept_or_the_save_is_refused():
    data = model_bytes("g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }")
    net, rebuilt = opscope.load(data), {}
    exec(opscope.to_python(net), rebuilt)
    saved = onnx.load_from_string(opscope.serialize(rebuilt["net"], "onnx"))
    assert saved.graph.input == onnx.load_from_string(data).graph.input
    net.rename_tensor("x", "z")
    assert onnx.load_from_string(opscope.serialize(net, "onnx")).graph.input[0].type == saved.graph.input[0].type
    net = opscope.load(model_bytes("g (map(int64, float[2]) x) => (int64 y) { y = Size(x) }"))
    net.rename_tensor("x", "z")
    with pytest.raises(opscope.OpscopeError, match="'z' would have no type"):
        opscope.serialize(net, "onnx")


def test_keep_takes_the_name_that_add_returned_after_output_renamed_it(net):
    results = opscope.Session(net, "reference").run({"x": [1, 1, 1]}, keep=["elu"])
    assert {name: array.tolist() for name, array in results.items()} == {"y": [2, 3, 4], "elu": [2, 3, 4]}


def test_mend_for_a_shape_that_the_net_no_longer_has_is_refused():
    net = opscope.Net()
    net.output(net.add("Reshape", net.input("x", (2, 3)), [6]), "y")
    net.set_tensor("x", shape=(4, 3))
    [mend] = net.mends()
    net.set_tensor("x", shape=(2, 3))
    with pytest.raises(opscope.OpscopeError, match=r"call mends\(\) again"):
        mend.apply()
    assert net.outputs["y"].shape == (6,)


def test_annotate_with_the_schema_of_another_format_is_not_called_sound(net):
    schema = next(Path(opscope_engine.__file__).parent.rglob("opsn.bfbs"))
    data = opscope.serialize(net)
    assert not opscope.annotate(data, schema).damage
    assert [fault.offset for fault in opscope.annotate(data.replace(b"OPSN", b"TFL3", 1), schema).damage] == [4]
