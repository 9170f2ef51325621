"""The second process must ask for the kernels that the run needs, or its work is lost."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import opscope
from opscope_engine.backends.cpu.simd.vector_code import tile_kind
from opscope_engine.child_process import ChildProcess
from opscope_engine.graph import analyse
from opscope_engine.runtime import compile_ahead

NAMES = """
import pickle, sys
from numba.core import dispatcher
import opscope
from opscope_engine.runtime.compile_ahead import kernels_for

if sys.argv[1] == "ahead":
    wanted = [each.args[0] for each in kernels_for(pickle.load(sys.stdin.buffer))]
    assert not any(each.overloads for each in wanted)
else:
    wanted, get = [], dispatcher.Dispatcher.get_compile_result
    dispatcher.Dispatcher.get_compile_result = lambda self, signature: (wanted.append(self), get(self, signature))[1]
    opscope.Session(opscope.examples.detector(), threads=1).run(opscope.examples.feeds(0))
print(*{each.py_func.__qualname__ for each in wanted})
"""


def test_it_finds_the_kernels_of_a_run_without_weights_and_without_compiling_them():
    net = opscope.examples.detector()
    request = pickle.dumps(compile_ahead.distinct_calls(analyse(net)))
    assert len(request) < sum(array.nbytes for array in net.constants.values()) / 2
    ahead, run = (
        set(subprocess.check_output([sys.executable, "-c", NAMES, how], input=request).split())
        for how in ("ahead", "run")
    )
    assert b"_multiply" in run
    assert run <= ahead


@pytest.mark.parametrize(("is_empty", "threads", "starts"), [(True, 2, 1), (False, 2, 0), (True, 1, 0)])
def test_it_starts_once_and_only_for_an_empty_cache_and_a_second_thread(monkeypatch, is_empty, threads, starts):
    asked = []
    monkeypatch.setattr("opscope_engine.runtime.executor.usable_cores", lambda: 2)
    monkeypatch.setattr(compile_ahead, "_ONCE", compile_ahead.threading.Lock())
    monkeypatch.setattr(compile_ahead, "is_cache_empty", lambda: is_empty)
    monkeypatch.setattr(compile_ahead, "distinct_calls", asked.append)
    monkeypatch.setattr(compile_ahead, "_ask", lambda request: None)
    for _ in range(2):
        opscope.Session(opscope.examples.detector(), threads=threads).run(opscope.examples.feeds(0))
    assert len(asked) == starts


def tiling(*repeats):
    net = opscope.Net()
    for count in repeats:
        net.output(net.add("Tile", net.input(f"x{count}", (1,)), np.int64([count])))
    return compile_ahead.distinct_calls(analyse(net))


def test_it_does_not_try_an_op_whose_result_is_large(monkeypatch):
    shapes = []
    monkeypatch.setattr(compile_ahead.Kernels, "bind", lambda *given: shapes.append(given[-1][0].shape))
    compile_ahead.kernels_for(tiling(10, 10**8, 10**11))
    assert shapes == [(10,)]


def test_the_process_answers_a_parent_that_waits_and_ends_with_one_that_is_gone():
    child = ChildProcess("the compiler")
    child.start("-m", compile_ahead.__name__)
    assert child.ask([tiling(10)], lambda: None) is None
    child.close()
    orphan = subprocess.check_output([sys.executable, "-m", compile_ahead.__name__], input=pickle.dumps(tiling(10)))
    assert orphan == b""


def test_a_dtype_that_came_through_a_pickle_gives_a_kernel_the_same_key():
    own = np.dtype(np.float32)
    other = pickle.loads(pickle.dumps(own))
    closures = [(tile_kind.__wrapped__(first, 6, 16), tile_kind.__wrapped__(own, 4, 16)) for first in (own, other)]
    assert pickle.dumps(closures[0]) == pickle.dumps(closures[1])


def test_a_process_that_is_closed_under_its_waiting_thread_says_so():
    child = ChildProcess("the compiler")
    child.start("-c", "import time; time.sleep(60)")
    with pytest.raises(opscope.OpscopeError, match="the compiler's process was closed"):
        child.ask([], child.close)
