"""Sequences and optionals, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import opscope
from opscope.cli import main
from opscope_engine.containers import spread
from opscope_engine.runtime import seeded_feeds
from tests.corpus import assert_passes_check, load_case
from tests.one_op import optimised, run_onnxruntime

X = np.arange(30, dtype=np.float32).reshape(5, 6)

CHUNKS = """g (float[N, 6] x) => (float[N, 2] y, seq(float[N, 2]) parts) <int64 two = {2}, int64 last = {-1}> {
    parts = SplitToSequence<axis = 1>(x, two)
    part = SequenceAt(parts, last)
    y = Neg(part)
}"""
APPENDING = """g (float[N, 6] x, int64 n) => (float[?, 6] y) {
    none = SequenceEmpty()
    rows = Loop(n, , none) <body = b (int64 i, bool on, seq(float) old) => (bool again, seq(float) new) {
        again = Identity(on)
        row = Gather(x, i)
        new = SequenceInsert(old, row)
    }>
    y = ConcatFromSequence<axis = 0, new_axis = 1>(rows)
}"""
UNBINDING = """g (float[N, 6] x) => (seq(float) rows, seq(float) kept) <int64 one = {1}, int64[2] cuts = {1, 5}> {
    rows = SplitToSequence<axis = 0, keepdims = 0>(x, one)
    kept = SplitToSequence<axis = 1, keepdims = 0>(x, cuts)
}"""
EDITING = """g (seq(float) given, int64 at) => (seq(float) doubled, int64 count, float[?, 6] joined) {
    moved = SequenceAt(given, at)
    rest = SequenceErase(given, at)
    all = SequenceInsert(rest, moved)
    doubled = SequenceMap(all) <body = b (float[?, 6] x) => (float[?, 6] y) { y = Add(x, x) }>
    count = SequenceLength(rest)
    joined = ConcatFromSequence<axis = -2>(all)
}"""
MASKING = """g (float[N, 6] x, optional(float[6]) mask) => (float[N, 6] y, optional(float[6]) same) {
    given = OptionalHasElement(mask)
    same = Identity(mask)
    y = If(given) <
        then_branch = t () => (float[N, 6] masked) { m = OptionalGetElement(mask)  masked = Mul(x, m) },
        else_branch = e () => (float[N, 6] plain) { plain = Neg(x) }
    >
}"""

RUNS = {
    CHUNKS: [{"x": X}, {"x": -X}, {"x": X[:2]}],
    UNBINDING: [{"x": X}],
    APPENDING: [{"x": X, "n": np.array(n)} for n in (3, 5, 1)],
    # Equally long, but of other shapes.
    EDITING: [{"given": [X[:cut], X[cut:]], "at": np.array(at)} for cut, at in ((1, 0), (3, 0), (4, -1))],
    MASKING: [{"x": X, "mask": mask} for mask in (X[1], None, X[2])],
}


def shapes(values):
    """`assert_equal` would let one broadcast to the other."""
    return {name: tensor.shape for name, tensor in spread(values).items()}


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}').SerializeToString()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("graph", RUNS, ids=["chunks", "unbinding", "appending", "editing", "masking"])
def test_runs_steps_and_saves_give_what_onnx_runtime_does(graph, backend):
    net = opscope.load(opscope.serialize(original := opscope.load(model(graph))))
    assert opscope.diff(original, net) == []
    assert not net.problems
    session = opscope.Session(net, backend)
    for feeds in RUNS[graph]:
        right = dict(zip(net.outputs, run_onnxruntime(model(graph), feeds), strict=True))
        np.testing.assert_equal(got := session.run(feeds), right)
        assert shapes(got) == shapes(right)
        stepped = {name: value for step in session.steps(feeds, into=True) for name, value in step.outputs.items()}
        np.testing.assert_equal({name: stepped[name] for name in right}, right)
        np.testing.assert_equal(run_onnxruntime(opscope.serialize(net, "onnx"), feeds), list(right.values()))
    assert not session.fallbacks


def test_a_chunk_as_pytorch_exports_it_gives_its_stored_outputs():
    path, feeds, right = load_case("reports/sequence")
    assert_passes_check("reports/sequence", opscope.Session(opscope.load(path)).run(feeds), right)


def test_shapes_are_followed_through_a_sequence_and_a_loop():
    chunks, appending = (opscope.load(model(graph)).tensors for graph in (CHUNKS, APPENDING))
    assert (str(chunks["parts"]), str(chunks["y"])) == ("sequence of float32 [3, N, 2]", "float32 [N, 2]")
    assert (str(appending["rows"]), str(appending["y"])) == ("sequence of float32 [?, 6]", "float32 [?, 6]")


def test_a_sequence_is_replaced_or_skipped_as_a_tensor_is():
    session = opscope.Session(opscope.load(model(CHUNKS)))
    for step in session.steps({"x": X}):
        if step.info.op == "SplitToSequence":
            step.replace("parts", step.outputs["parts"][::-1])
    np.testing.assert_array_equal(step.outputs["y"], -X[:, :2])
    skipped = session.run({"x": X}, before=lambda inputs, info: info.op != "SplitToSequence")
    np.testing.assert_equal(skipped["parts"], [np.zeros((5, 2))] * 3)


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ({"given": [X], "at": 1}, r"'moved' \(SequenceAt\).* 1 tensors has no position 1"),
        ({"given": [], "at": -1}, "0 tensors has no position -1"),
        ({"given": X, "at": 0}, "must be a list of float32 arrays"),
        ({"given": None, "at": 0}, "must be a list of float32 arrays"),
        ({"given": [X, X.T], "at": 0}, r"shapes \[6, 5\] and \[5, 6\] cannot be joined"),
    ],
)
def test_bad_input_is_refused_with_its_cause(feeds, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        opscope.Session(opscope.load(model(EDITING))).run(feeds)


def test_an_op_on_tensors_refuses_a_sequence():
    net = opscope.load(model("g (seq(float) x) => (float y) { y = Relu(x) }"))
    assert "'x' is sequence of float32" in str(net.problems["y"])


def test_a_net_with_a_sequence_input_is_built_rebuilt_and_fed_seeded_values():
    net = opscope.Net()
    net.output(net.add("ConcatFromSequence", net.input("x", (3, 2, 4), "sequence of float32"), axis=1), "y")
    exec(opscope.to_python(net), rebuilt := {})
    assert opscope.diff(net, rebuilt["net"]) == []
    assert opscope.Session(net).run(seeded_feeds(net)[0])["y"].shape == (2, 12)


def test_only_a_net_that_declares_a_container_needs_version_2_of_opsn():
    def version(graph):
        regions = opscope.annotate(opscope.serialize(opscope.load(model(graph))))
        return next(region.value for region in regions if region.path == "version")

    assert (version(MASKING), version("g (float x) => (float y) { y = Neg(x) }")) == (2, 1)
    sample = opscope.load(Path(__file__).parents[1] / "formats/opsn/samples/v2_containers.opsn")
    assert list(map(str, sample.inputs.values())) == ["sequence of int64 [?, 2]", "optional sequence of float32 [?]"]


def test_an_ort_file_keeps_its_sequences(tmp_path):
    net, feeds = opscope.load(optimised(model(EDITING), tmp_path / "model.ort")), RUNS[EDITING][0]
    np.testing.assert_equal(list(opscope.Session(net).run(feeds).values()), run_onnxruntime(model(EDITING), feeds))


def test_the_command_line_saves_each_tensor_of_a_sequence(tmp_path):
    (path := tmp_path / "chunks.onnx").write_bytes(model(CHUNKS))
    main(["run", str(path), "--output", str(tmp_path / "out.npz")])
    with np.load(tmp_path / "out.npz") as saved:
        assert list(saved) == ["y", "parts[0]", "parts[1]", "parts[2]"]
        np.testing.assert_array_equal(saved["y"], -saved["parts[2]"])


def test_pins_and_a_round_trip_look_into_a_sequence(tmp_path):
    net, pins = opscope.load(model(EDITING)), tmp_path / "editing.pins.npz"
    feeds = RUNS[EDITING][0]
    opscope.pin(net, feeds, pins, update=True)
    assert "doubled" in opscope.pin(net, feeds, pins).tensors
    with pytest.raises(AssertionError, match="moved"):
        opscope.pin(net, feeds | {"given": [X[:1], X[1:] + 1]}, pins)
    assert repr(opscope.RoundTrip(opscope.load(model(CHUNKS)), "onnx")).count(": ok.") == 3
