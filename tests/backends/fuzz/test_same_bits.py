import numpy as np
import pytest

import opscope
from opscope_engine.backends.cpu import context
from opscope_engine.runtime import Executor
from tests.backends.fuzz.sound_cases import CASES
from tests.one_op import one_op_model


def bits(arrays):
    return [array.tobytes() for array in arrays.values()]


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("op", CASES)
def test_bits_depend_neither_on_threads_nor_on_a_weight_being_replaced_by_its_copy(op, backend, monkeypatch):
    monkeypatch.setattr(context, "WORK_PER_THREAD", 1)
    for case in CASES[op]:
        options = {"opset": case.opset, "outputs": case.outputs, **case.attrs}
        model, feeds = one_op_model(op, case.inputs, constants=range(1, len(case.inputs)), **options)
        net = opscope.load(model)
        plain = opscope.Session(net, backend, threads=1).run(feeds)
        walk = Executor(net, backend, threads=3).walk(feeds)
        step = next(walk).step
        for name, array in list(step.inputs.items()):
            step.replace(name, np.array(array, order="F"))
        assert bits(next(walk).step.outputs) == bits(plain)
