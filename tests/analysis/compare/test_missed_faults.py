"""Faults that are easy to excuse, and what is said when no node is at fault."""

import numpy as np
import pytest

import opscope
from benchmarks.verdict.subjects import crop
from benchmarks.verdict.tools import TOOLS
from opscope.views.compare.messages import mending_message
from opscope_engine.analysis.compare import Comparer, Options
from tests.analysis.compare.nets import FEEDS, classifier, compare, dumped, random, scaled
from tests.corpus import load_case, shared_path


def perceptron(last):
    net = opscope.Net()
    x = net.add("MatMul", net.input("x", (1, 8), "float32"), random(8, 16), name="first", outputs=["fc1"])
    x = net.add("Relu", x, name="relu", outputs=["act"])
    net.output(net.add("MatMul", x, last, name="last"), "logits")
    return net


def test_a_wrong_last_layer_pairs_with_the_leftover_dump():
    weights, feeds = random(16, 10, seed=1), {"x": random(1, 8, seed=2)}
    dumps = dumped(perceptron(weights), feeds)
    dumps["fc2"] = dumps.pop("logits")
    assert compare(perceptron(weights), feeds, dumps).ok
    report = compare(perceptron(weights[:, ::-1]), feeds, dumps)
    assert (report.suspects, report.results[0].changed) == (["last"], True)


def layer_norm(scales):
    """In the nodes that exporters write, with each tensor that has a scale quantised."""
    net = opscope.Net()

    def add(op, name, *inputs, **attrs):
        x = net.add(op, *inputs, name=name, outputs=[f"{name}:{'q' if scales else 'f'}"], **attrs)
        if name in scales:
            scale = np.float32(scales[name]), np.uint8(0)
            x = net.add("DequantizeLinear", net.add("QuantizeLinear", x, *scale), *scale)
        return x

    x = net.input("x", (16, 64), "float32")
    if not scales:
        x = net.add("LayerNormalization", x, np.ones(64, np.float32), name="norm")
    else:
        centred = add("Sub", "centre", x, add("ReduceMean", "mean", x, np.array([-1])))
        variance = add("ReduceMean", "variance", add("Mul", "square", centred, centred), np.array([-1]))
        x = add("Div", "divide", centred, add("Sqrt", "root", add("Add", "pad", variance, np.float32(1e-5))))
    net.output(net.add("MatMul", x, random(64, 8), name="head"), "y")
    return net


def test_an_error_of_the_size_of_the_signal_is_never_put_down_to_rounding():
    x = random(16, 64, seed=1)
    assert compare(layer_norm({"square": 16 / 255}), {"x": x}, layer_norm({})).ok
    # One outlier in calibration leaves the squares a level or two, as in DistilBERT.
    report = compare(layer_norm({"square": 8}), {"x": x}, layer_norm({}))
    assert report.finding("divide").own.sqnr < 6
    assert "square" in report.suspects
    assert "head" not in report.suspects


def test_negated_int8_weights_are_found_on_every_picture():
    net = opscope.load(shared_path("corpus/tflite/resnet8_int8/model.tflite"))
    convolutions = [node for node in net.nodes if node.op == "CONV_2D"]
    for seed, node in enumerate(convolutions):
        faulty = net.copy()
        faulty.set_constants({node.inputs[1]: -net.constants[node.inputs[1]]})
        feeds = {"input_1_int8": (crop(seed, 32, 32)[None] - 128).astype(np.int8)}
        assert compare(faulty, feeds, shared_path("corpus/tflite/resnet8_float/model.tflite")).suspects == [node.name]


def test_nothing_is_mended_that_was_not_wrong_or_is_wrong_still():
    sound = compare(classifier(), FEEDS, classifier()).mend("pool")
    assert (sound.mended, sound.still_wrong) == (False, ())
    assert "agreed already" in repr(sound)
    assert "agreed already" in mending_message(sound)["text"]
    report = compare(scaled(classifier(), "block/conv", -1), FEEDS, classifier())
    assert not report.mend("image").mended
    assert not report.mend("head/softmax").mended
    assert report.mend().mended


