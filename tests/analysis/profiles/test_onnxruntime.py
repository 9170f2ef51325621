import json

import numpy as np
import onnx
import onnxruntime
import pytest

import opscope
from opscope.cli import main
from tests.corpus import CORPUS, load_case

DETECTOR = opscope.examples.detector()


def recorded(model, feeds, folder, runs=1):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options)
    for _ in range(runs):
        session.run(None, feeds)
    return folder / session.end_profiling()


def kernel_events(events):
    return [event for event in events if event["name"].endswith("_kernel_time")]


def rewritten(path, events):
    (changed := path.with_name("changed.json")).write_text(json.dumps(events))
    return changed


@pytest.fixture(scope="module")
def detector_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    opscope.save(DETECTOR, folder / "detector.onnx")
    return folder / "detector.onnx", recorded(folder / "detector.onnx", dict(opscope.examples.feeds()), folder)


# The kernels inside an If are in the file twice. That model has a test of its own.
@pytest.mark.parametrize("name", [name for name in CORPUS if name != "silero_vad_if"])
def test_the_kernels_time_lands_on_nodes(name, tmp_path):
    model, feeds, _ = load_case(f"corpus/onnx/{name}")
    path = recorded(model, feeds, tmp_path)
    profile = opscope.read_profile(path, opscope.load(model))
    total = sum(event["dur"] for event in kernel_events(json.loads(path.read_text()))) / 1e6
    assert profile.seconds == pytest.approx(total)
    assert sum(node.seconds for node in profile.nodes) >= 0.95 * total
    convolutions = [node for node in profile.nodes if node.op.endswith("Conv")]
    assert all("Conv" in node.kernel for node in convolutions)
    assert len({node.covers for node in convolutions}) == len(convolutions)


def test_nameless_kernels_land_where_their_names_would_put_them(tmp_path):
    path, feeds, _ = load_case("corpus/onnx/ultraface_slim_qlinear")
    model = onnx.load(path)
    for number, node in enumerate(model.graph.node):
        node.name = f"layer{number}"
    file = recorded(model.SerializeToString(), feeds, tmp_path)
    events, right = json.loads(file.read_text()), {}
    for number, event in enumerate(kernel_events(events), 1):
        if event["args"]["op_name"] == "QLinearConv":
            right[event["name"].split("_")[0]] = number
            event.update(name=f"_token_{number}_kernel_time", dur=number * 1e6)
    profile = opscope.read_profile(rewritten(file, events), opscope.load(model.SerializeToString()))
    assert {node.name: round(node.kernel_seconds) for node in profile.nodes if node.op == "QLinearConv"} == right


def test_the_kernels_inside_an_if_count_once(tmp_path):
    model, feeds, _ = load_case("corpus/onnx/silero_vad_if")
    path = recorded(model, feeds, tmp_path)
    [outer] = [event for event in kernel_events(json.loads(path.read_text())) if event["args"]["op_name"] == "If"]
    profile = opscope.read_profile(path, opscope.load(model))
    assert [node.seconds for node in profile.nodes if node.op == "If"] == [outer["dur"] / 1e6]
    assert profile.unplaced == ()


def test_an_unknown_kernel_is_unplaced_and_another_provider_makes_crossings(detector_files):
    events = json.loads(detector_files[1].read_text())
    first = next(event for event in kernel_events(events) if event["args"]["op_name"].endswith("Conv"))
    first["args"]["provider"] = "XnnpackExecutionProvider"
    events.insert(2, {**first, "name": "Odd_kernel_time", "dur": 500, "args": {"op_name": "Odd"}})
    profile = opscope.read_profile(rewritten(detector_files[1], events), DETECTOR)
    assert profile.unplaced == (("Odd", 0.0005),)
    assert "could not be placed" in profile._repr_html_()
    moved = [node.name for node in profile.nodes if node.provider == "Xnnpack"]
    assert moved[0] == DETECTOR.nodes[0].name
    assert {writer for writer, _ in profile.crossings} == {moved[-1]}


def test_a_profile_of_another_model_is_refused(detector_files):
    with pytest.raises(opscope.OpscopeError, match="profile of another model"):
        opscope.read_profile(detector_files[1], opscope.load(load_case("corpus/onnx/mnist")[0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: "", "is empty"),
        (lambda text: "[]", "holds no run"),
        (lambda text: '{"boxes": 1}', "not the events"),
        (lambda text: "hello", "no profile"),
    ],
)
def test_a_file_that_is_no_whole_profile_is_refused(detector_files, tmp_path, change, message):
    (path := tmp_path / "bad.json").write_text(change(detector_files[1].read_text()))
    with pytest.raises(opscope.OpscopeError, match=message):
        opscope.read_profile(path, DETECTOR)


def test_the_command_shows_a_file_beside_the_installed_runtime(detector_files, capsys):
    assert main(["profile", *map(str, detector_files), "--beside", "onnxruntime", "--runs=1"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("on onnxruntime") == 2
    assert "Conv" in printed.partition("Differences by op")[2]


def test_a_residual_counts_for_the_normalisation_that_adds_it():
    net, weights = opscope.Net(), np.random.default_rng(0).standard_normal((11, 8), np.float32)
    x = net.input("x", (1, 4, 8), "float32")
    dense = net.add("Add", net.add("MatMul", x, weights[:8], name="product"), weights[8], name="bias")
    net.output(net.add("LayerNormalization", net.add("Add", dense, x, name="skip"), *weights[9:], name="norm"))
    profile = opscope.read_profile("onnxruntime", net, runs=1, threads=1)
    assert [node.covers for node in profile.nodes] == [("product", "bias")] * 2 + [("skip", "norm")] * 2
