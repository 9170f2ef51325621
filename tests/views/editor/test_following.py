"""Views follow the edits of their net, and keep still what an edit does not touch."""

import gc
import weakref

import numpy as np
import pytest

import opscope
from opscope.views.editor.placement import arrangement
from opscope_engine.graph.editing import place
from tests.corpus import shared_path
from tests.views.editor.hand import end
from tests.views.graph.scenes import scene_in


def small_net():
    net = opscope.Net()
    net.output(net.add("Neg", net.add("Abs", net.input("x", (3,)), name="abs"), name="neg"), "y")
    return net


def corners_in(view):
    return {box["name"]: (box["x"], box["y"]) for box in scene_in(view)["boxes"]}


def test_edits_of_a_real_model_move_nothing_else_and_lay_nothing_out(hand_on, monkeypatch):
    hand = hand_on(shared_path("corpus/onnx/yolox_nano_nms") / "model.onnx")
    before, wires = hand.corners, len(hand.scene["edges"])
    monkeypatch.setattr(arrangement, "lay_out", None)
    hand.send("insert", op="Relu", domain="", at=[0, 900], tensor="1082", into=end(("node", "Conv_344")))
    hand.net.insert("1447", "Tanh", name="from_python")
    hand.choose(("node", "Conv_347"))
    hand.send("delete")
    hand.net.rename("Conv_348", "renamed")
    after = hand.corners
    assert after["node", "renamed"] == before["node", "Conv_348"]
    assert all(after[place] == corner for place, corner in before.items() if place[1] not in ("Conv_347", "Conv_348"))
    assert len(hand.scene["edges"]) == wires + 1
    boxes = hand.scene["boxes"]
    for new in (hand.boxes["node", "relu"], hand.boxes["node", "from_python"]):
        touched = [box for box in boxes if abs(box["x"] - new["x"]) < 116 and abs(box["y"] - new["y"]) < 20]
        assert touched == [new]


def test_a_graph_view_follows_python_and_keeps_its_boxes_still():
    net = small_net()
    view = opscope.GraphView(net)
    view.select("neg")
    before = corners_in(view)
    net.insert("abs", "Exp", name="exp")
    net.remove("neg")
    after = corners_in(view)
    assert (after.keys(), after["abs"], after["y"]) == ({"x", "abs", "exp", "y"}, before["abs"], before["y"])
    assert "Selected" not in repr(view)


def test_a_loop_of_edits_is_drawn_a_few_times_and_ends_up_to_date():
    net = opscope.Net()
    view, x = opscope.GraphView(net), net.input("x", (1,))
    for _ in range(300):
        x = net.add("Relu", x)
    assert "300 nodes" in repr(view)
    assert scene_in(view)["version"] < 100


def test_a_net_does_not_keep_a_closed_view_alive():
    net = small_net()
    view = opscope.GraphView(net)
    view.close()
    document = weakref.ref(view._document)
    del view
    gc.collect()
    assert document() is None


def test_a_run_under_way_restarts_after_an_edit_and_says_so():
    net = small_net()
    stepper = opscope.Stepper(net, {"x": np.float32([-1, 2, -3])}, backend="reference")
    stepper.step()
    place(net, {("node", "neg"): (5, 5)})
    assert stepper.position[0] == "after"
    net.replace("neg", "Sqrt")
    assert (stepper.position[0], stepper.position[1].name) == ("before", "abs")
    assert "Restarted: the net was edited" in repr(stepper)
    stepper.run()
    np.testing.assert_allclose(stepper.tensor("y"), np.sqrt([1, 2, 3]), rtol=1e-6)
    stepper.close()


def test_seeded_feeds_follow_an_input_and_a_given_feed_returns_when_it_fits_again(hand_on):
    hand = hand_on(small_net(), {"x": np.float32([-1, 2, -3])})
    hand.net.set_tensor("x", shape=(2, 2))
    assert hand.builder.stepper.tensor("x").shape == (2, 2)
    assert "The feed 'x' is set aside" in repr(hand.builder)
    hand.send("undo")
    assert hand.builder.stepper.tensor("x").tolist() == [-1, 2, -3]


def test_a_feed_waits_for_the_input_that_is_yet_to_be_built(hand_on):
    hand = hand_on(None, {"input": np.float32([5, 6])})
    hand.add("Input")
    hand.type("Tensor/shape", "2")
    assert hand.builder.stepper.tensor("input").tolist() == [5, 6]
    with pytest.raises(opscope.OpscopeError, match="no input 'typo'"):
        opscope.Builder(small_net(), {"typo": [1]})


def test_a_restart_leaves_the_selection_and_the_camera_alone(hand_on):
    hand = hand_on(small_net())
    hand.choose(("node", "neg"))
    hand.type("Node/op", "Relu")
    focus = hand.canvas._marks["focusCount"]
    assert hand.builder.stepper.status == "paused"
    assert (hand.canvas._form["title"], hand.canvas._marks["focusCount"]) == ("Relu", focus)


def test_a_workbench_shows_the_edits_made_in_its_edit_mode():
    bench = opscope.Workbench(small_net(), backend="reference")
    bench.editing = True
    bench.net.insert("abs", "Exp", name="exp")
    assert "Abs Exp Neg" in repr(bench)
    bench.editing = False
    assert "exp" in corners_in(bench.graph)
    bench.close()


def test_mends_are_offered_after_a_change_of_shape_and_one_command_makes_them(hand_on):
    net = opscope.Net()
    net.output(net.add("Reshape", net.input("x", (1, 2, 3)), [1, 6], name="flat"), "y")
    hand = hand_on(net)
    hand.choose(("input", "x"))
    hand.type("Tensor/shape", "batch, 2, 3")
    assert [mend["node"] for mend in hand.canvas._mends] == ["flat"]
    hand.send("mend", node="flat")
    assert (net.outputs["y"].shape, hand.canvas._mends) == (("batch", 6), [])


def test_the_repr_and_the_picture_are_the_same_every_time(hand_on):
    def shown():
        hand = hand_on()
        for op in ("Input", "Conv", "Add"):
            hand.add(op)
        bundle = hand.builder._repr_mimebundle_()
        return bundle["text/plain"], bundle["image/png"]

    text, picture = shown()
    assert shown() == (text, picture)
    assert "to do: 'add': needs a connection to B" in text


def test_an_edit_sends_the_browser_only_what_has_changed(hand_on):
    net = opscope.Net()
    x = net.input("x", (1,))
    for number in range(60):
        x = net.add("Relu", x, name=f"relu{number}")
    hand = hand_on(net)
    base = hand.canvas._scene
    net.remove("relu1")
    assert hand.canvas._scene == base
    assert len(hand.canvas._patch) < len(base) / 5
    assert [box.get("first") for box in hand.scene["boxes"]] == [None, *range(59)]
    assert [(edge["from"], edge["to"]) for edge in hand.scene["edges"]] == [(at, at + 1) for at in range(59)]
