import numpy as np
import onnxruntime
import pytest

import opscope
from opscope.views.editor.catalogue import catalogue
from opscope_engine.ops import FORMAT_DOMAINS
from tests.views.editor.hand import Refused, end


def chain(hand, shape, *ops):
    hand.add("Input")
    hand.type("Tensor/shape", shape)
    return [hand.add(op) for op in ops]


def assert_onnxruntime_agrees(net):
    rng = np.random.default_rng(0)
    feeds = {name: rng.random(info.shape, np.float32) for name, info in net.inputs.items()}
    right = onnxruntime.InferenceSession(opscope.serialize(net, "onnx")).run(None, feeds)
    for got, expected in zip(opscope.Session(net, "reference").run(feeds).values(), right, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "op"),
    [
        *(
            ("1, 4, 6, 6", op)
            for op in ["Conv", "ConvTranspose", "MaxPool", "AveragePool", "BatchNormalization", "Resize"]
        ),
        *(
            ("1, 4, 6, 6", op)
            for op in ["InstanceNormalization", "GroupNormalization", "PRelu", "Pad", "Tile", "Slice", "LRN"]
        ),
        *(
            ("1, 4, 6, 6", op)
            for op in ["DepthToSpace", "SpaceToDepth", "Reshape", "Unsqueeze", "Split", "TopK", "Cast", "Concat"]
        ),
        *(
            ("2, 3, 5", op)
            for op in ["Conv", "MaxPool", "MatMul", "LayerNormalization", "LSTM", "GRU", "RNN", "CumSum"]
        ),
        ("1, 2, 4, 4, 4", "Conv"),
        ("2, 5", "Gemm"),
    ],
)
@pytest.mark.parametrize("attached", [True, False])
def test_a_new_op_works_once_it_has_its_input(hand_on, shape, op, attached):
    hand = hand_on()
    chain(hand, shape)
    node = hand.add(op, attach=attached)
    if not attached:
        hand.connect(("input", "input"), node, 0)
    hand.add("Output")
    assert hand.status["lacks"] == []
    assert_onnxruntime_agrees(hand.net)


def test_every_op_of_the_palette_can_be_added_has_a_form_and_can_be_saved(hand_on):
    hand = hand_on()
    entries = [entry for group in catalogue(hand.net) for entry in group["entries"] if "unavailable" not in entry]
    assert {"Conv", "If", "NMSKeep", "Input"} <= {entry["op"] for entry in entries}
    chain(hand, "1, 4, 6, 6")
    # The other formats have 500 more, which all take the same way through the canvas.
    foreign = [entry for entry in entries if entry["domain"] in FORMAT_DOMAINS]
    for entry in [entry for entry in entries if entry not in foreign] + foreign[::8]:
        hand.choose(("input", "input"))
        hand.add(entry["op"], domain=entry["domain"])
        assert hand.canvas._form["title"] == entry["op"]
        assert not opscope.diff(hand.net, opscope.load(opscope.serialize(hand.net)))
        hand.send("undo")


def test_layers_connected_from_the_end_get_their_weights_when_the_input_comes(hand_on):
    hand = hand_on()
    conv, *_ = [hand.add(op) for op in ("Conv", "Flatten", "Gemm", "Output")]
    assert [lack["text"] for lack in hand.status["lacks"]] == ["needs a connection to X, W", "needs a connection to B"]
    hand.connect(hand.add("Input"), conv)
    assert hand.net.constants["gemm/B"].shape == (8 * 32 * 32, 10)
    assert_onnxruntime_agrees(hand.net)


def test_filters_and_kernel_reshape_the_weights_and_untrained_layers_follow(hand_on):
    hand = hand_on()
    conv, *_ = chain(hand, "1, 3, 8, 8", "Conv", "Flatten", "Gemm", "Output")
    hand.choose(conv)
    hand.type("Size/filters", "5")
    hand.type("Size/kernel", "5")
    shapes = {name: array.shape for name, array in hand.net.constants.items()}
    assert shapes == {"conv/W": (5, 3, 5, 5), "conv/B": (5,), "gemm/B": (5 * 8 * 8, 10), "gemm/C": (10,)}
    hand.send("undo")
    assert hand.net.constants["conv/W"].shape == (5, 3, 3, 3)


def test_trained_weights_stay_and_the_connection_is_marked_with_the_reason(hand_on):
    net, weight = opscope.Net(), np.arange(6, dtype=np.float32).reshape(2, 3, 1, 1)
    net.output(net.add("Conv", net.input("x", (1, 3, 4, 4)), weight, name="conv"), "y")
    hand = hand_on(net)
    hand.choose(("input", "x"))
    hand.type("Tensor/shape", "1, 5, 4, 4")
    np.testing.assert_array_equal(net.constants["conv/W"], weight)
    assert [edge["tensors"] for edge in hand.scene["edges"] if edge.get("fault")] == [["x"]]
    assert "has 5 channels" in hand.boxes["node", "conv"]["problem"]
    hand.choose(("node", "conv"))
    hand.type("Size/Make weights that fit")
    assert (net.constants["conv/W"].shape, net.problems) == ((2, 5, 1, 1), {})


def test_an_op_dropped_on_a_wire_takes_that_wire_only_and_keeps_its_shape(hand_on):
    hand = hand_on()
    source, add = ("input", "input"), chain(hand, "1, 4, 6, 6", "Add")[0]
    hand.connect(source, add)
    hand.send("insert", op="Conv", domain="", at=[0, 40], tensor="input", into=end(add, 1))
    assert hand.net.nodes[-1].inputs == ("input", "conv")
    hand.send("insert", op="Conv", domain="", at=[0, 40], tensor="input", into=end(add, 0))
    assert hand.net.tensors["conv_1"].shape == (1, 4, 6, 6)


