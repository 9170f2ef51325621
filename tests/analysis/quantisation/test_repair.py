import threading

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

import opscope
from opscope.cli import main
from opscope.views.quantisation.messages import detail
from opscope.views.quantisation.trials import Trials
from opscope_engine.analysis.quantisation.repair.float_layer import is_quantised, kept_in_float
from opscope_engine.analysis.quantisation.repair.search import _fewest
from tests.analysis.quantisation.models import (
    cnn,
    crops,
    dynamic_range,
    embedding,
    float16,
    mnist,
    noise,
    onnxruntime_sqnr,
    quantised,
    resnet8,
    sqnr,
    static,
    stream,
    study,
)
from tests.formats.tflite.litert import run_on_litert


def litert_sqnr(net, original, samples, resolver=OpResolverType.BUILTIN_REF):
    def outputs(each, resolver):
        data, [(name, given)], [made] = opscope.serialize(each, "tflite"), each.inputs.items(), each.outputs.values()
        (scale, zero), (step, offset) = (
            (info.quantization.scale[0], info.quantization.zero_point[0]) if info.quantization else (1, 0)
            for info in (given, made)
        )
        for feeds in samples:
            stored = (np.rint(feeds["input_1"] / scale) + zero).astype(given.dtype)
            [result] = run_on_litert(data, {name: stored}, resolver).values()
            yield (result.astype(float) - offset) * step

    return sqnr([*outputs(net, resolver)], [*outputs(original, OpResolverType.AUTO)])


def kinds(repair):
    return {change.kind for change in repair.changes}


@pytest.fixture(scope="module")
def resnet8_study():
    net, original = resnet8()
    return study(net, crops(48, 0), original)


def test_resnet8_gains_6_db_in_litert(resnet8_study):
    (net, original), unseen = resnet8(), crops(32, 1)
    repair = resnet8_study.repair(min_sqnr=resnet8_study.sqnr + 6)
    assert repair.reached
    assert litert_sqnr(repair.net, original, unseen) >= litert_sqnr(net, original, unseen) + 6
    assert (repair.net.inputs, repair.net.outputs) == (net.inputs, net.outputs)
    assert repair.integer_share > 0.9
    assert repair.size == len(opscope.serialize(repair.net, "tflite"))


def test_tflite_layers_in_float_meet_the_budget_on_both_sets_of_litert_kernels(resnet8_study):
    (net, original), unseen = resnet8(), crops(16, 1)
    repair = resnet8_study.repair(min_sqnr=25)
    assert repair.reached
    assert 0 < repair.integer_share < 1
    assert repair.net.outputs == net.outputs
    assert repair.nodes_to_exclude
    assert {*repair.nodes_to_exclude} <= {node.name for node in original.nodes}
    for resolver in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO):
        assert litert_sqnr(repair.net, original, unseen, resolver) > 25


def test_a_budget_out_of_reach_gives_the_best_that_was_found():
    net, original = resnet8()
    repair = study(net, crops(4, 0), original).repair(min_sqnr=90)
    assert not repair.reached
    assert "out of reach" in repr(repair)
    # All that is left is the output's own step of 1/256.
    assert litert_sqnr(repair.net, original, crops(4, 1)) > 40


@pytest.mark.parametrize("seed", range(6))
def test_one_spoilt_tflite_scale_ranks_first_and_is_undone(seed):
    (net, original), rng, unseen = resnet8(softmax=False), np.random.default_rng(seed), crops(8, 1)
    # The output's scale is part of the interface, which a repair keeps.
    places = [
        (node, name)
        for node in net.nodes
        for name in (*node.inputs[1:2], *node.outputs)
        if net.tensors[name].quantization and name not in net.outputs and name in (*node.outputs, *net.constants)
    ]
    node, name = places[rng.integers(len(places))]
    old, spoilt = net.tensors[name].quantization, net.copy()
    scales = np.array(old.scale) * rng.choice([1 / 16, 16])
    spoilt.set_tensor(name, quantization=opscope.Quantization(scales, old.zero_point, old.axis))
    found, sound = study(spoilt, crops(8, 0), original), litert_sqnr(net, original, unseen)
    assert node.name in found.ranking[0].nodes
    repair = found.repair(min_sqnr=sound - 3)
    assert np.median(np.divide(repair.net.tensors[name].quantization.scale, old.scale)) == pytest.approx(1, abs=0.6)
    assert litert_sqnr(repair.net, original, unseen) > sound - 3
    assert repair.integer_share == 1