def test_nothing_is_mended_where_no_output_can_be_compared():
    dumps = {name: array for name, array in dumped(classifier()).items() if name.startswith("stem")}
    mending = compare(scaled(scaled(classifier(), "stem/conv", 2), "head/dense", -1), FEEDS, dumps).mend()
    assert (mending.mended, mending.still_wrong) == (False, ())
    assert "no output could be compared" in repr(mending)
    assert "no output could be compared" in mending_message(mending)["text"]


def test_an_output_that_is_put_in_hides_no_earlier_fault():
    last = classifier()
    last.set_attrs("head/softmax", axis=0)
    assert compare(last, FEEDS, classifier()).mend("head/softmax").mended
    report = compare(scaled(last, "block/conv", -1), FEEDS, classifier())
    assert report.mend("head/softmax").still_wrong == ("head/softmax:0",)
    assert report.mend().mended


def test_a_net_that_lacks_its_normalisation_names_the_first_layer_and_the_change():
    folder = "reports/converted_no_normalise"
    report = compare(
        shared_path(f"{folder}/model.tflite"), load_case(folder)[1], shared_path(f"{folder}/original.onnx")
    )
    assert report.suspects == ["model/layer0"]
    assert "scaled by 0.007843 and then offset by -1" in report.finding("model/layer0").hints[0]


@pytest.mark.parametrize(
    ("fed", "cause"),
    [
        (FEEDS["image"] / 255, "'image' scaled by 0.003922"),
        (FEEDS["image"] * 1.7 + 0.3, "'image' scaled by 1.7 and then offset by 0.3"),
        (FEEDS["image"][:, ::-1] * 2 - 1, "(RGB and BGR) and scaled by 2 and then offset by -1"),
    ],
)
def test_dumps_of_another_feed_blame_the_input_and_no_node(fed, cause):
    dumps = dumped(classifier(), {"image": fed.astype(np.float32)})
    report = compare(classifier(), FEEDS, {name: dumps[name] for name in ("pool:0", "head/softmax:0")})
    assert (report.ok, report.suspects) == (False, [])
    assert report.finding("image").hints[0].endswith(cause)
    assert report.mend().mended


def rounded(steps):
    """Two branches, each rounded by its step. The output hardly depends on the first, and magnifies the second."""
    net = opscope.Net()
    x, branches = net.input("x", (32, 16), "float32"), []
    for name, gain, seed in (("faint", 0.001, 1), ("strong", 1, 2)):
        y = net.add("MatMul", x, random(16, 16, seed=seed) / 4, name=name)
        if steps:
            scale = np.float32(steps[name]), np.int8(0)
            y = net.add("DequantizeLinear", net.add("QuantizeLinear", y, *scale, name=f"{name}/q"), *scale)
        branches.append(net.add("Mul", y, np.float32(gain), name=f"{name}/gain"))
    x = net.add("Add", *branches, name="join")
    net.output(net.add("Sin", net.add("Mul", x, np.float32(200), name="stretch"), name="sine"), "y")
    return net


def test_losses_are_ranked_by_their_effect_and_the_growth_is_placed():
    feeds, lossy = {"x": random(32, 16)}, rounded({"faint": 0.2, "strong": 0.04})
    for report in (compare(lossy, feeds, rounded({})), compare(rounded({}), feeds, lossy)):
        assert (report.ok, report.suspects, report.results[0].changed) == (False, [], True)
        assert report.ranking[0].layer == "faint"
        assert [each.layer for each in report.losses] == ["strong", "faint"]
        assert report.losses[0].effect == pytest.approx(report.results[0].sqnr, abs=0.5)
        assert report.grows_most == "sine"
        assert "magnifies" in report.notes[0]


def test_the_pairs_can_be_had_without_a_report():
    with Comparer(rounded({"faint": 0.2, "strong": 0.04}), rounded({}), Options("reference")) as comparer:
        alignment = comparer.align({"x": random(32, 16)})
    [name] = next(node.outputs for node in alignment.wiring.nodes if node.name == "strong/q")
    assert alignment.other.producers[alignment.pairs[name].partner].name == "strong"
    np.testing.assert_allclose(
        alignment.theirs[name].values.real(), random(32, 16) @ random(16, 16, seed=2) / 4, atol=1e-5
    )


