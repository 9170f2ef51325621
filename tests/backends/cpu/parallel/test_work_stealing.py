"""Compiled jobs on several threads, and the memory that their results reuse."""

import operator
import os
import runpy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from opscope_engine.backends.cpu import buffers
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.pointers import address
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.parallel.thread_pool import POOL
from tests.backends.cpu.any_layout import noise
from tests.backends.cpu.test_core import MUCH, python

FLOAT32 = np.dtype(np.float32)
X = noise(300_000)


def adds_up(context, number):
    return np.array_equal(apply(context, operator.add, FLOAT32, X, np.array(number, FLOAT32)), X + number)


def test_callers_that_share_workers_and_memory_each_get_their_own_result():
    context = Context(3)

    def both_kinds_of_work(number):
        context.parallel(lambda start, stop: None, 3, MUCH)
        return adds_up(context, number)

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(both_kinds_of_work, range(200)))


def test_a_job_does_not_wait_for_a_worker_that_is_busy_elsewhere():
    begun, done = threading.Barrier(3), threading.Event()

    def hold(start, stop):
        begun.wait(120)
        assert done.wait(120)

    with ThreadPoolExecutor(1) as other:
        held = other.submit(Context(2).parallel, hold, 2, MUCH)
        begun.wait(120)
        assert adds_up(Context(2), 1)
        done.set()
        held.result()


def test_workers_go_to_sleep_when_nothing_runs():
    assert adds_up(Context(2), 1)
    for _ in range(12_000):
        if POOL.awake == 1:
            break
        threading.Event().wait(0.01)
    assert POOL.awake == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_process_shares_jobs_but_not_memory_with_its_parent():
    script = """
import operator, os, sys
import numpy as np
from opscope_engine.backends.cpu import buffers
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
context, x = Context(2), np.ones(300_000, np.float32)
add = lambda number: apply(context, operator.add, x.dtype, x, np.array(number, x.dtype))
kept = add(1)
if os.fork() == 0:
    del kept
    sys.exit(int(not all((add(number) == number + 1).all() for number in range(20))))
print(os.wait()[1], kept.min(), kept.max())
"""
    assert python("-W", "ignore", "-c", script) == "0 2.0 2.0"


def test_memory_is_used_again_only_when_no_view_of_it_is_left():
    allocate = Context(1).allocator((100, 100), FLOAT32)
    first = allocate()
    place, view = address(first), first.T[3:][::2]
    del first
    second = allocate()
    assert address(second) != place
    del view
    assert address(allocate()) == place


def test_any_number_of_results_can_be_held():
    allocate = Context(1).allocator((1000,), FLOAT32)
    held = []
    for number in range(50):
        held.append(allocate())
        held[-1][:] = number
    assert [set(array.tolist()) for array in held] == [{number} for number in range(50)]


def test_memory_that_is_held_stays_so_after_an_import_under_a_debugger():
    def look_at_locals(frame, event, argument):
        dict(frame.f_locals)
        return look_at_locals

    tracer = sys.gettrace()
    sys.settrace(look_at_locals)
    try:
        module = runpy.run_path(buffers.__file__)
    finally:
        sys.settrace(tracer)
    allocate = module["Buffers"]([]).allocator((1000,), FLOAT32)
    assert not np.shares_memory(allocate(), allocate())
