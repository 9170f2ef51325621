"""Files that are put together op by op, and damaged ones."""

import struct
from collections import Counter

import numpy as np
import pytest

import opscope
from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.formats.paddle import container
from opscope_engine.formats.paddle.program import KERNEL, Attr, Op, op_fields, op_of
from tests.formats.paddle.models import case
from tests.formats.paddle.onnx_cases import classifier
from tests.formats.paddle.op_cases import CASES
from tests.formats.test_mutations import explored, fate, low_tensor_limit, mutations  # noqa: F401 - a fixture

X = np.float32([[-1, 2, -3]])


def unary(op, source, target, **attrs):
    return Op(op, {"X": [source]}, {"Out": [target]}, attrs)


def file_of(*ops, fetched="y", bodies=()):
    """A file that is fed `x`."""
    variable = {"name": "x", "type": {"type": 7, "lod_tensor": {"tensor": {"data_type": 5, "dims": [1, 3]}}}}
    ops = [unary("feed", "feed", "x"), *ops, unary("fetch", fetched, "fetch")]
    blocks = [{"vars": [variable], "ops": list(map(op_fields, ops))}, *({"ops": [op_fields(op)]} for op in bodies)]
    return b"".join(container.framed(2, "v2.12", bytes(flat.build(container.program_schema(), {"blocks": blocks})), {}))


def ops_in(data, block=0):
    ops = next(container.sections(data)).root(data)["blocks"][block]["ops"]
    return [op for op in map(op_of, ops) if op.type not in ("feed", "fetch")]


def test_reused_variable_is_renamed_and_the_fetched_value_keeps_the_name():
    net = opscope.load(file_of(unary("relu", "x", "y"), unary("negative", "y", "x"), unary("square", "x", "y")))
    assert [(node.inputs, node.outputs) for node in net.nodes] == [
        (("x",), ("y#1",)),
        (("y#1",), ("x#2",)),
        (("x#2",), ("y",)),
    ]
    assert opscope.Session(net, backend="reference").run({"x": X})["y"].tolist() == [[0, 4, 0]]


STRANGERS = {
    "unknown op 'mystery'": Op(
        "mystery",
        {"B": ["a"], "A": ["x", "a"]},
        {"Z": ["y"]},
        {"n": Attr("LONG", 3), "flags": Attr("BOOLEANS", (1, 0))},
    ),
    "unknown attribute 'novelty'": unary("relu", "a", "y", novelty=Attr("FLOAT64", 0.1)),
    "unknown attribute 'fuse_with_relu'": unary("relu", "a", "y", fuse_with_relu=Attr("BOOLEAN", 1)),
    "unknown attribute 'input AxisTensor'": Op("concat", {"X": ["a", "a"], "AxisTensor": ["x"]}, {"Out": ["y"]}),
}


@pytest.mark.parametrize("reason", STRANGERS)
def test_unknown_thing_marks_its_node_runs_up_to_it_and_is_saved_unchanged(reason):
    stranger = STRANGERS[reason]
    stranger = Op(stranger.type, stranger.inputs, stranger.outputs, {**stranger.attrs, KERNEL: Attr("STRING", "a/b/1")})
    net = opscope.load(file_of(unary("relu", "x", "a"), stranger))
    assert list(net.problems) == ["y"]
    assert reason in net.problems["y"]
    steps = opscope.Session(net, backend="reference").steps({"x": X})
    assert next(steps).outputs["a"].tolist() == [[0, 2, 0]]
    with pytest.raises(opscope.OpscopeError, match="node 'y'"):
        next(steps)
    assert ops_in(opscope.serialize(opscope.load(opscope.serialize(net)), "nb"))[1] == stranger


def test_bookkeeping_is_not_shown_but_is_saved():
    notes = {
        "use_mkldnn": Attr("BOOLEAN", 1),
        "op_callstack": Attr("STRINGS", ("here",)),
        "X0_scale": Attr("FLOATS", (2.0,)),
    }
    net = opscope.load(file_of(unary("scale", "x", "y", bias=Attr("FLOAT", 0.0), **notes)))
    assert (net.nodes[0].attrs, net.problems) == ({"bias": 0.0}, {})
    assert notes.items() <= ops_in(opscope.serialize(net, "nb"))[0].attrs.items()


@pytest.mark.parametrize("name", ["fused_conv_arm_int16", "fused_conv_v27_meta1", "wild_mask_classifier_arm"])
def test_real_file_is_saved_with_all_its_attributes(name):
    data = case(name)[0].read_bytes()
    again = opscope.serialize(opscope.load(data), "nb")
    assert [(op.type, op.attrs) for op in ops_in(again)] == [(op.type, op.attrs) for op in ops_in(data)]


def test_loop_is_saved_with_its_body_until_the_net_is_rewired():
    loop, body = unary("while", "y", "y", sub_block=Attr("BLOCK", 1)), unary("square", "y", "y")
    net = opscope.load(file_of(unary("relu", "x", "y"), loop, bodies=[body]))
    data = opscope.serialize(net, "nb")
    assert (ops_in(data)[1], ops_in(data, block=1)) == (loop, [body])
    assert opscope.diff(net, opscope.load(data)) == []
    assert len(ops_in(opscope.serialize(net.cut(outputs=["y#1"]), "nb"))) == 1
    net.rename_tensor("x", "other")
    with pytest.raises(FormatError, match=r"node 'y' \(while\): its body"):
        opscope.serialize(net, "nb")


@pytest.mark.parametrize(
    ("op", "notes"),
    [
        ("calib/fp32_to_fp16/4/5/1", {"x_fp16": Attr("STRING", "fp16")}),
        ("layout/NCHW_to_ImageDefault/5/4/4", {"process_type": Attr("INT", 2)}),
    ],
)
def test_file_for_float16_or_a_gpu_runs_in_float32_and_saves_until_it_is_rewired(op, notes):
    conversion = Op(op.partition("/")[0], {"Input": ["x"]}, {"Out": ["y"]}, {KERNEL: Attr("STRING", op), **notes})
    net = opscope.load(file_of(conversion))
    np.testing.assert_array_equal(opscope.Session(net, backend="reference").run({"x": X})["y"], X, strict=True)
    assert ops_in(opscope.serialize(net, "nb")) == [conversion]
    net.insert("y", "Relu")
    with pytest.raises(FormatError, match=r"node 'y'.*float16 or an accelerator"):
        opscope.serialize(net, "nb")


def test_file_without_a_header_is_refused_with_the_remedy():
    with pytest.raises(FormatError, match=r"without a header.*Convert the model again"):
        opscope.load(struct.pack("<QiiQ", 1, 0, -1, 3) + bytes(64))


@pytest.mark.parametrize("size", [8, 20, 500, -3])
def test_file_that_is_cut_short_is_refused_with_the_place(size):
    with pytest.raises(FormatError, match=r"at byte .*cut short"):
        opscope.load(opscope.serialize(classifier()[0], "nb")[:size])


@pytest.mark.parametrize(("build", "count"), [(classifier, 160), (CASES["nms3_of_regions"].built, 120)])
def test_damaged_file_runs_or_is_refused(build, count):
    fates = Counter()
    for turn, data in enumerate(mutations(opscope.serialize(build()[0], "nb"), count)):
        fates[outcome := fate(data)] += 1
        if turn % 10 == 0 and container.recognises(data):
            assert bool(explored(data, "nb")) == (outcome == "refused")
        if turn % 10 == 1 and outcome == "ran":
            assert opscope.diff(opscope.load(opscope.serialize(net := opscope.load(data), "nb")), net) == []
    assert min(fates["refused"], fates["ran"]) > count / 10
