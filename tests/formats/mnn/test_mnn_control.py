"""Recurrent layers, loops, branches and 3-D convolutions, as MNN's converter writes them and as MNN runs them."""

from collections import Counter

import numpy as np
import onnx
import pytest

import opscope
from opscope_engine.formats.byte_map.byte_map import byte_map
from tests.corpus import assert_passes_check, load_case
from tests.formats.mnn import real_mnn
from tests.formats.mnn.peers import assert_agree, assert_same_bits, noise, real_outputs, reloaded, run
from tests.formats.mnn.test_mnn_converted import converted
from tests.formats.mnn.test_mnn_files import assert_saved_or_refused
from tests.formats.test_mutations import explored, fate, low_tensor_limit, mutations  # noqa: F401
from tests.onnx_text import model_bytes

LOOP = """
g (float[2,3] x, int32 count) => (float[2,3] y, float[N,2,3] all) <bool go = {1}> {
    limit = Cast<to = 7>(count)
    y, all = Loop(limit, go, x) <body =
    step (int64 i, bool going, float[2,3] h) => (bool on, float[2,3] new, float[2,3] seen)
    <float zero = {0.0}, float most = {50.0}> {
        total = ReduceSum<keepdims = 0>(h)
        positive = Greater(total, zero)
        new = If(positive) <
            then_branch = up () => (float[2,3] more) { more = Add(h, h) },
            else_branch = down () => (float[2,3] less) { less = Mul(x, h) }>
        on = Less(total, most)
        seen = Tanh(new)
    }>
}
"""


def recurrent(op, gates, directions, more="", gives_state=True):
    states = ["h", "c"][: 1 + (op == "LSTM")]
    ends = [", ".join(f"float[{directions},2,5] {name}{side}" for name in states) for side in "0n"]
    direction = "bidirectional" if directions == 2 else "forward"
    text = f"""g (float[4,2,3] x, {ends[0]}) => (float[4,{directions},2,5] y{f", {ends[1]}" * gives_state}) {{
        y, {"n, ".join(states)}n = {op}<hidden_size = 5, direction = "{direction}"{more}>
            (x, w, r, b, , {"0, ".join(states)}0)
    }}"""
    feeds = {"x": noise(4, 2, 3)} | {f"{name}0": noise(directions, 2, 5, seed=ord(name)) for name in states}
    return (
        text,
        {"w": (directions, 5 * gates, 3), "r": (directions, 5 * gates, 5), "b": (directions, 10 * gates)},
        feeds,
    )


def volume(op, attrs, w):
    text = (
        f"g (float[2,2,5,4,4] x) => (float[N,C,D,H,W] y) {{ y = {op}<kernel_shape = {list(w[2:])}, {attrs}>(x, w, b) }}"
    )
    return text, {"w": w, "b": (2,)}, {"x": noise(2, 2, 5, 4, 4)}


WHOLE = ["--useOriginRNNImpl"]
MODELS = {
    "While LSTM": (*recurrent("LSTM", 4, 1), []),
    "Reverse LSTM": (*recurrent("LSTM", 4, 2), []),
    "While GRU": (*recurrent("GRU", 3, 2, ", linear_before_reset = 1"), []),
    "While with weights outside": (*recurrent("LSTM", 4, 1), ["--saveExternalData", "--weightQuantBits", "8"]),
    "LSTM": (*recurrent("LSTM", 4, 2), WHOLE),
    "RNN": (*recurrent("RNN", 1, 2), []),
    "RNNSequenceGRU": (*recurrent("GRU", 3, 1), WHOLE),
    # MNN leaves this op's last state of the backward direction unwritten.
    "RNNSequenceGRU both ways": (*recurrent("GRU", 3, 2, ", linear_before_reset = 1", gives_state=False), WHOLE),
    "While around an If": (LOOP, {}, {"x": -np.abs(noise(2, 3)), "count": np.array(12, np.int32)}, []),
    "Im2Col": (*volume("Conv", "strides = [2,1,1], pads = [1,1,0,1,1,0]", (2, 2, 3, 3, 2)), []),
    "Col2Im": (*volume("ConvTranspose", "strides = [2,2,1], pads = [1,1,0,1,1,0]", (2, 2, 3, 3, 2)), []),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """For each name: our net, its feeds, MNN's outputs, and MNN's outputs for the file that we save."""
    folder, jobs = tmp_path_factory.mktemp("control"), {}
    for index, (name, (text, weights, feeds, options)) in enumerate(MODELS.items()):
        model = onnx.load_from_string(model_bytes(text, 14, 8))
        del model.opset_import[1]
        for key, shape in weights.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape) * 0.4, key))
        onnx.save(model, path := folder / f"{index}.onnx")
        jobs[name] = path, feeds, options
    found = converted(jobs, folder)
    cases = {name: (reloaded(net, "opsn"), feeds) for name, (net, feeds, _) in found.items()}
    again = real_outputs(cases, tmp_path_factory.mktemp("saved"))
    return {name: (*found[name], again[name]) for name in MODELS}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", MODELS)
