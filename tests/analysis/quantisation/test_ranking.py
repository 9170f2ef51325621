import threading
from dataclasses import replace

import numpy as np
import pytest

import opscope
from opscope_engine.analysis.quantisation.plan import Plan, with_floats
from opscope_engine.analysis.quantisation.simulation import Operation
from tests.analysis.quantisation.models import (
    cnn,
    crops,
    embedding,
    noise,
    onnxruntime_sqnr,
    quantised,
    resnet8,
    stream,
    study,
)
from tests.corpus import load_case, shared_path


def kinds(cost):
    return [cause.kind for cause in cost.causes]


@pytest.mark.parametrize(
    ("make", "form"),
    [(cnn, form) for form in ("qdq", "qoperator", "dynamic")]
    + [(stream, form) for form in ("dynamic", "4-bit", "nf4", "float16")]
    + [(embedding, "4-bit")],
)
def test_each_form_is_ranked_under_its_own_names(make, form):
    original = make()
    net, samples = quantised(original, form), noise(original, 8, 1)
    found = study(net, samples, original)
    # ONNX Runtime computes float16 in float32, and so rounds less often.
    if form != "float16":
        assert found.sqnr == pytest.approx(onnxruntime_sqnr(net, original, samples), abs=1)
    gains = [cost.gain for cost in found.ranking]
    assert gains == sorted(gains, reverse=True)
    assert gains[0] > 0.5
    assert all(cost.nodes and {*cost.nodes} <= {node.name for node in net.nodes} for cost in found.ranking)


def test_the_gain_is_what_the_runtime_gains_without_that_layers_rounding():
    original = stream(outlier=0)
    samples = noise(original, 4, 1)
    first = study(quantised(original, "4-bit"), samples, original).ranking[0]
    spared = quantised(original, "4-bit")
    layer = first.layer.removesuffix("_Q4")
    [node] = [node for node in original.nodes if node.name == layer]
    spared.replace(first.layer, "MatMul", node.inputs[0], original.constants[node.inputs[1]])
    # The fourth sample is held back.
    before, after = (onnxruntime_sqnr(net, original, samples[:3]) for net in (quantised(original, "4-bit"), spared))
    assert first.gain == pytest.approx(after - before, abs=0.1)


def test_uneven_channels_are_found_in_weights_and_activations_apart():
    original = cnn(uneven=60)
    costs = {cost.layer: cost for cost in study(quantised(original), noise(original, 8, 1), original).ranking}
    assert costs["c1"].weights < costs["c3"].weights - 15
    assert costs["c1"].activations < costs["c3"].activations - 15
    uneven = [cause for cause in costs["c1"].causes if cause.kind == "uneven channels"]
    assert [dict(cause.figures)["channel"] for cause in uneven] == [0, 0]


def test_a_loss_that_every_quantiser_of_a_stream_shares_is_found_together():
    original = stream(outlier=0)
    samples = noise(original, 4, 1)
    for feeds in samples:
        feeds["x"][..., 1] = 30
    first, second, *_ = study(quantised(original), samples, original).ranking
    assert {"add0", "add1", "add2", "add3"} <= {*first.together}
    assert first.gain > second.gain + 6


def test_a_range_from_other_samples_clips():
    original = cnn()
    loud = [{"x": 4 * feeds["x"]} for feeds in noise(original, 4, 1)]
    ranking = study(quantised(original), loud, original).ranking
    [cause] = [cause for cost in ranking if cost.layer == "x_QuantizeLinear" for cause in cost.causes]
    low, high = (dict(cause.figures)[end] for end in ("low", "high"))
    values = np.array([feeds["x"] for feeds in loud[:3]])
    assert dict(cause.figures)["share"] == pytest.approx(np.mean((values < low) | (values > high)), abs=0.01)


def test_a_scale_shared_across_a_concat_is_named():
    original = opscope.Net(opset=17)
    x = original.input("x", (1, 64), "float32")
    small, large = (original.add("MatMul", x, size * np.eye(64, dtype="f"), name=f"by{size}") for size in (1, 100))
    joined = original.add("Concat", small, large, axis=1, name="concat")
    original.output(original.add("MatMul", joined, np.eye(128, 64, dtype="f"), name="pick"), "y")
    first = study(quantised(original), noise(original, 4, 1), original).ranking[0]
    assert "concat" in first.nodes
    assert "shared scale" in kinds(first)


def test_a_bias_that_overflows_is_named():
    original = cnn()
    net = quantised(original)
    [bias] = [node for node in net.nodes if node.outputs[0] == next(n for n in net.nodes if n.name == "c3").inputs[2]]
    exact = original.constants[next(node for node in original.nodes if node.name == "c3").inputs[2]]
    stored = np.clip(exact.astype(float) / 1e-12, -(2**31), 2**31 - 1).astype(np.int32)
    net.set_constants({bias.inputs[0]: stored, bias.inputs[1]: np.full_like(net.constants[bias.inputs[1]], 1e-12)})
    first = study(net, noise(original, 4, 1), original).ranking[0]
    assert (first.layer, kinds(first)[0]) == ("c3", "bias overflow")


