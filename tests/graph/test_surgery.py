import numpy as np
import pytest

import opscope
from opscope_engine.graph.editing import observe, one_change, place
from opscope_engine.graph.structure import parts_of
from opscope_engine.runtime import seeded_feeds
from tests.corpus import load_case
from tests.one_op import run_onnxruntime


@pytest.fixture
def net():
    """y = relu(2x) + 2x"""
    net = opscope.Net()
    double = net.add("Mul", net.input("x", (2,)), net.constant("two", 2.0), name="double")
    net.output(net.add("Add", net.add("Relu", double, name="relu"), double, name="sum"), "y")
    return net


def results(net, **feeds):
    feeds = {name: np.float32(values) for name, values in (feeds or {"x": [1, -2]}).items()}
    ours = {name: array.tolist() for name, array in opscope.Session(net).run(feeds).items()}
    theirs = run_onnxruntime(opscope.serialize(net, format="onnx"), feeds)
    assert list(ours.values()) == [array.tolist() for array in theirs]
    return ours


def test_cut_keeps_what_lies_between_and_leaves_the_net_alone(net):
    assert results(net.cut(outputs=["relu"])) == {"relu": [2, 0]}
    assert results(net.cut(inputs=["double"]), double=[3, -3]) == {"y": [6, -3]}
    assert results(net.cut(inputs=["relu"]), relu=[10, 10], x=[1, 2]) == {"y": [12, 14]}
    assert not net.cut(inputs=["double"], outputs=["relu"]).constants
    assert results(net) == {"y": [4, -4]}


def test_cut_at_one_output_of_a_node_that_is_needed_for_another():
    net = opscope.Net()
    left, right = net.add("Split", net.input("x", (2,)), num_outputs=2, outputs=["left", "right"])
    net.output(net.add("Sub", left, right), "y")
    assert results(net.cut(inputs=["left"]), left=[10], x=[1, 2]) == {"y": [8]}


@pytest.mark.parametrize(
    ("tensor", "readers", "right"),
    [
        ("double", None, [-2, 8]),
        ("double", ["relu"], [2, 0]),
        ("x", None, [-2, 8]),
        ("y", None, [-4, 4]),
        ("y", [], [-4, 4]),
    ],
)
def test_inserted_node_serves_the_chosen_readers_and_outputs_keep_their_names(net, tensor, readers, right):
    net.insert(tensor, "Mul", -1, readers=readers)
    assert results(net) == {"y": right}


def test_removed_node_joins_its_neighbours_and_takes_its_weights_along(net):
    net.remove("double")
    assert (results(net), dict(net.constants)) == ({"y": [2, -2]}, {})
    net.insert("y", "Neg", name="last")
    net.remove("last")
    assert results(net) == {"y": [2, -2]}


def test_removed_node_with_two_inputs_leaves_the_output_waiting(net):
    net.remove("sum")
    assert list(net.outputs) == ["y"]
    with pytest.raises(opscope.OpscopeError, match="output 'y'"):
        results(net)
    net.output("relu", "y")
    assert results(net) == {"y": [2, 0]}


def test_replace_set_attrs_and_set_constants_change_the_result(net):
    net.replace("relu", "LeakyRelu", alpha=0.5)
    assert results(net) == {"y": [4, -6]}
    net.set_attrs("relu", alpha=0.25)
    net.set_constants({"two": [4, 2]})
    assert results(net) == {"y": [8, -5]}


def test_connect_reorders_nodes_but_makes_no_cycle(net):
    late = net.add("Neg", "x")
    net.connect("relu", "X", late)
    assert results(net) == {"y": [2, -2]}
    with pytest.raises(opscope.OpscopeError, match=r"node 'relu'.*its own output"):
        net.connect("relu", 0, "y", check=False)


def test_unfinished_node_is_refused_unless_unchecked_and_then_marked(net):
    with pytest.raises(opscope.OpscopeError, match="required"):
        net.connect("sum", 1, None)
    net.connect("sum", 1, None, check=False)
    assert list(net.problems) == ["sum"]
    net.connect("sum", 1, [1, 1])
    assert (net.problems, results(net)) == ({}, {"y": [3, 1]})


def test_shapes_that_the_file_stated_do_not_outlive_an_edit(net):
    net = opscope.load(opscope.serialize(net, format="onnx"))
    net.set_tensor("x", shape=("n",))
    assert opscope.load(opscope.serialize(net, format="onnx")).outputs["y"].shape == ("n",)
    assert parts_of(opscope.load(opscope.serialize(net, format="onnx"))).declared["y"].shape == ("n",)
    assert results(net, x=[1, 2, 3]) == {"y": [4, 8, 12]}


def test_observer_hears_once_of_a_group_of_edits_and_never_of_a_failed_one(net):
    heard, before = [], net.copy()
    observe(net, lambda: heard.append(len(net.nodes)))

    def half_right():
        with one_change(net):
            net.remove("relu")
            net.remove("nothing")

    with pytest.raises(opscope.OpscopeError):
        half_right()
    assert (heard, opscope.diff(before, net)) == ([], [])
    with one_change(net):
        net.add("Neg", net.add("Neg", "x"))
    assert heard == [5]


