"""Sound conversions have no suspect, however the converter has fused, moved or rounded."""

import numpy as np
import pytest

import opscope
from benchmarks.verdict.subjects import crop
from opscope_engine.analysis.compare import Comparer, Options
from tests.analysis.compare.nets import FEEDS, classifier, compare, dumped, one_node, random, scaled
from tests.corpus import load_case, shared_path
from tests.formats.mnn.real_mnn import convert


@pytest.mark.parametrize(
    "folder", ["reports/false_alarm_mnn", "reports/false_alarm_tflite", "reports/int4_qdq", "wild/dtln_twins"]
)
def test_a_sound_conversion_is_ok(folder):
    [converted], original = shared_path(folder).glob("model.*"), shared_path(f"{folder}/original.onnx")
    feeds = load_case(folder)[1]
    report = compare(converted, feeds, original)
    assert report.ok, report
    inputs = opscope.load(original).inputs
    if folder.endswith("tflite"):
        feeds = {name: array.transpose(0, 3, 1, 2) for name, array in zip(inputs, feeds.values(), strict=True)}
    assert compare(original, feeds, converted).ok


def test_yunet_is_ok_though_the_converter_moves_its_sigmoids(tmp_path):
    original = shared_path("corpus/onnx/yunet/model.onnx")
    convert([("ONNX", original, tmp_path / "yunet.mnn")])
    report = compare(tmp_path / "yunet.mnn", {"input": crop(0, 64, 64).transpose(2, 0, 1)[None]}, original)
    assert report.ok, report
    assert len(report.findings) > 60


def gated(is_moved):
    net = opscope.Net()
    x = net.add("MatMul", net.input("x", (4, 6), "float32"), random(6, 6), name="dense")
    steps = [("Transpose", ()), ("Reshape", (np.array([3, 8]),)), ("Sigmoid", ())]
    for name, (op, constants) in zip("abc", steps[-1:] + steps[:-1] if is_moved else steps, strict=True):
        x = net.add(op, x, *constants, name=name, outputs=[name])
    net.output(net.add("MatMul", x, random(8, 5, seed=1), name="head"), "y")
    return net


def test_names_that_a_moved_activation_leaves_behind_are_not_trusted():
    feeds = {"x": random(4, 6, seed=2)}
    assert compare(gated(False), feeds, gated(True)).ok
    assert compare(gated(True), feeds, gated(False)).ok
    assert compare(scaled(gated(True), "head", 1.01), feeds, gated(False)).suspects == ["head"]
    assert compare(scaled(gated(True), "dense", 2), feeds, gated(False)).suspects == ["dense"]


def test_a_dump_of_a_fused_activation_may_have_the_name_of_its_layer():
    dumps = dumped(classifier())
    dumps["stem/conv:0"] = dumps.pop("stem/relu:0")
    report = compare(classifier(), FEEDS, dumps)
    assert report.ok
    assert report.finding("stem/conv").stretch == ("stem/conv", "stem/relu")


def test_rounding_an_input_is_not_the_error_of_an_exact_op():
    quantised, original = (shared_path(f"corpus/tflite/resnet8_{kind}/model.tflite") for kind in ("int8", "float"))
    with Comparer(quantised, original, Options("reference")) as comparer:
        for seed in range(12):
            feeds = {"input_1_int8": (crop(seed, 32, 32)[None] - 128).astype(np.int8)}
            report = comparer.compare(feeds, weigh=False)
            assert report.suspects == [], seed
            assert report.findings[-1].op == "SOFTMAX"
            assert report.findings[-1].own.steps <= 1
            assert [each.own.max_abs < 1e-6 for each in report.findings if each.op == "RESHAPE"] == [True]


def attention(dtype, mask):
    net = opscope.Net()
    x = net.add("Cast", net.input("x", (8, 8), "float32"), to={"float32": 1, "float16": 10}[dtype], outputs=["cast"])
    keep = net.add("Cast", net.input("keep", (8, 8), "bool"), to={"float32": 1, "float16": 10}[dtype], outputs=["kept"])
    hidden = net.add("Sub", np.ones((), dtype), keep, name="invert")
    x = net.add("MatMul", x, random(8, 8).astype(dtype), name="scores")
    x = net.add("Add", x, net.add("Mul", hidden, np.array(mask, dtype), name="mask"), name="masked")
    net.output(net.add("Cast", net.add("Softmax", x, name="softmax"), to=1), "y")
    return net


