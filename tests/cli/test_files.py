"""`opscope convert` and `opscope diff`."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import opscope
from opscope.cli import main


def scaling(weights=(1, 2, 3)):
    net = opscope.Net()
    net.output(net.add("Mul", net.input("x", (3,)), net.constant("w", np.float32(weights)), name="scale"), "y")
    return net


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opscope.save(scaling(), "a.onnx")


def test_converted_there_and_back_a_model_runs_in_onnxruntime(capsys):
    assert main(["convert", "a.onnx", "b.opsn"]) == 0
    assert Path("b.opsn").read_bytes()[4:8] == b"OPSN"
    assert capsys.readouterr().out == f"Wrote b.opsn: 1 node, {Path('b.opsn').stat().st_size:,} bytes\n"
    assert main(["convert", "b.opsn", "c.onnx"]) == 0
    [y] = onnxruntime.InferenceSession("c.onnx").run(None, {"x": np.float32([2, 2, 2])})
    assert y.tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a.onnx", "b.txt"], "no format 'txt'"),
        (["absent.onnx", "b.opsn"], "no file 'absent.onnx'"),
        (["a.onnx", "b.opsn", "--external-data"], "for ONNX"),
    ],
)
def test_refused_conversion_writes_nothing(words, cause, capsys):
    assert main(["convert", *words]) == 1
    assert cause in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["a.onnx"]


def test_equal_nets_in_two_formats_exit_with_0(capsys):
    opscope.save(scaling(), "b.opsn")
    assert main(["diff", "a.onnx", "b.opsn"]) == 0
    assert capsys.readouterr().out == "The nets are equal.\n"


def test_different_nets_exit_with_1(capsys):
    opscope.save(scaling((1, 2.5, 3)), "b.opsn")
    assert main(["diff", "a.onnx", "b.opsn"]) == 1
    assert capsys.readouterr().out == "changed constant 'w': 1 of 3 values moved: [1] 2.0 → 2.5\n1 change\n"


@pytest.mark.parametrize("other", ["absent.opsn", "cut.opsn"])
def test_error_is_told_apart_from_a_difference(other, capsys):
    Path("cut.opsn").write_bytes(opscope.serialize(scaling())[:100])
    assert main(["diff", "a.onnx", other]) == 2
    printed = capsys.readouterr()
    assert (printed.out, other in printed.err) == ("", True)
