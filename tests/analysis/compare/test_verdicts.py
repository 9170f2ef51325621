"""Faults are named, and noise is not."""

import numpy as np
import pytest

import opscope
from opscope_engine.graph.structure import defined_names, renamed
from tests.analysis.compare.nets import FEEDS, classifier, compare, dumped, one_node, random, replaced, scaled, shifted


def test_equal_nets_agree_at_every_tensor():
    report = compare(classifier(), FEEDS, classifier())
    assert (report.ok, report.suspects, report.unpaired, report.unpaired_other) == (True, [], (), ())
    assert len(report.findings) == 10


def test_three_faults_are_named_and_no_node_that_only_inherits_them():
    faulty = replaced(shifted(scaled(classifier(), "head/dense", 1.001), "stem/conv"), "block/tanh", "Sigmoid")
    for net, against in ((faulty, classifier()), (classifier(), faulty)):
        report = compare(net, FEEDS, against)
        assert report.suspects == ["stem/conv", "block/tanh", "head/dense"]
        assert not report.ok
        assert report.finding("pool").own.max_abs == 0
        assert report.finding("pool").inherited.max_abs > 0.1


def test_a_fault_that_changes_a_shape_is_named_alone():
    faulty = classifier().cut(outputs=["stem/relu:0"])
    faulty.set_attrs("stem/conv", pads=[0] * 4)
    report = compare(classifier().cut(outputs=["stem/relu:0"]), FEEDS, faulty)
    assert report.suspects == ["stem/conv"]
    assert "[1, 6, 12, 10] here, [1, 6, 10, 8] there" in report.finding("stem/conv").hints[0]


def test_a_suspect_names_the_attribute_that_the_other_net_sets_otherwise():
    def leaky(**attrs):
        net = opscope.Net()
        net.output(net.add("LeakyRelu", net.input("x", (4,)), name="node", **attrs), "y")
        return net

    feeds = {"x": np.float32([-2, -1, 1, 2])}
    assert (
        compare(leaky(alpha=0.2), feeds, leaky(alpha=0.1)).finding("node").hints[-1]
        == "alpha is 0.2 here and 0.1 there"
    )
    assert compare(leaky(), feeds, leaky(alpha=0.1)).finding("node").hints[-1] == "alpha is 0.01 here and 0.1 there"


def test_one_wrong_element_is_found():
    dumps = dumped(classifier().cut(outputs=["stem/conv:0"]))
    dumps["stem/conv:0"][0, 3, 4, 5] += 0.005
    assert compare(classifier(), FEEDS, dumps).suspects == ["stem/conv"]


def test_a_wrong_score_is_found_beside_pixel_coordinates():
    x = np.float32([[640, 480, 0.9], [320, 200, 0.4]])
    net = one_node("Identity", x)
    assert compare(net, {"x": x}, {"y": x + np.float32([0, 0, 0.002])}).suspects == ["node"]
    assert compare(net, {"x": x}, {"y": x + np.float32([0.002, 0, 0])}).ok


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_score_lost_to_a_shared_int8_scale_fails_whatever_the_cosine(is_stated):
    x, scale = np.float32([640, 0.9]), 640 / 127
    stored = np.rint(x / scale).astype(np.int8)
    dump, stated = (stored, {"y": opscope.Quantization(scale)}) if is_stated else (stored * np.float32(scale), {})
    report = compare(one_node("Identity", x), {"x": x}, {"y": dump}, quantization=stated)
    assert report.suspects == ["node"]
    assert report.finding("node").own.cosine > 0.999999
    assert report.finding("node").own.max_rel == 1
    assert "lost" in report.finding("node").hints[0]


def test_a_sum_that_cancels_is_not_a_fault():
    x = random(1, 512) * 1000
    x = np.concatenate([x, -x + np.float32(0.001)], 1)
    weights = np.ones((1024, 1), np.float32)
    in_order = np.cumsum(x[0], dtype=np.float32)[-1]
    net = one_node("MatMul", x, weights)
    report = compare(net, {"x": x}, {"y": in_order.reshape(1, 1)})
    assert report.finding("node").own.max_rel > 1e-3
    assert report.ok
    assert not compare(net, {"x": x}, {"y": in_order.reshape(1, 1) + 1}).ok


