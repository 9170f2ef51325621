"""Memory stays within its budget."""

import tracemalloc

import numpy as np
import pytest

import opscope
from opscope_engine.analysis.compare.cache import BUDGET_VARIABLE
from tests.analysis.compare.nets import compare, random


def chain(length, size, faulty=None):
    net = opscope.Net()
    x = net.input("x", (size,), "float32")
    for at in range(length):
        x = net.add("Cos" if at == faulty else "Sin", x, name=f"n{at}")
    net.output(x, "y")
    return net


@pytest.mark.parametrize("against", ["net", "onnxruntime"])
def test_tensors_beyond_the_budget_are_computed_again(monkeypatch, against):
    monkeypatch.setenv(BUDGET_VARIABLE, "2")
    size, length = 1 << 16, 60
    net, feeds = chain(length, size, faulty=40), {"x": random(size)}
    other = chain(length, size) if against == "net" else against
    tracemalloc.start()
    report = compare(net, feeds, other)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # One side's run alone has 16 MB.
    assert peak < 12e6
    assert report.suspects == (["n40"] if against == "net" else [])
    for side in report.tensors("n1").values():
        np.testing.assert_allclose(side, np.sin(np.sin(feeds["x"])), atol=1e-6)
