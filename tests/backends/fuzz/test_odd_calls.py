"""Compiled code checks no bounds, so the odd calls run in a child process, where a crash is only a failure."""

import re
import subprocess
import sys
import warnings
import zlib
from pathlib import Path

import numpy as np

import opscope
import opscope_engine.memory
from opscope_engine.graph.inference import compatible
from opscope_engine.tensors import TensorInfo
from tests.backends.fuzz.mutations import MUTATIONS, change_a_dtype, mutated
from tests.backends.fuzz.sound_cases import CASES

TRIES = 12
"""For each sound case."""
NOT_A_REASON = re.compile("kernel failed|cannot be computed|shape rule failed|out of memory|reference backend")
# Each further dtype would compile the kernels again.
QUICK_MUTATIONS = [mutation for mutation in MUTATIONS if mutation is not change_a_dtype]


def outcome(case, backend):
    """The outputs, or None for a refusal that names its cause."""
    model, feeds = case.model()
    net = opscope.load(model)
    try:
        outputs = opscope.Session(net, backend, threads=1).run(feeds)
    except opscope.OpscopeError as error:
        refusal = error
    else:
        assert all(compatible(TensorInfo(y.shape, y.dtype), net.outputs[name]) for name, y in outputs.items())
        return list(outputs.values())
    assert refusal.node == "node"
    assert not NOT_A_REASON.search(str(refusal)), refusal
    return None


def is_tame(case):
    """Whether nothing in it overflows float32, which `reference` does not compute in."""
    floats = [x for x in case.inputs if x is not None and x.dtype.kind == "f"]
    floats += [np.array(value) for value in case.attrs.values() if isinstance(value, float)]
    return all((abs(x) < 1000).all() for x in floats) and case.attrs.get("p", 1) < 10


def check(case):
    compiled, plain = outcome(case, "cpu"), outcome(case, "reference")
    assert (compiled is None) == (plain is None)
    if compiled and is_tame(case):
        for got, right in zip(compiled, plain, strict=True):
            np.testing.assert_allclose(got, right, rtol=1e-4, atol=1e-4, strict=True)
    return compiled is not None


def main():
    warnings.simplefilter("error")
    # A tensor that would fit a large machine is refused here, to keep the test small.
    opscope_engine.memory._machine_bytes = lambda: 10**7
    for op, cases in CASES.items():
        print("sound", op, flush=True)
        assert all(map(check, cases))
        random = np.random.default_rng(zlib.crc32(op.encode()))
        for _ in range(TRIES * len(cases)):
            case = mutated(random, cases, QUICK_MUTATIONS)
            print(case, flush=True)
            check(case)


def test_an_odd_call_is_refused_with_a_reason_or_gives_the_same_on_both_backends():
    command = [sys.executable, "-m", "tests.backends.fuzz.test_odd_calls"]
    child = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=900)
    assert child.returncode == 0, f"{child.stdout.splitlines()[-1:]}\n{child.stderr}"


if __name__ == "__main__":
    main()