@pytest.mark.parametrize("mask", [-65504, -1e4])
def test_each_precision_has_its_own_attention_mask(mask):
    feeds = {"x": random(8, 8, seed=1), "keep": np.tri(8, dtype=bool)}
    half, single = attention("float16", mask), attention("float32", np.finfo(np.float32).min)
    assert compare(half, feeds, single).ok
    assert compare(single, feeds, half).ok
    assert compare(attention("float16", -1), feeds, single).suspects == ["mask"]


def noisy(gain, seed):
    net = opscope.Net()
    x = net.input("x", (64,), "float32")
    x = net.add("Add", x, net.add("RandomNormalLike", x, name="draw", seed=seed), name="add")
    net.output(net.add("Mul", x, np.float32(gain), name="gain"), "y")
    return net


def test_two_runs_with_random_ops_are_compared_on_the_same_draws():
    feeds = {"x": random(64)}
    report = compare(noisy(2, 1.0), feeds, noisy(2, 2.0))
    assert (report.ok, report.finding("draw").verdict, report.results[0].max_error) == (True, "random", 0)
    assert compare(noisy(2, 1.0), feeds, noisy(3, 2.0)).suspects == ["gain"]


def test_draws_that_both_sides_share_excuse_no_change():
    [result] = compare(noisy(2, 1.0), {"x": random(64)}, noisy(3, 2.0)).results
    assert (result.changed, result.random) == (True, False)


def test_nodes_and_budgets_behind_other_draws_are_not_said_to_pass():
    feeds, dumps = {"x": random(64)}, {"y": random(64, seed=1)}
    report = compare(noisy(2, 1.0), feeds, dumps)
    assert (report.ok, report.results[0].random) == (True, True)
    assert "something else? None of those that were compared." in repr(report)
    assert "'gain': one of the 3 nodes up to here draws random numbers" in repr(report)
    held = compare(noisy(2, 1.0), feeds, dumps, expect=opscope.Expect(min_sqnr=40))
    assert (held.ok, held.results[0].changed) == (False, False)
    assert "random draws" in held.problems[0]


def test_a_gelu_by_another_formula_passes_and_is_called_that():
    x = 2 * random(256)
    spelt = opscope.Net()
    given = spelt.input("x", x.shape, x.dtype)
    gate = spelt.add("Add", spelt.add("Erf", spelt.add("Div", given, np.float32(2**0.5))), np.float32(1))
    spelt.output(spelt.add("Mul", spelt.add("Mul", given, gate), np.float32(0.5)), "y")
    by_erf, by_tanh = (compare(one_node("Gelu", x, approximate=form), {"x": x}, spelt) for form in ("none", "tanh"))
    assert (by_erf.ok, by_tanh.ok) == (True, True)
    assert ("by tanh" in repr(by_erf), "by tanh" in repr(by_tanh)) == (False, True)


def test_an_outlier_that_coarsens_a_dynamic_scale_is_a_loss_and_hides_no_fault():
    """As in DistilBERT's feed-forward layers, where one unit of one token is hundreds of times the rest."""

    def net(weights, is_quantised):
        net = opscope.Net()
        x = net.input("x", (16, 64), "float32")
        if is_quantised:
            step = np.abs(weights).max() / np.float32(127)
            x, scale, zero = net.add("DynamicQuantizeLinear", x, outputs=3)
            x = net.add("MatMulInteger", x, np.rint(weights / step).astype(np.int8), zero, name="dense")
            net.output(net.add("Mul", net.add("Cast", x, to="float32"), net.add("Mul", scale, step)), "y")
        else:
            net.output(net.add("MatMul", x, weights, name="dense"), "y")
        return net

    x, weights = random(16, 64), random(64, 32, seed=1) / 8
    x[:, 0], weights[0] = 0, 0
    x[0, 0], weights[0, 0] = 400, 1
    original = net(weights, is_quantised=False)
    sound = compare(net(weights, is_quantised=True), {"x": x}, original)
    assert (sound.suspects, sound.losses[0].layer) == ([], "dense")
    own, theirs = (sound.tensors("y")[side][:, 1:] for side in ("own", "theirs"))
    assert np.std(own - theirs) > np.std(theirs) / 3
    weights = weights.copy()
    weights[1:] *= -1
    assert "dense" in compare(net(weights, is_quantised=True), {"x": x}, original).suspects