@pytest.mark.parametrize(
    ("form", "more", "kind"),
    [(form, *case) for form in ("dynamic range", "int16") for case in ((1, "per-channel"), (20, "float"))]
    + [("uint8", 1, "bias"), ("uint8", 12, "float"), ("float16", 3, "float")],
)
def test_litert_confirms_what_a_repair_reports(form, more, kind):
    original, samples = resnet8(softmax=False)[1], crops(8, 0)
    makers = {"dynamic range": dynamic_range, "float16": float16}
    net = makers[form](original) if form in makers else static(original, samples, form)
    found = study(net, samples, original)
    assert found.sqnr == pytest.approx(litert_sqnr(net, original, samples), abs=1)
    repair = found.repair(min_sqnr=found.sqnr + more)
    assert kind in kinds(repair)
    # Float comes last: it is not used for what integer remedies can reach.
    assert bool(repair.nodes_to_exclude) == (kind == "float")
    assert (repair.net.inputs, repair.net.outputs) == (net.inputs, net.outputs)
    assert min(repair.sqnr, 70) == pytest.approx(min(litert_sqnr(repair.net, original, samples[3::4]), 70), abs=1)
    assert repair.reached


def test_the_held_back_samples_judge_and_choose_nothing():
    original = cnn(uneven=60)
    net, samples = quantised(original), noise(original, 16, 1)
    loud = [{"x": feeds["x"] * (3 if index % 4 == 3 else 1)} for index, feeds in enumerate(samples)]
    usual, missed = (study(net, each, original).repair(min_sqnr=25) for each in (samples, loud))
    assert opscope.serialize(usual.net, "onnx") == opscope.serialize(missed.net, "onnx")
    assert (usual.reached, missed.reached) == (True, False)
    assert "missed on the held-back samples" in repr(missed)
    assert missed.sqnr == pytest.approx(onnxruntime_sqnr(missed.net, original, loud[3::4]), abs=0.1)


@pytest.mark.parametrize(("make", "form"), [(cnn, "qdq"), (cnn, "qoperator"), (mnist, "qdq")])
@pytest.mark.parametrize("seed", range(4))
def test_one_spoilt_onnx_scale_ranks_first_and_is_undone(make, form, seed):
    original, rng = make(), np.random.default_rng(seed)
    net, samples, unseen = quantised(original, form), noise(original, 12, 1), noise(original, 8, 2)
    sound = onnxruntime_sqnr(net, original, unseen)
    names = sorted(name for name in net.constants if name.endswith("_scale") and "quantized" not in name)
    name = names[rng.integers(len(names))]
    net.set_constants({name: net.constants[name] * np.float32(rng.choice([1 / 16, 16]))})
    found = study(net, samples, original)
    assert any(name in node.inputs for node in net.nodes if node.name in found.ranking[0].nodes)
    repair = found.repair(min_sqnr=sound - 2)
    assert onnxruntime_sqnr(repair.net, original, unseen) > sound - 3
    assert repair.integer_share == 1


def test_integer_remedies_come_first():
    original = cnn(uneven=60)
    net = quantised(original)
    repair = study(net, noise(original, 24, 1), original).repair(min_sqnr=25)
    assert {"per-channel", "equalise"} & kinds(repair)
    assert (repair.reached, repair.integer_share, repair.nodes_to_exclude) == (True, 1, [])
    assert "session.x64quantprecision" in repr(repair)
    assert onnxruntime_sqnr(net, original, noise(original, 8, 2)) < 18
    assert onnxruntime_sqnr(repair.net, original, noise(original, 8, 2)) > 25


def test_a_stream_with_outliers_gets_wider_activations_and_keeps_its_products():
    original = stream()
    repair = study(quantised(original), noise(original, 16, 1), original).repair(min_sqnr=28)
    assert "16-bit" in kinds(repair)
    assert (repair.reached, repair.integer_share) == (True, 1)
    assert onnxruntime_sqnr(repair.net, original, noise(original, 8, 2)) > 28