def test_subgraph_is_edited_through_a_copy():
    net = opscope.Net()
    x, branch = net.input("x", (2,)), opscope.Net("branch", outer=net)
    branch.output(branch.add("Neg", x, name="inner"))
    net.output(net.add("If", np.array(True), then_branch=branch, else_branch=branch, name="if"), "y")
    held = net.nodes[0].attrs["then_branch"]
    with pytest.raises(opscope.OpscopeError, match="copy"):
        held.replace("inner", "Abs")
    twin = held.copy()
    twin.replace("inner", "Abs")
    net.set_attrs("if", then_branch=twin)
    assert results(net) == {"y": [1, 2]}


def test_binding_ids_scales_and_positions_survive_onnx():
    net = opscope.Net()
    x = net.input("input", (2,), quantization=opscope.Quantization(2.6e-7), binding_id=0)
    net.output(
        net.add("Relu", x, name="relu"), "output", quantization=opscope.Quantization([4, 5], [0, 1], 0), binding_id=0
    )
    place(net, {("node", "relu"): (1.5, -2)})
    again = opscope.load(opscope.serialize(net, format="onnx"))
    assert again.inputs["input"].quantization.scale == (2.6e-7,)
    assert again.outputs == net.outputs
    assert parts_of(again).positions == {("node", "relu"): (1.5, -2)}
    for key in (0, "0", "input"):
        outputs = opscope.Session(again).run({key: [1, -1]})
        assert list(outputs) == ["output"]
        assert outputs[0].tolist() == outputs["0"].tolist() == [1, 0]
    with pytest.raises(opscope.OpscopeError, match="'input' has it"):
        net.input("other", (), binding_id=0)


@pytest.mark.parametrize(
    ("name", "shape", "fed"),
    [
        ("fastestdet", ("batch", 3, 352, 352), (2, 3, 352, 352)),
        ("fastestdet", (1, 3, 96, 160), (1, 3, 96, 160)),
        ("fastestdet", ("batch", 3, "height", "width"), (2, 3, 96, 160)),
        ("mnist", (3, 1, 28, 28), (3, 1, 28, 28)),
        ("yolox_nano_nms", ("batch", 3, "height", "width"), (2, 3, 64, 96)),
    ],
)
def test_mended_model_gives_each_sample_what_it_gets_alone(name, shape, fed):
    net = opscope.load(load_case(f"corpus/onnx/{name}")[0])
    if name == "yolox_nano_nms":
        net = net.cut(outputs=[next(node for node in net.nodes if node.name.startswith("post/")).inputs[0]])
    [input_name], original = net.inputs, net.copy()
    net.set_tensor(input_name, shape=shape)
    mends = net.mends()
    assert mends
    for mend in mends:
        mend.apply()
    assert (net.problems, net.mends()) == ({}, [])
    batch = np.random.default_rng(0).random(fed, np.float32)
    [together] = run_onnxruntime(opscope.serialize(net, format="onnx"), {input_name: batch})
    [ours] = opscope.Session(net).run({input_name: batch}).values()
    np.testing.assert_allclose(ours, together, atol=1e-3)
    assert len(together) == len(batch)
    if fed[1:] == original.inputs[input_name].shape[1:]:
        [alone] = run_onnxruntime(opscope.serialize(original, format="onnx"), {input_name: batch[-1:]})
        np.testing.assert_allclose(together[-1:], alone, atol=1e-4)


def test_resize_with_fixed_sizes_is_mended_to_keep_its_factor():
    net = opscope.Net()
    net.output(net.add("Resize", net.input("x", (1, 1, 2, 2)), None, None, [1, 1, 4, 4], name="up"), "y")
    net.set_tensor("x", shape=("n", 1, "h", 3))
    [mend] = net.mends()
    assert "'up'" in mend.description
    mend.apply()
    x = np.arange(6).reshape(2, 1, 1, 3)
    assert results(net, x=x) == {"y": x.repeat(2, 2).repeat(2, 3).tolist()}


def test_mend_is_still_offered_after_a_save():
    net = opscope.Net()
    net.output(net.add("Reshape", net.input("x", (1, 2, 3)), [1, 6]), "y")
    net.set_tensor("x", shape=(4, 2, 3))
    net = opscope.load(opscope.serialize(net, format="onnx"))
    net.mends()[0].apply()
    assert opscope.Session(net).run(seeded_feeds(net)[0])["y"].shape == (4, 6)


def test_mended_sizes_stay_formulas_that_later_nodes_can_simplify():
    net = opscope.Net()
    pairs = net.add("Reshape", net.input("x", (1, 6, 5)), [3, 2, 5])
    net.output(pairs, "y")
    net.set_tensor("x", shape=("n", 6, "w"))
    for mend in net.mends():
        mend.apply()
    assert net.outputs["y"].shape == ("3*n", 2, "w")
