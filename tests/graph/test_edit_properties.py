import random

import pytest

import opscope
from opscope_engine.graph import analyse
from opscope_engine.graph.editing import restore, snapshot
from tests.graph.random_edits import random_edit, starting_net


def run_code(source):
    variables = {}
    exec(source, variables)
    return variables["net"]


@pytest.mark.parametrize("seed", range(60))
def test_random_edits_can_be_undone_saved_and_written_as_code(seed, tmp_path):
    net, generator = starting_net(), random.Random(seed)
    if seed % 2:
        opscope.save(net, tmp_path / "it's a model.onnx")
        net = opscope.load(tmp_path / "it's a model.onnx")
    states = []
    for _ in range(40):
        state, data = snapshot(net), opscope.serialize(net, format="onnx")
        try:
            if (edited := random_edit(net, generator)) is not net:
                restore(net, snapshot(edited))
            states.append((state, data))
        except opscope.OpscopeError:
            assert opscope.serialize(net, format="onnx") == data
        afresh = analyse(net)
        assert (dict(net.tensors), net.problems.keys()) == (afresh.tensors, afresh.problems.keys())

    source = opscope.to_python(net)
    assert ("opscope.load(" in source) == bool(seed % 2)
    assert opscope.diff(net, run_code(source)) == []
    assert opscope.diff(net, opscope.load(opscope.serialize(net, format="onnx"))) == []
    for state, data in reversed(states):
        restore(net, state)
        assert opscope.serialize(net, format="onnx") == data
    assert opscope.diff(net, starting_net()) == []