@pytest.mark.parametrize(
    ("make", "form", "more"),
    [
        (cnn, "qdq", 12),
        (cnn, "qoperator", 30),
        (cnn, "dynamic", 4),
        (stream, "dynamic", 4),
        (stream, "4-bit", 4),
        (stream, "nf4", 4),
        (embedding, "4-bit", 20),
    ],
)
def test_onnx_runtime_confirms_what_a_repair_reports(make, form, more):
    original = make()
    net, samples = quantised(original, form), noise(original, 16, 1)
    found = study(net, samples, original)
    repair = found.repair(min_sqnr=found.sqnr + more)
    assert repair.reached
    assert (repair.net.inputs, repair.net.outputs) == (net.inputs, net.outputs)
    assert repair.nodes_to_exclude
    assert {*repair.nodes_to_exclude} <= {node.name for node in original.nodes}
    judged = onnxruntime_sqnr(repair.net, original, samples[3::4])
    assert min(judged, 100) == pytest.approx(min(repair.sqnr, 100), abs=1)


@pytest.mark.parametrize("value", [None, 1.5])
def test_a_pad_of_integers_keeps_its_value(value):
    original, rng = opscope.Net(opset=17), np.random.default_rng(0)
    x = original.add("Conv", original.input("x", (1, 3, 6, 6), "float32"), rng.normal(size=(4, 3, 1, 1)).astype("f"))
    x = original.add("Pad", x, np.array([0, 0, 1, 1] * 2), *([np.float32(value)] if value else []), name="pad")
    original.output(original.add("Conv", x, rng.normal(size=(4, 4, 3, 3)).astype("f")), "y")
    net, samples = quantised(original, "qoperator"), noise(original, 8, 1)
    assert net.tensors[next(node for node in net.nodes if node.op == "Pad").outputs[0]].dtype == np.uint8
    repair = study(net, samples, original).repair(min_sqnr=45)
    assert onnxruntime_sqnr(repair.net, original, samples) > 45


def test_a_needless_change_is_dropped_wherever_it_stands():
    assert _fewest([*"abcdef"], lambda kept: {"b", "d"} <= {*kept}) == ["b", "d"]


def test_the_tab_draws_an_equalised_result_as_it_is_scaled():
    original = cnn(uneven=60)
    trials = Trials(study(quantised(original), noise(original, 16, 1), original))
    trials.repair(28)
    [cost] = [cost for cost in trials.study.ranking if cost.layer == "c1"]
    drawn = np.array(detail(trials, cost)["plots"][0]["channels"])[:, 1]
    net = opscope.load(trials.file()[1])
    [made] = [node.outputs[0] for node in net.nodes if node.name == "c1"]
    results = [opscope.Session(net.cut(outputs=[made])).run(each.feeds)[made] for each in trials.evaluator.probes]
    assert any(move.gains for move in trials.steps[-1].moves)
    np.testing.assert_allclose(drawn, np.max(results, (0, 1, 3, 4)), rtol=0.1)


def test_the_tab_keeps_all_the_products_of_a_shared_dynamic_quantiser_in_float():
    original, rng = opscope.Net(opset=17), np.random.default_rng(0)
    x = original.input("x", (4, 16), "float32")
    original.output(
        original.add("Add", *(original.add("MatMul", x, rng.normal(size=(16, 8)).astype("f")) for _ in "qk"))
    )
    trials = Trials(study(quantised(original, "dynamic"), noise(original, 4, 1), original))
    [shared] = [cost for cost in trials.study.ranking if cost.activations]
    trials.attempt(shared, "float")
    assert onnxruntime_sqnr(opscope.load(trials.file()[1]), original, noise(original, 2, 2)) > 100
    with pytest.raises(opscope.OpscopeError, match="adds nothing"):
        trials.attempt(shared, "float")


