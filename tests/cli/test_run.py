"""`opscope info` and `opscope run`, and what all commands share. `opscope lab` is in test_lab.py."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from opscope.cli import main

A = np.arange(12, dtype=np.float32).reshape(4, 3)
B = np.ones((4, 3), np.float32)


def write_model(path, nodes, inputs=("a", "b"), weights=None):
    """Inputs are float32 [N, 3], and the last node gives the output."""
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", 3]) for name in inputs],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with `model.onnx`, which gives `y = (a - b) × [1, 2, 3]`, and files of feeds."""
    monkeypatch.chdir(tmp_path)
    nodes = [helper.make_node("Sub", ["a", "b"], ["gap"], "sub"), helper.make_node("Mul", ["gap", "w"], ["y"], "mul")]
    write_model("model.onnx", nodes, weights={"w": np.float32([1, 2, 3])})
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.save("lr=0.1.npy", B)
    np.savez("both.npz", a=A, b=B)


@pytest.fixture
def opscope(capsys):
    """Runs a command that must succeed, and gives its lines with single spaces."""

    def command(*words):
        status, printed = main(words), capsys.readouterr()
        assert (status, printed.err) == (0, "")
        return [" ".join(line.split()) for line in printed.out.splitlines()]

    return command


def in_a_process(*words, python=(), **options):
    command = [sys.executable, *python, "-m", "opscope", *words]
    return subprocess.Popen(command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options)


def test_info_shows_ends_opsets_ops_and_weights(opscope):
    assert set(opscope("info", "model.onnx")) >= {
        "model.onnx: net 'tiny', 2 nodes",
        "Opsets: ai.onnx 17",
        "a float32 [N, 3]",
        "y float32 [N, 3]",
        "Sub 1",
        "float32 1 tensor 3 values 12 bytes",
    }


def test_info_lists_nodes_with_their_shapes_on_request(opscope):
    row = "mul Mul float32 [N, 3], float32 [3] -> float32 [N, 3]"
    assert row in opscope("info", "model.onnx", "--nodes")
    assert row not in opscope("info", "model.onnx")


def test_info_looks_inside_subgraphs(opscope):
    def branch(op):
        weight = numpy_helper.from_array(np.float32([1, 2, 3]), f"{op}_w")
        node = helper.make_node(op, ["a", weight.name], [f"{op}_y"], op.lower())
        return helper.make_graph([node], op, [], [helper.make_empty_tensor_value_info(f"{op}_y")], [weight])

    choice = helper.make_node("If", ["flag"], ["y"], "if", then_branch=branch("Add"), else_branch=branch("Mul"))
    write_model("if.onnx", [choice], inputs=["a"], weights={"flag": np.array(True)})
    assert set(opscope("info", "if.onnx", "--nodes")) >= {
        "if.onnx: net 'tiny', 1 node, and 2 more inside them",
        "float32 2 tensors 6 values 24 bytes",
        "then_branch:",
        "add Add float32 [N, 3], float32 [3] -> float32 [N, 3]",
    }


def test_faulty_node_is_named_by_info_and_stops_run(opscope, capsys):
    write_model("odd.onnx", [helper.make_node("Frobnicate", ["a"], ["y"], "mystery")])
    assert "node 'mystery' (Frobnicate)" in opscope("info", "odd.onnx")[-1]
    assert main(["run", "odd.onnx"]) == 1
    assert "node 'mystery' (Frobnicate)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "sources",
    [["a=a.npy", "b=b.npy"], ["a.npy", "b.npy"], ["b.npy", "a=a.npy"], ["both.npz"], ["a=both.npz", "lr=0.1.npy"]],
)
def test_run_takes_inputs_by_name_by_order_and_from_an_archive(opscope, sources):
    lines = opscope("run", "model.onnx", *(f"--input={source}" for source in sources), "--output", "out.npz")
    with np.load("out.npz") as saved:
        assert list(saved) == ["y"]
        np.testing.assert_array_equal(saved["y"], (A - B) * [1, 2, 3])
    assert not any("seed" in line.lower() for line in lines)


def test_run_shows_and_saves_kept_tensors(opscope):
    options = ["--input=both.npz", "--keep=gap", "--backend=reference", "--threads=1", "--output=out.npz"]
    lines = opscope("run", "model.onnx", *options)
    assert lines[lines.index("Kept") + 1] == "gap float32 [4, 3] min -1 max 10 mean 4.5 std 3.45205"
    with np.load("out.npz") as saved:
        np.testing.assert_array_equal(saved["gap"], A - B)


def test_statistics_count_nan_and_inf_apart(opscope):
    np.save("bad.npy", np.float32([[np.nan, np.inf, -np.inf], [1, 1, 1], [3, 3, 3]]))
    lines = opscope("run", "model.onnx", "--input=bad.npy", "--backend=reference")
    assert "a float32 [3, 3] min 1 max 3 mean 2 std 1 1 NaN 2 Inf" in lines


def test_run_seeds_what_is_not_given_and_says_so(opscope):
    def run(seed):
        return opscope("run", "model.onnx", "--input=a.npy", f"--seed={seed}")

    assert "seed" in run(1)[1].lower()
    assert any(line.startswith("b float32 [4, 3]") for line in run(1))
    assert run(1) == run(1)
    assert run(1)[-1] != run(2)[-1]


