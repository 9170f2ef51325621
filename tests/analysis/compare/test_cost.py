"""Memory stays within its budget, and the work for a tensor does not grow with the net."""

import tracemalloc

import numpy as np
import pytest

import opscope
from opscope_engine.analysis.compare.alignment.readings import Given
from opscope_engine.analysis.compare.alignment.shortlist import Shortlist
from opscope_engine.analysis.compare.cache import BUDGET_VARIABLE
from opscope_engine.analysis.compare.values import Values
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


@pytest.mark.parametrize("stored", [np.float16, lambda array: np.rint(array * 20 + 128).astype(np.uint8)])
def test_few_of_many_dumps_are_measured_and_the_partner_is_among_them(stored):
    tensors = random(200, 300)
    given = {f"dump{at}": Given(Values(stored(tensor))) for at, tensor in enumerate(tensors)}
    shortlist = Shortlist(given, given, Values(tensors[0]), ())
    listed = shortlist.nearest(Values(tensors[150]))
    assert "dump150" in listed
    assert len(listed) <= 16
    shortlist.take("dump150")
    assert "dump150" not in shortlist.nearest(Values(tensors[150]))
