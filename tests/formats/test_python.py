import numpy as np
import pytest

import opscope
from opscope_engine.formats.python import listing
from opscope_engine.graph.initialisers import initialised
from opscope_engine.graph.structure import parts_of
from tests.corpus import CORPUS, load_case
from tests.graph.test_edit_properties import run_code
from tests.onnx_text import model_bytes
from tests.runtime.test_control import CASES


def small_net():
    net = opscope.Net()
    x = net.add("Conv", net.input("image", ("n", 1, 8, 8)), initialised("he", (8, 1, 3, 3), seed=1), name="stem/conv")
    net.output(net.add("LeakyRelu", x, alpha=0.1, name="leak"), "y")
    return net


def test_built_net_reads_as_one_would_write_it():
    assert opscope.to_python(small_net()).splitlines() == [
        "import numpy as np",
        "import opscope",
        "",
        "net = opscope.Net()",
        'image = net.input("image", ("n", 1, 8, 8), "float32")',
        "stem_conv_w = net.constant(",
        '    "stem/conv/W",',
        '    np.random.default_rng(1).normal(0, 0.471, (8, 1, 3, 3)).astype("float32"),',
        ")",
        'stem_conv = net.add("Conv", image, stem_conv_w, name="stem/conv")',
        'y = net.add("LeakyRelu", stem_conv, name="leak", alpha=0.1, outputs=["y"])',
        "net.output(y)",
    ]


def test_loaded_net_replays_its_edits_for_as_long_as_its_file_is_unchanged(tmp_path):
    path = tmp_path / "m.onnx"
    opscope.save(small_net(), path)
    net, gain = opscope.load(path), np.float32([2])
    net.insert("y", "Mul", gain, name="gain")
    gain[0] = 3
    net = net.cut(inputs=["stem/conv"])
    opscope.save(net, tmp_path / "other.onnx")
    assert opscope.to_python(net).splitlines()[-3:] == [
        f'net = opscope.load("{path}")',
        'net.insert("y", "Mul", np.array([2.0], "float32"), name="gain")',
        'net = net.cut(inputs=["stem/conv"])',
    ]
    twin = net.copy()
    opscope.save(net, path)
    assert opscope.to_python(net).splitlines()[-1] == f'net = opscope.load("{path}")'
    assert "load" not in opscope.to_python(twin)
    assert opscope.diff(twin, run_code(opscope.to_python(twin))) == []


@pytest.mark.parametrize("name", CORPUS)
def test_real_model_without_a_file_is_rebuilt_whole(name):
    net = opscope.load(load_case(f"corpus/onnx/{name}")[0].read_bytes())
    assert opscope.diff(net, run_code(opscope.to_python(net))) == []
    assert len(listing(net)) < 300_000


@pytest.mark.parametrize("case", CASES)
def test_subgraphs_and_functions_are_rebuilt(case):
    net = opscope.load(model_bytes(*CASES[case][:2]))
    assert opscope.diff(net, run_code(opscope.to_python(net))) == []


def test_code_guesses_no_domain_and_drops_no_scale():
    net = opscope.Net()
    net.add("relu", net.input("x", (2,)), domain="ai.onnx", check=False)
    dangling = opscope.Net()
    dangling.add("Relu", "absent", check=False)
    parts_of(dangling).declared["absent"] = opscope.TensorInfo(quantization=opscope.Quantization(0.5))
    for original in (net, dangling):
        made = {}
        exec(opscope.to_python(original), made)
        assert (made["net"].opsets.keys(), parts_of(made["net"]).declared) == ({""}, parts_of(original).declared)