def test_conversion_runs_as_in_mnn(name, backend, models):
    net, feeds, right, _ = models[name]
    assert name.split()[0] in {node.op for node in net.nodes}
    session = opscope.Session(net, backend)
    assert_agree(outputs := session.run(feeds), right)
    assert_same_bits(session.run(feeds), outputs)
    seen = {name: array for step in session.steps(feeds, into=True) for name, array in step.outputs.items()}
    assert_same_bits({name: seen[name] for name in outputs}, outputs)
    assert session.fallbacks == []


@pytest.mark.parametrize("name", MODELS)
def test_saved_file_means_the_same_to_mnn(name, models):
    net, _, right, again = models[name]
    assert_agree(again, right, tolerance=1e-6)
    assert opscope.diff(net, reloaded(net)) == []


def test_edit_inside_a_loop_is_saved(models, tmp_path):
    net, feeds, right, _ = models["While LSTM"]
    net, loop = net.copy(), next(node for node in net.nodes if node.op == "While")
    body = loop.attrs["body_graph"].copy()
    body.insert("O_next_copy", "Neg", name="minus")
    net.set_attrs(loop.name, body_graph=body)
    [edited] = real_outputs({"edited": (net, feeds)}, tmp_path).values()
    assert_agree(edited, right | {"y": -right["y"]})
    assert_agree(run(net, feeds), edited)


def test_loop_has_shapes_bytes_and_a_comparison(models):
    net, feeds, _, _ = models["While LSTM"]
    assert net.outputs["y"].shape == (4, 1, 2, 5)
    assert opscope.compare(net, feeds, "mnn").ok
    places = {owner.inside for owner in byte_map(opscope.serialize(net, "mnn")).sizes.by_node}
    assert {level[1] for place in places for level in place} == {"body_graph"}


def test_voice_detector_with_a_branch(tmp_path):
    path, feeds, right = load_case("corpus/onnx/silero_vad_if")
    real_mnn.convert([["ONNX", path, target := tmp_path / "model.mnn"]])
    net = opscope.load(target)
    net.set_tensor("input", shape=feeds["input"].shape)
    assert_agree(run(reloaded(net), feeds), right)


@pytest.mark.parametrize("name", ["mnn_conv3d", "mnn_recurrent", "mnn_zero_size"])
def test_reported_model(name):
    path, feeds, right = load_case(f"reports/{name}")
    session = opscope.Session(opscope.load(path.with_suffix(".mnn")))
    assert_passes_check(f"reports/{name}", session.run(feeds), right)
    assert session.fallbacks == []


def test_damaged_subgraphs_are_refused_or_run(models):
    fates = Counter()
    for turn, data in enumerate(mutations(opscope.serialize(models["While around an If"][0], "mnn"), 150)):
        fates[outcome := fate(data)] += 1
        if turn % 10 == 0:
            assert outcome == "refused" or not explored(data, "mnn")
        if turn % 5 == 1 and outcome != "refused":
            assert_saved_or_refused(opscope.load(data))
    assert min(fates["refused"], fates["ran"]) > 10


TENSOR_ARRAY_OPS = {f"TensorArray{kind}" for kind in ("", "Size", "Insert", "Read", "Concat")}
APPENDING = """
g (float[2,3] x) => (float[2,N,3] all, float[2,3] last) <int64 count = {3}, bool go = {1}, int64 end = {-1}> {
    none = SequenceEmpty()
    y, list = Loop(count, go, x, none) <body =
    step (int64 i, bool going, float[2,3] h, seq(float[2,3]) old) => (bool on, float[2,3] new, seq(float[2,3]) more) {
        on = Identity(going)
        new = Add(h, h)
        more = SequenceInsert(old, new)
    }>
    all = ConcatFromSequence<axis = 1, new_axis = 1>(list)
    last = SequenceAt(list, end)
}
"""


def test_loop_that_appends_to_a_list(tmp_path):
    (path := tmp_path / "appending.onnx").write_bytes(model_bytes(APPENDING, 14, 8))
    [(net, feeds, right)] = converted({"it": (path, {"x": noise(2, 3)}, [])}, tmp_path).values()
    [body] = [node.attrs["body_graph"] for node in net.nodes if node.op == "While"]
    assert {node.op for node in (*net.nodes, *body.nodes)} >= TENSOR_ARRAY_OPS
    np.testing.assert_array_equal(right["all"], np.stack([feeds["x"] * factor for factor in (2, 4, 8)], 1))
    for backend in ("reference", "cpu"):
        assert_same_bits((session := opscope.Session(net, backend)).run(feeds), right)
        assert session.fallbacks == []
    assert opscope.diff(net, reloaded(net)) == []
    assert opscope.compare(net, feeds, opscope.load(path)).ok
    assert (report := opscope.compare(net, feeds, "mnn")).ok, report
