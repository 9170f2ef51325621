"""The benchmark models leave nothing but shapes and constants to the CPU."""

import pytest

import opscope
from opscope_engine.backends.cuda.host_work import is_host_work
from opscope_engine.backends.cuda.registry import entry_for
from opscope_engine.graph import analyse
from tests.corpus import missing, shared_path

CORPUS = ["squeezenet", "ultraface_rfb320", "yunet", "fastestdet", "yolox_nano_nms", "ppocr_det"]


def path_of(name):
    if name in CORPUS:
        return shared_path(f"corpus/onnx/{name}/model.onnx")
    try:
        from benchmarks import models

        return getattr(models, name)()
    except (ImportError, OSError) as error:
        return missing(f"{name} cannot be fetched: {error}")


@pytest.mark.parametrize("name", [*CORPUS, "resnet18", "minilm"])
def test_every_op_on_floats_has_a_device_kernel(name):
    net = opscope.load(path_of(name))
    assert opscope.Session(net, backend="cuda").fallbacks == []
    calls = analyse(net).calls
    assert len(calls) == len(net.nodes)
    for node, call in calls.items():
        has_floats = any(value and value.data is None and value.dtype.kind == "f" for value in call.inputs)
        if has_floats and call.op != "Shape":
            assert entry_for(call), node
            assert not is_host_work(call), node