def test_run_names_its_fallbacks(opscope):
    write_model("det.onnx", [helper.make_node("Det", ["a"], ["y"], "volume")], inputs=["a"])
    np.save("square.npy", np.diag(np.float32([1, 2, 3])))
    lines = opscope("run", "det.onnx", "--input=square.npy")
    assert "y float32 [] values 6" in lines
    assert lines[-2].startswith("Fallbacks")
    assert lines[-1] == "volume Det"


@pytest.mark.parametrize("command", ["info", "run", "lab"])
@pytest.mark.parametrize("model", ["absent.onnx", "empty.onnx", "cut.onnx", "a.npy", "."])
def test_bad_model_is_refused_in_one_line(capsys, command, model):
    Path("empty.onnx").touch()
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:60])
    assert main([command, model]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("opscope: FormatError: ")
    assert printed.err.count("\n") == 1
    assert not Path("opscope-notebooks").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--input=c=a.npy"], ["'c'", "'a'", "'b'"]),
        (["--input=a=wide.npy"], ["[4, 5]", "[N, 3]"]),
        (["--input=a=text.npy"], ["float32"]),
        (["--input=absent.npy"], ["no file 'absent.npy'"]),
        (["--input=model.onnx"], ["'model.onnx'", "no picture, sound, tensor file or text"]),
        (["--input=both.npz", "--input=a=a.npy"], ["'a' is given twice"]),
        (["--input=both.npz", "--input=a.npy"], ["no input is left"]),
        (["--keep=nothing"], ["'nothing'"]),
        (["--threads=0"], ["threads"]),
        (["--output=model.onnx"], ["should end in .npz"]),
        (["--output=absent/out.npz"], ["no folder 'absent'"]),
        (["--output=folder.npz"], ["folder.npz"]),
    ],
)
def test_bad_option_of_run_is_refused_with_its_cause(capsys, options, words):
    np.save("wide.npy", np.zeros((4, 5), np.float32))
    np.save("text.npy", np.full((4, 3), "x"))
    Path("folder.npz").mkdir()
    assert main(["run", "model.onnx", *options]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert [word for word in words if word not in line] == []


@pytest.mark.parametrize(
    "words", [[], ["fly"], ["info"], ["info", "model.onnx", "--port=1"], ["run", "m", "--seed=-1"]]
)
def test_bad_usage_takes_one_line_and_points_to_help(capsys, words):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    [line] = capsys.readouterr().err.splitlines()
    assert "--help" in line


@pytest.mark.parametrize("words", [["info", "--nodes"], ["run"]])
def test_control_characters_in_names_are_escaped(opscope, words):
    name = "x\x1b[2J\n\u202e"
    write_model("names.onnx", [helper.make_node("Relu", [name], ["y\x07"], "n\r\x9b")], inputs=[name])
    text = " ".join(opscope(*words, "names.onnx"))
    assert text.isprintable()
    assert r"x\x1b[2J\n\u202e" in text


def test_names_survive_a_terminal_that_has_only_ascii():
    write_model("names.onnx", [helper.make_node("Relu", ["größe"], ["y"])], inputs=["größe"])
    out, err = in_a_process("info", "names.onnx", env=os.environ | {"PYTHONIOENCODING": "ascii"}).communicate()
    assert err == ""
    assert r"gr\xf6\xdfe" in out


def test_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    process = in_a_process("info", "model.onnx", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_full_disk_takes_one_line():
    with open("/dev/full", "w") as full:
        process = in_a_process("info", "model.onnx", stdout=full)
    assert (process.communicate()[1], process.returncode) == ("opscope: [Errno 28] No space left on device\n", 1)


def test_ctrl_c_is_quiet():
    os.mkfifo("slow.npy")
    # A test run in the background inherits an ignored SIGINT; a terminal's foreground job does not.
    process = in_a_process(
        "run", "model.onnx", "--input=slow.npy", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    # This returns once opscope has opened the other end, where it then waits for data.
    with open("slow.npy", "wb"):
        process.send_signal(signal.SIGINT)
    assert (process.communicate(), process.returncode) == (("", ""), 130)


@pytest.mark.parametrize("words", [["--help"], ["lab", "--help"], ["info", "model.onnx"]])
def test_quick_commands_import_neither_numba_nor_jupyter(words):
    process = in_a_process(*words, python=["-X", "importtime"])
    imported = {line.split("|")[-1].strip().split(".")[0] for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0
    assert "opscope" in imported
    assert not imported & {"numba", "llvmlite", "IPython", "ipywidgets", "traitlets", "jupyter_core", "jupyterlab"}


def test_run_prints_a_classifiers_top_classes_with_their_labels(opscope):
    write_model("classifier.onnx", [helper.make_node("Softmax", ["a"], ["y"])], inputs=["a"])
    np.save("odds.npy", np.log(np.float32([[1, 7, 2]])))
    Path("labels.txt").write_text("ant\nbee\ncow\n")
    lines = opscope("run", "classifier.onnx", "--input", "odds.npy", "--labels", "labels.txt", "--backend", "reference")
    assert lines[-4:] == ["Top classes of 'y'", "70.0% class 1 bee", "20.0% class 2 cow", "10.0% class 0 ant"]
