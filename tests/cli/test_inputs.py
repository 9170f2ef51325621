import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import opscope
from opscope.cli import main

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
SETTINGS = ["--fit", "crop", "--channels", "bgr", "--mean", "1,2,3", "--scale", "1/4"]
RIGHT = ((PIXELS[:, 1:7, ::-1] - [1, 2, 3]) / 4).transpose(2, 0, 1)[None]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """`y = image × gain`, with the gain as the first input."""
    monkeypatch.chdir(tmp_path)
    net = opscope.Net()
    net.output(net.add("Mul", net.input("gain", ()), net.input("image", (1, 3, 6, 6))), "y")
    opscope.save(net, "model.onnx")
    Image.fromarray(PIXELS).save("my photo.png")


def test_a_picture_finds_its_input_and_a_number_needs_no_file(capsys):
    inputs = ["--input", "my photo.png", "--input", "gain=2"]
    assert main(["run", "model.onnx", "--backend=reference", *inputs, *SETTINGS, "--output=out.npz"]) == 0
    with np.load("out.npz") as saved:
        np.testing.assert_array_equal(saved["y"], 2 * RIGHT)
    assert "RGB order" not in capsys.readouterr().out


@pytest.mark.parametrize("words", [["run"], ["profile", "--runs=1"], ["compare", "model.onnx"]])
def test_each_command_prints_the_assumptions_with_their_options(capsys, words):
    assert main([words[0], "model.onnx", *words[1:], "--backend=reference", "--input=image=my photo.png"]) == 0
    printed = capsys.readouterr().out
    assert "Stretched from 8 × 6 to 6 × 6. (--fit)" in printed
    assert "Values run from 0 to 1. (--values)" in printed


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--input=my photo.png", "--size=big"], "size must be a width"), (["--fit=crop"], "none was given")],
)
def test_a_bad_or_idle_option_is_refused(capsys, words, cause):
    assert main(["run", "model.onnx", *words]) == 1
    assert cause in capsys.readouterr().err


def test_lab_writes_the_inputs_into_the_notebook(monkeypatch):
    opened = []
    monkeypatch.setattr("opscope.cli.lab_server.serve", lambda root, notebook, options: opened.append(notebook))
    for words in ([], ["--input", "my photo.png", "--input=gain=2", *SETTINGS]) * 2:
        assert main(["lab", "model.onnx", "--no-browser", *words]) == 0
    assert [path.name for path in opened] == ["model.ipynb", "model-2.ipynb"] * 2

    monkeypatch.chdir(opened[1].parent)
    variables = {}
    exec(json.loads(Path(opened[1]).read_text())["cells"][0]["source"], variables)
    np.testing.assert_array_equal(variables["bench"].stepper.tensor("image"), RIGHT)
    assert variables["bench"].stepper.tensor("gain") == 2
    variables["bench"].close()