def test_a_budget_may_be_an_expectation():
    original = cnn()
    found = study(quantised(original), samples := noise(original, 8, 1), original)
    repair = found.repair(expect={"y": opscope.Expect(max_error=0.02)})
    ours, theirs = ([opscope.Session(net).run(feeds)["y"] for feeds in samples] for net in (repair.net, original))
    assert repair.reached
    assert np.abs(np.subtract(ours, theirs)).max() <= 0.02
    assert found.repair(expect=opscope.Expect(kind="classes", min_agreement=0.5)).changes == ()
    for budget in ({}, {"min_sqnr": 1, "expect": opscope.Expect(min_sqnr=1)}, {"expect": opscope.Expect()}):
        with pytest.raises(opscope.OpscopeError, match=r"budget|expect must set"):
            found.repair(**budget)
    for figure in (np.nan, "30"):
        with pytest.raises(opscope.OpscopeError, match="min_sqnr"):
            found.repair(min_sqnr=figure)
    with pytest.raises(opscope.OpscopeError, match="two samples"):
        study(quantised(original), samples[:1], original).repair(min_sqnr=30)


@pytest.mark.parametrize("form", ["qdq", "qoperator", "dynamic", "float16"])
def test_any_onnx_layer_can_be_kept_in_float(form):
    original = cnn()
    net, samples = quantised(original, form), noise(original, 4, 1)
    # ONNX Runtime computes float16 in float32, and rounds only at a Cast, so each edit makes it round once more.
    least = 60 if form == "float16" else onnxruntime_sqnr(net, original, samples) - 2
    layers = [node.name for node in net.nodes if is_quantised(net, node)]
    assert len(layers) >= 4
    for layer in layers:
        edited = kept_in_float(net, layer)
        assert onnxruntime_sqnr(edited, original, samples) > least, layer
        [node] = [node for node in edited.nodes if node.name == layer]
        assert {edited.tensors[name].dtype.name for name in (*node.inputs, *node.outputs)} == {"float32"}


def test_the_code_of_a_net_has_the_layer_that_was_kept_in_float(tmp_path):
    opscope.save(quantised(cnn()), tmp_path / "int8.onnx")
    edited, made = kept_in_float(opscope.load(tmp_path / "int8.onnx"), "c2"), {}
    exec(opscope.to_python(edited), made)
    assert [node.name for node in made["net"].nodes] == [node.name for node in edited.nodes]


def test_tflite_layers_can_be_kept_in_float_one_after_another():
    (net, original), samples = resnet8(), crops(4, 0)
    for node in net.nodes:
        net = kept_in_float(net, node.name)
        assert litert_sqnr(net, original, samples) > 10
    assert not any(is_quantised(net, node) for node in net.nodes)


def test_the_command_ranks_repairs_and_saves(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    original = cnn(uneven=60)
    opscope.save(original, "float.onnx")
    opscope.save(quantised(original), "int8.onnx")
    (tmp_path / "samples").mkdir()
    for index, feeds in enumerate(noise(original, 12, 1)):
        np.save(f"samples/{index}.npy", feeds["x"])
    command = ["sensitivity", "int8.onnx", "float.onnx", "--samples", "samples"]
    assert main([*command, "--min-sqnr", "25", "--output", "repaired.onnx"]) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[0] == "c1"
    assert onnxruntime_sqnr(opscope.load("repaired.onnx"), original, noise(original, 8, 2)) > 25
    assert main([*command, "--min-sqnr", "200"]) == 1
    assert main([*command, "--min-sqnr", "25", "--output", "float.onnx"]) == 2
    assert "would overwrite" in capsys.readouterr().err


def test_a_cancelled_repair_leaves_the_study_as_it_was():
    original, cancel = cnn(uneven=60), threading.Event()
    net, samples = quantised(original), noise(original, 8, 1)

    def progress(stage, done, total):
        if stage == "Trying integer remedies" and done == 2:
            cancel.set()

    found = opscope.sensitivity(net, samples, original, progress=progress, threads=1)
    with pytest.raises(opscope.RunStopped):
        found.repair(min_sqnr=25, cancel=cancel)
    assert found.repair(min_sqnr=25).changes == study(net, samples, original).repair(min_sqnr=25).changes


def test_a_layers_name_stays_text():
    original = cnn(uneven=60)
    original.rename("c1", "<img src=x>\x1b[2J")
    found = study(quantised(original), noise(original, 8, 1), original)
    for each in (found, found.repair(min_sqnr=25)):
        assert "&lt;img" in each._repr_html_()
        assert "<img" not in each._repr_html_()
        assert "\x1b" not in repr(each)
