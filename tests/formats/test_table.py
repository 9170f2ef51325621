"""The manual's example of a new format, followed: one descriptor and one row."""

import re
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope.cli import main
from opscope.views.hex.pages import summary_of
from opscope.views.opener.widget import Opener
from opscope_engine.formats import table
from opscope_engine.formats.byte_map.byte_map import byte_map

MANUAL = Path(__file__).parents[2] / "docs" / "extending.md"
FILE = b"CHAIN\nNeg\nRelu\n"


@pytest.fixture
def chain():
    package = {}
    exec(textwrap.dedent(re.search(r"## A format\n.*?```python\n(.*?)```", MANUAL.read_text(), re.S)[1]), package)
    return package["FORMAT"]


def test_read_only_format_opens_and_is_listed_but_is_not_offered_for_saving(chain, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(table, "FORMATS", (*table.FORMATS, chain))
    (path := tmp_path / "net.chain").write_bytes(FILE)
    net = opscope.load(path)
    assert opscope.Session(net).run({"x": np.float32([-2, -1, 0, 1])})["y"].tolist() == [2, 1, 0, 0]
    assert [region.path for region in opscope.annotate(path)] == ["sign", "ops"]
    assert summary_of(byte_map(path))["format"] == ".chain"
    main(["info", str(path)])
    assert "Relu" in capsys.readouterr().out
    assert Opener(print, None)._formats == "ONNX, TFLite, MNN, Arm NN, Paddle-Lite, .ort, .opsn or Chain"
    with pytest.raises(opscope.OpscopeError, match="or Chain model, but it begins with"):
        opscope.load(b"something else")
    assert table.written_names() == ["opsn", "onnx", "tflite", "nb", "armnn", "mnn"]
    with pytest.raises(opscope.OpscopeError, match="writes no format 'chain'"):
        opscope.save(net, path)
    assert path.read_bytes() == FILE


def test_format_with_a_writer_is_saved(chain, monkeypatch, tmp_path):
    chain = replace(chain, write=lambda net: [b"CHAIN\n", *(f"{node.op}\n".encode() for node in net.nodes)])
    monkeypatch.setattr(table, "FORMATS", (*table.FORMATS, chain))
    opscope.save(net := opscope.load(FILE), tmp_path / "net.chain")
    assert (tmp_path / "net.chain").read_bytes() == opscope.serialize(net, "chain") == FILE
    assert "chain" in table.written_names()


def test_importing_opscope_loads_no_reader_of_an_edge_format():
    loaded = subprocess.check_output([sys.executable, "-c", "import opscope, sys; print(*sys.modules)"], text=True)
    assert set(re.findall(r"formats\.(\w+)\.reader", loaded)) <= {"onnx", "opsn"}