def test_slots_are_named_by_the_declaration_and_a_variadic_one_grows_and_shrinks(hand_on):
    hand = hand_on()
    [concat] = chain(hand, "1, 4, 6, 6", "Concat")
    pool = hand.add("MaxPool", attach=False)
    hand.connect(("input", "input"), pool)
    hand.connect(pool, concat, output=1)
    hand.connect(pool, concat)
    assert [name for name, _, _ in hand.boxes[concat]["ins"]] == ["inputs[0]", "inputs[1]", "inputs[2]", "inputs[3]"]
    assert [name for name, _, _ in hand.boxes[pool]["outs"]] == ["Y", "Indices"]
    hand.send("rewire", old=end(concat, 1), new=None)
    assert hand.net.nodes[-1].inputs == ("input", "maxpool")


def test_an_output_keeps_its_name_place_and_binding_when_it_is_wired_elsewhere(hand_on):
    hand = hand_on()
    relu, _, output = chain(hand, "2", "Relu", "Neg", "Output")
    hand.type("Tensor/binding id", "7")
    hand.choose(relu)
    hand.add("Abs")
    hand.add("Output")
    corner = hand.corners[output]
    hand.connect(relu, output)
    assert [(name, info.binding_id) for name, info in hand.net.outputs.items()] == [("output", 7), ("output_1", None)]
    assert opscope.Session(hand.net, "reference").run({"input": [-1, 2]})["output"].tolist() == [0, 2]
    assert hand.corners[output] == corner


def test_deleting_a_one_input_op_joins_its_neighbours(hand_on):
    hand = hand_on()
    _, conv, _ = chain(hand, "1, 3, 4, 4", "Relu", "Conv", "Neg")
    hand.choose(conv)
    hand.send("delete")
    assert [(node.op, node.inputs) for node in hand.net.nodes] == [("Relu", ("input",)), ("Neg", ("relu",))]
    assert not hand.net.constants


def test_a_constant_with_a_box_outlives_its_reader(hand_on):
    hand = hand_on()
    [add] = chain(hand, "2", "Add")
    constant = hand.add("Constant")
    hand.connect(constant, add)
    hand.choose(add)
    hand.send("delete")
    assert constant in hand.boxes


def test_a_paste_copies_weights_and_inner_wires_also_into_another_net(hand_on):
    hand, other = hand_on(), hand_on()
    hand.choose(*chain(hand, "1, 3, 4, 4", "Conv", "Relu"))
    hand.send("copy")
    hand.send("paste", at=None)
    copies = [(node.name, node.inputs) for node in hand.net.nodes[2:]]
    assert copies == [("conv_1", ("", "conv/W_1", "conv/B_1")), ("relu_1", ("conv_1",))]
    assert (
        abs(hand.corners["node", "conv_1"][0] - hand.corners["node", "conv"][0]) > hand.boxes["node", "conv"]["width"]
    )
    other.send("paste", at=[0, 0])
    np.testing.assert_array_equal(other.net.constants["conv/W"], hand.net.constants["conv/W"])


def test_a_wire_that_would_close_a_loop_is_refused(hand_on):
    hand = hand_on()
    relu, neg = chain(hand, "2", "Relu", "Neg")
    with pytest.raises(Refused, match="its own output"):
        hand.connect(neg, relu)
    assert hand.net.nodes[0].inputs == ("input",)


def test_a_weight_comes_from_typed_values_a_seed_a_file_or_a_variable(hand_on, monkeypatch):
    hand = hand_on()
    hand.add("Constant")

    def after(key, text):
        hand.type(key, text)
        return hand.net.constants["constant"]

    assert after("Values/values", "[[1, -2.5e-1], [.5 inf]]").tolist() == [[1, -0.25], [0.5, np.inf]]
    assert after("Values/values", "7").tolist() == [[7, 7], [7, 7]]
    hand.type("Values/initialiser", "normal")
    np.testing.assert_array_equal(after("Values/seed", "3"), np.float32(np.random.default_rng(3).normal(size=(2, 2))))
    np.save("w.npy", np.int8([1, 2, 3]))
    assert after("Values/.npy file", "w.npy").tobytes() == b"\1\2\3"
    monkeypatch.setattr("opscope.views.notebook_variables._variables", lambda: {"mine": np.eye(2)})
    assert after("Values/variable", "mine").tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("place", "key", "text", "reason"),
    [
        (("node", "conv"), "Attributes/strides", "1, two", "whole number, not 'two'"),
        (("node", "conv"), "Size/filters", "0", "from 1 up"),
        (("node", "conv"), "Size/filters", "999999999999", "over the limit"),
        (("node", "conv"), "Node/op", "Convv", "no op 'Convv'"),
        (("node", "conv"), "Node/name", "", "not empty"),
        (("input", "input"), "Tensor/shape", "1, -3", "from 0 up"),
        (("input", "input"), "Quantisation/scale", "1, 2", "do not fit"),
        (("constant", "constant"), "Values/values", "__import__('os')", "expected a number"),
        (("constant", "constant"), "Values/values", "[[1], [2, 3]]", "no array"),
        (("constant", "constant"), "Values/.npy file", "absent.npy", "cannot read"),
    ],
)
def test_a_field_refuses_bad_text_and_changes_nothing(hand_on, place, key, text, reason):
    hand = hand_on()
    chain(hand, "1, 3, 4, 4", "Conv", "Constant")
    before = hand.net.copy()
    hand.choose(place)
    with pytest.raises(Refused, match=reason):
        hand.type(key, text)
    assert not opscope.diff(before, hand.net)