def rounding_net(factor):
    net = opscope.Net()
    x = net.add("Mul", net.input("x", (4000,), "float32"), np.float32(factor), name="scale")
    net.output(net.add("Round", x, name="round"), "y")
    return net


def test_ties_that_round_the_other_way_inside_a_stretch_are_not_a_fault():
    x = (np.arange(4000, dtype=np.float32) % 100 + 0.5) * np.float32(10)
    by_other_arithmetic = np.rint(x.astype(np.float64) * np.float64(np.float32(0.1))).astype(np.float32)
    report = compare(rounding_net(0.1), {"x": x}, {"y": by_other_arithmetic})
    assert report.finding("round").own.max_abs == 1
    assert report.ok
    x = random(4000) * 100
    assert compare(rounding_net(0.1), {"x": x}, {"y": np.rint(x * np.float32(0.1001))}).suspects == ["scale", "round"]


def test_another_rounding_rule_on_the_same_input_is_a_fault():
    x = np.float32([0.5, 1.5, 2.5, 2.2])
    assert compare(one_node("Round", x), {"x": x}, {"y": np.floor(x + 0.5)}).suspects == ["node"]


def test_an_argmax_may_flip_between_level_values_but_not_to_a_lower_one():
    net = opscope.Net()
    x = net.add("Exp", net.input("x", (3,), "float32"), name="exp")
    net.output(net.add("ArgMax", x, name="top"), "y")
    feeds = {"x": np.float32([0.3, 0.3, 0.1])}
    assert compare(net, feeds, {"y": np.array([1])}).suspects == []
    assert compare(net, feeds, {"y": np.array([2])}).suspects == ["exp", "top"]


def test_a_wrong_nms_threshold_is_named_and_not_the_gather_that_gets_more_boxes():
    def detector(threshold):
        net = opscope.Net()
        boxes, scores = net.input("boxes", (1, 3, 4), "float32"), net.input("scores", (1, 1, 3), "float32")
        kept = net.add("NonMaxSuppression", boxes, scores, np.array([9]), np.float32([threshold]), name="nms")
        net.output(net.add("GatherND", scores, kept, name="gather"), "kept")
        return net

    boxes = np.float32([[[0, 0, 10, 10], [0, 4, 10, 14], [20, 20, 30, 30]]])
    feeds = {"boxes": boxes, "scores": np.float32([[[0.9, 0.8, 0.7]]])}
    assert compare(detector(0.4), feeds, detector(0.5)).suspects == ["nms"]
    assert compare(detector(0.4), feeds, detector(0.3)).ok


def test_integers_must_be_equal_however_large():
    x = np.array([2**60 + 1])
    assert compare(one_node("Identity", x), {"x": x}, {"y": x - 1}).suspects == ["node"]


def test_float16_dumps_pass_and_a_fault_in_them_is_still_found():
    def halved(net):
        return {name: array.astype(np.float16).astype(np.float32) for name, array in dumped(net).items()}

    assert compare(classifier(), FEEDS, halved(classifier())).ok
    assert compare(classifier(), FEEDS, halved(scaled(classifier(), "block/conv", 1.03))).suspects == ["block/conv"]


def test_a_tolerance_of_the_users_replaces_ours():
    faulty = scaled(classifier(), "block/conv", 1.001)
    assert compare(faulty, FEEDS, classifier(), tolerance=0.01).ok
    assert not compare(faulty, FEEDS, classifier(), tolerance=1e-4).ok


def test_a_quantised_result_may_be_one_step_off_in_a_few_places():
    x = random(2000)
    net = one_node("QuantizeLinear", x, np.float32(0.05), np.int8(0))
    right = np.rint(x / np.float32(0.05)).astype(np.int8)
    few, far, all_of_them = right.copy(), right.copy(), right + np.int8(1)
    few[:20] += 1
    far[0] += 3
    assert compare(net, {"x": x}, {"y": few}).ok
    assert compare(net, {"x": x}, {"y": far}).finding("node").own.steps == pytest.approx(3)
    assert not any(compare(net, {"x": x}, {"y": wrong}).ok for wrong in (far, all_of_them))