def test_float16_overflow_is_named_and_repaired():
    original = opscope.Net(opset=17)
    x = original.add("MatMul", original.input("x", (1, 16), "float32"), np.eye(16, dtype="f") * 300.1, name="up")
    x = original.add("Sqrt", original.add("Mul", x, x, name="square"), name="root")
    original.output(original.add("Neg", x, name="last"), "y")
    found = study(quantised(original, "float16"), noise(original, 8, 1), original)
    assert (found.ranking[0].layer, kinds(found.ranking[0])) == ("square", ["float16 overflow"])
    repair = found.repair(min_sqnr=50)
    assert repair.reached
    assert repair.nodes_to_exclude == ["square", "root"]


def test_the_users_metric_decides_the_ranking():
    original = cnn(uneven=60)
    net, samples = quantised(original), noise(original, 4, 1)

    def error(outputs, expected):
        return float(np.abs(outputs["y"] - expected["y"]).mean())

    best = study(net, samples, original, metric=lambda *both: -error(*both)).ranking[0]
    worst = study(net, samples, original, metric=error).ranking[-1]
    assert (best.layer, best.gain) == ("c1", -worst.gain)
    with pytest.raises(opscope.OpscopeError, match="metric must return a finite number"):
        study(net, samples, original, metric=lambda *_: None)


def test_mnns_rounded_weights_are_ranked_but_not_repaired():
    feeds = load_case("corpus/mnn/tiny_conv")[1]
    net, original = (shared_path(f"corpus/mnn/{name}/model.mnn") for name in ("tiny_conv_int4_block", "tiny_conv"))
    found = study(net, [feeds, feeds], original)
    assert min(cost.weights for cost in found.ranking if cost.weights) == pytest.approx(found.sqnr, abs=6)
    with pytest.raises(opscope.OpscopeError, match="MNN can be ranked, but not changed"):
        found.repair(min_sqnr=30)


def test_a_spoilt_scale_in_mnns_older_int8_ranks_first():
    feeds = load_case("corpus/mnn/wild_ultraface_slim320")[1]
    net, original = (
        opscope.load(shared_path(f"corpus/mnn/wild_ultraface_slim320{kind}/model.mnn")) for kind in ("_quant", "")
    )
    # The net up to its first head.
    back = next(node for node in net.nodes if node.op == "Int8ToFloat")
    head = next(node.name for node in net.nodes if back.inputs[0] in node.outputs)
    net, original = net.cut(outputs=back.outputs), original.cut(outputs=back.inputs[:1])
    layer, after = (next(node for node in net.nodes if node.name == name) for name in ("194", "197"))
    # The first writes steps that are 32 times as coarse, and the second reads them so.
    factors = {layer.inputs[3]: 1 / 32, after.inputs[3]: 32, after.inputs[2]: 1 / 32}
    net.set_constants(
        {name: (net.constants[name] * by).astype(net.constants[name].dtype) for name, by in factors.items()}
    )
    ranking = study(net, [feeds], original).ranking
    assert (ranking[0].layer, kinds(ranking[0])[0]) == ("194", "range too wide")
    assert head in {cost.layer for cost in ranking}


@pytest.mark.parametrize("spoilt", ["c1", "c2", "c3"])
def test_a_spoilt_scale_in_mnns_newer_int8_ranks_first(spoilt):
    original, samples = opscope.load(opscope.serialize(cnn(), "mnn")), noise(cnn(), 1, 1)
    net = original.copy()
    for node in (node for node in net.nodes if node.op == "Convolution"):
        for name in (node.inputs[0], node.outputs[0]):
            if not net.tensors[name].quantization:
                is_spoilt = node.name == spoilt and name in node.outputs
                net.set_tensor(name, quantization=opscope.Quantization(1 if is_spoilt else 0.05, 0))
        net.set_attrs(node.name, int8Range=[-127, 127])
    found = study(net, samples, original)
    assert spoilt in found.ranking[0].nodes
    assert "range too wide" in kinds(found.ranking[0])
    [simulated] = found._evaluator.resuming()(Plan())
    np.testing.assert_allclose(simulated["y"], opscope.Session(net).run(samples[0])["y"], atol=0.01)


def test_a_trial_resumes_from_the_layer_that_it_changes(monkeypatch):
    original = cnn()
    evaluator, ran = study(quantised(original), noise(original, 1, 1), original)._evaluator, []
    run = Operation.run
    monkeypatch.setattr(Operation, "run", lambda self, tensors: ran.append(self) or run(self, tensors))
    evaluator.outputs(
        "", [Plan(exact=frozenset(evaluator.model.weights_of(evaluator.model.nodes["fc"])))], evaluator.file
    )
    assert len(ran) == 2  # The last layer, and the conversion of its result.