def test_wrong_landmarks_of_a_detection_are_a_change():
    def net(sign):
        net = opscope.Net()
        for name, width in (("boxes", 4), ("scores", 1)):
            net.output(net.add("Identity", net.input(f"{name}_in", (1, 3, width), "float32")), name)
        net.output(net.add("Mul", net.input("points_in", (1, 3, 10), "float32"), np.float32(sign)), "points")
        return net

    feeds = {
        "boxes_in": np.float32([[[10, 10, 50, 50], [60, 60, 90, 90], [0, 0, 9, 9]]]),
        "scores_in": np.float32([[[0.9], [0.8], [0.1]]]),
        "points_in": random(1, 3, 10),
    }
    for signs, changed in (([[1], [-1], [1]], True), ([[1], [1], [-1]], False)):
        [result] = compare(net(signs), feeds, net(1)).results
        assert (result.kind, result.changed, "'points'" in result.text) == ("detections", changed, changed)


def test_four_logits_beside_a_probability_are_no_detection():
    def net(weights):
        net = opscope.Net()
        x = net.input("x", (1, 8), "float32")
        net.output(net.add("MatMul", x, weights), "logits")
        net.output(net.add("Sigmoid", net.add("MatMul", x, -np.ones((8, 1), np.float32))), "value")
        return net

    weights = random(8, 4)
    results = compare(net(-weights), {"x": np.abs(random(1, 8, seed=1))}, net(weights)).results
    assert [(each.outputs, each.changed) for each in results] == [(("logits",), True), (("value",), False)]


def test_a_node_that_a_fused_op_repeats_is_in_the_other_sides_stretch():
    """MNN's converter writes `d * d` as a SquaredDifference of the operands, and keeps `d` for its other readers."""

    def net(op, is_fused):
        net = opscope.Net()
        x = net.add("Sin", net.input("x", (32,), "float32"), name="sine", outputs=["s"])
        d = net.add(op, x, random(32, seed=1), name="bias", outputs=["d"])
        again = net.add(op, x, random(32, seed=1), name="again") if is_fused else d
        square = net.add("Mul", again, again, name="square", outputs=["q"])
        net.output(net.add("MatMul", net.add("Mul", d, square, outputs=["c"]), random(32, 8)), "y")
        return net

    report = compare(net("Sub", is_fused=True), {"x": random(32)}, net("Add", is_fused=False))
    assert report.finding("square").verdict == "suspect"
    assert report.finding("square").partner_stretch == ("bias", "square")


def test_a_mended_result_is_held_to_the_limit_that_the_wrong_one_failed():
    def net(gain, step):
        net = opscope.Net()
        x = net.add("Mul", net.input("x", (32, 16), "float32"), np.float32(gain), name="gain")
        for seed in range(3):
            x = net.add("MatMul", x, np.linalg.qr(random(16, 16, seed=seed))[0], name=f"layer{seed}")
            if step:
                scale = np.float32(step), np.int8(0)
                x = net.add("DequantizeLinear", net.add("QuantizeLinear", x, *scale), *scale)
        net.output(x, "y")
        return net

    report = compare(net(1.1, step=0.1), {"x": random(32, 16)}, net(1, step=0), expect=opscope.Expect("values"))
    assert (report.suspects, report.results[0].changed) == (["gain"], True)
    assert report.results[0].sqnr > 10
    assert report.mend("gain").mended
    assert not report.mend("x").mended


@pytest.mark.parametrize("faulty", ["front", "mix"])
def test_a_fault_among_dynamically_quantised_layers_with_a_residual_names_one_layer(tmp_path, faulty):
    def saved(name, negated=None):
        net = opscope.Net()

        def conv(name, x, seed):
            weights = random(8, 8, 3, seed=seed) / (-5 if name == negated else 5)
            return net.add("Conv", x, weights, random(8, seed=seed), name=name, pads=[1, 1])

        x = conv("front", net.input("x", (1, 8, 64), "float32"), 1)
        x = net.add("Add", x, conv("mix", net.add("Tanh", conv("dilated", x, 2)), 3))
        net.output(conv("head", net.add("Relu", x), 4), "y")
        opscope.save(net, tmp_path / name)
        return tmp_path / name

    TOOLS["dynamic"](source=saved("faulty.onnx", faulty), target=tmp_path / "int8.onnx", samples=())
    report = compare(tmp_path / "int8.onnx", {"x": random(1, 8, 64)}, saved("float.onnx"))
    assert [each.partner_stretch for each in report.findings if each.verdict == "suspect"] == [(faulty,)]