def fake_quantised(scales):
    net = classifier()
    for tensor, scale in scales.items():
        stored = net.insert(tensor, "QuantizeLinear", np.float32(scale), np.int8(0), name=f"{tensor}/q", check=False)
        net.insert(stored, "DequantizeLinear", np.float32(scale), np.int8(0), name=f"{tensor}/dq")
    return net


def test_sound_quantisation_passes_and_a_range_that_clips_does_not():
    scales = {name: np.abs(array).max() / 127 for name, array in dumped(classifier()).items() if "head" not in name}
    assert compare(classifier(), FEEDS, fake_quantised(scales)).ok
    report = compare(classifier(), FEEDS, fake_quantised(scales | {"block/conv:0": scales["block/conv:0"] / 4}))
    assert report.suspects == ["block/conv"]
    assert report.finding("block/conv").own.clipped > 10


def test_one_scale_that_differs_between_two_quantised_nets_is_named():
    scales = {name: np.abs(array).max() / 127 for name, array in dumped(classifier()).items() if "head" not in name}
    report = compare(fake_quantised(scales), FEEDS, fake_quantised(scales | {"pool:0": scales["pool:0"] * 1.5}))
    assert report.suspects == ["pool:0/q"]


def test_nan_is_blamed_on_the_node_that_makes_it():
    faulty = replaced(classifier(), "stem/relu", "Sqrt")
    report = compare(classifier(), FEEDS, faulty)
    assert report.suspects == ["stem/relu"]
    assert report.finding("stem/relu").own.nans == (0, np.count_nonzero(dumped(faulty)["stem/conv:0"] < 0))


def test_renamed_tensors_are_paired_by_structure():
    faulty = replaced(shifted(classifier(), "stem/conv"), "block/tanh", "Abs")
    faulty = renamed(faulty, {name: f"t{at}" for at, name in enumerate(sorted(defined_names(faulty)))})
    report = compare(classifier(), FEEDS, faulty)
    assert report.suspects == ["stem/conv", "block/tanh"]
    assert {finding.paired_by for finding in report.findings} == {"structure"}


def test_a_net_with_other_names_and_further_nodes_is_paired_around_its_faults():
    faulty = scaled(shifted(classifier(), "stem/conv"), "head/dense", 3)
    faulty.insert("block/add:0", "Identity", name="spare")
    faulty = renamed(faulty, {name: f"t{at}" for at, name in enumerate(sorted(defined_names(faulty)))})
    report = compare(classifier(), FEEDS, faulty)
    assert (report.suspects, report.unpaired, len(report.unpaired_other)) == (["stem/conv", "head/dense"], (), 1)


def looping(gain):
    net = opscope.Net()
    x = net.add("Tanh", net.input("x", (8,), "float32"), name="before")
    body = opscope.Net(outer=net)
    body.input("i", (), "int64")
    body.output(body.add("Identity", body.input("going", (), "bool")))
    body.output(body.add("Add", body.add("Mul", body.input("state", (8,), "float32"), np.float32(gain)), x))
    x = net.add("Loop", np.int64(3), np.array(True), x, body=body, name="loop")
    net.output(net.add("Exp", x, name="after"), "y")
    return net


def test_a_fault_inside_a_loop_names_the_inner_node():
    feeds = {"x": random(8)}
    assert compare(looping(0.5), feeds, looping(0.5)).ok
    assert compare(looping(0.5), feeds, looping(0.51)).suspects == ["mul"]


def test_nodes_after_one_that_cannot_run_are_still_judged():
    net = replaced(classifier(), "stem/relu", "Mystery", domain="vendor", check=False)
    report = compare(net, FEEDS, scaled(classifier(), "head/dense", 2))
    assert report.suspects == ["head/dense"]
    assert report.finding("stem/relu").verdict == "unsure"
    assert "Mystery" in report.problems[0]