def test_the_search_resumes_from_the_layer_that_differs_from_its_last_plan(monkeypatch):
    original = cnn()
    evaluator, ran = study(quantised(original), noise(original, 1, 1), original)._evaluator, []
    first, second = (with_floats(evaluator.model, Plan(), layers) for layers in (["c1"], ["c1", "fc"]))
    [afresh], resumed, run = evaluator.resuming()(second), evaluator.resuming(), Operation.run
    resumed(first)
    monkeypatch.setattr(Operation, "run", lambda self, tensors: ran.append(self) or run(self, tensors))
    np.testing.assert_array_equal(resumed(second)[0]["y"], afresh["y"])
    assert len(ran) == 3  # What feeds the last layer, that layer, and the conversion of its result.


def test_arm_nns_resnet8_is_ranked_as_tflites_is():
    net, original = resnet8()
    armnn = opscope.load(shared_path("corpus/armnn/resnet8_int8_v2308/model.armnn"))
    [name], samples = armnn.inputs, crops(8, 0)
    ours = study(armnn, [{name: feeds["input_1"]} for feeds in samples], original).ranking
    theirs = study(net, samples, original).ranking
    figures = [sorted(cost.weights for cost in each if cost.weights) for each in (ours, theirs)]
    assert figures[0] == pytest.approx(figures[1], abs=0.5)


def test_a_cluster_gives_the_same_ranking():
    from distributed import Client, get_task_stream

    original = stream()
    net, samples = quantised(original), noise(original, 4, 1)
    cluster = Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None)
    with cluster as client, get_task_stream(client) as tasks:
        spread = study(net, samples, original, client=client).ranking
    assert tasks.data
    assert [replace(cost, causes=()) for cost in spread] == [
        replace(cost, causes=()) for cost in study(net, samples, original).ranking
    ]


def test_it_reports_progress_and_can_be_cancelled():
    original, cancel, seen = cnn(), threading.Event(), []

    def progress(stage, done, total):
        seen.append(done)
        if done == 3:
            cancel.set()

    with pytest.raises(opscope.RunStopped):
        opscope.sensitivity(quantised(original), noise(original, 4, 1), original, progress=progress, cancel=cancel)
    assert max(seen) == 3


def test_bad_input_is_refused():
    original = cnn()
    net, samples = quantised(original), noise(original, 2, 1)
    other = original.copy()
    other.set_constants(
        {
            name: np.random.default_rng(5).permutation(each.ravel()).reshape(each.shape)
            for name, each in other.constants.items()
        }
    )
    for arguments, message in [
        ((net, [], original), "there are no samples"),
        ((original, samples, original), "nothing in 'cnn' is quantised"),
        ((original, samples, net), "the original is quantised itself"),
        ((net, samples, other), "not the same net"),
        ((net, samples, stream()), "not the same net"),
        ((net, [{"x": np.zeros(3, "f")}], original), "sample 0 cannot be read"),
        ((net, original, samples), "the samples come second"),
    ]:
        with pytest.raises(opscope.OpscopeError, match=message):
            study(*arguments)


def test_a_real_fault_is_handed_to_compare():
    original = cnn()
    net = quantised(original)
    net.set_attrs("c3", pads=[2, 2, 0, 0])
    with pytest.raises(opscope.OpscopeError, match=r"rounding is not what is wrong.*suspects .*'c3'"):
        study(net, noise(original, 2, 1), original)


def test_a_file_of_a_folder_that_is_no_sample_is_left_out_and_named(tmp_path):
    original = cnn()
    net = quantised(original)
    (tmp_path / "labels.json").write_text('{"0": "cat"}')
    with pytest.raises(opscope.OpscopeError, match=r"labels\.json cannot be read"):
        study(net, tmp_path, original)
    for index, feeds in enumerate(samples := noise(original, 2, 1)):
        np.save(tmp_path / f"{index}.npy", feeds["x"])
    found = study(net, tmp_path, original)
    assert found.sqnr == study(net, samples, original).sqnr
    assert "Left out 1 of 3 samples; sample labels.json" in repr(found)


def test_a_dynamic_quantiser_counts_with_the_product_that_it_feeds():
    original = stream()
    ranking = study(quantised(original, "dynamic"), noise(original, 2, 1), original).ranking
    assert all(cost.weights and cost.activations for cost in ranking if not cost.together)


def test_errors_that_only_add_up_are_not_said_to_hide_one_another():
    original = stream(outlier=0)
    assert not any(
        cost.together for cost in study(quantised(original, "4-bit"), noise(original, 4, 1), original).ranking
    )


def test_gains_that_rest_on_one_sample_are_called_chance():
    original = cnn()
    net, samples = quantised(original), noise(original, 4, 1)
    assert "chance" not in repr(study(net, samples, original))
    samples[0]["x"] *= 4
    assert "so the gains may be chance" in repr(study(net, samples, original))
