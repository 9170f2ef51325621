"""Work stealing for compiled jobs, without the GIL and without a system call.

Each worker thread spins on one word, its slot. A caller posts its job in the free slots and starts on its own share of
the tasks; whoever runs out steals from the shares of the others. The caller then withdraws the offers that nobody took,
so it waits only for workers that have begun: never for one that sleeps, is busy elsewhere or has no core.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from opscope_engine.backends.cpu.jit import compiled, entry_point, jit
from opscope_engine.backends.cpu.jit.cache import KernelCache
from opscope_engine.backends.cpu.jit.pointers import (
    HEADER,
    WORD,
    Address,
    address,
    call_at,
    read,
    stack_space,
    words,
)
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.parallel.atomics import acquire, advance, exchange, pause
from opscope_engine.tensors import DType

MAX_WORKERS = 64
MAX_ARRAYS = 48

_LINE_WORDS = 16
"""Words that different threads write lie this far apart, since CPUs fetch cache lines in pairs."""
_LINE = _LINE_WORDS * WORD
_OFFER_WORDS = (MAX_WORKERS + 1) * _LINE_WORDS
_TUPLE_ITEMS = tuple.__basicsize__
_CLAIMS_PER_SHARE = 8

_EAGER_TURNS = 6_000
"""A wait of more turns than this, about 0.2 ms, lets other threads have the core."""
_LAST_TURN = 30_000

SLOTS = np.zeros((MAX_WORKERS, _LINE_WORDS), np.int64)
"""A row for each worker. Its first word is 0, the address of an offer, or that plus one while the worker runs it."""
RECALL = 1
"""The column that calls a worker back to Python."""

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
YIELD = ctypes.cast(_yield, ctypes.c_void_p).value


class Job(NamedTuple):
    entry: int
    tasks: int
    workers: int
    plan: Address
    slots: Address
    yield_core: Address


@functools.cache
def job_entry(kernel: Any, kind: DType) -> int:
    """Compile `kernel(start, stop, worker, plan, arrays, kind)`, where `kind` is a dtype or a tile's kind.

    `plan` is the address of its record, and `arrays` that of a list of where the launch's arrays begin.
    """
    return entry_point(kernel, *[types.intp] * 5, types.DType(numba.from_dtype(kind)))


def slot_address(worker: int) -> int:
    return address(SLOTS) + worker * _LINE


@scalar
def _wait(turn: int, yield_core: int) -> None:
    pause()
    if turn > _EAGER_TURNS and turn % 32 == 0:
        call_at(yield_core, (turn,))


@scalar
def _take_part(offer: int, worker: int) -> None:
    """An offer is a line that names the job and the arrays, and then a line for each worker with its next task."""
    job, arrays = read(Job, words(offer)[0], 0), words(offer)[1]
    claim = job.tasks // (job.workers * _CLAIMS_PER_SHARE) + 1
    for turn in range(job.workers):
        owner = (worker + turn) % job.workers
        counter, end = offer + (owner + 1) * _LINE, job.tasks * (owner + 1) // job.workers
        while acquire(counter) < end:
            start = advance(counter, claim)
            if start < end:
                call_at(job.entry, (start, min(start + claim, end), worker, job.plan, arrays, 0))


@jit
def spin(slot: int, worker: int, yield_core: int) -> None:
    """Run what is posted in the slot, until nothing has come for about a millisecond or Python calls."""
    turn = 0
    while turn < _LAST_TURN and not acquire(slot + RECALL * WORD):
        offer = acquire(slot)
        if offer and exchange(slot, offer, offer + 1):
            _take_part(offer, worker)
            exchange(slot, offer + 1, 0)
            turn = 0
        turn += 1
        _wait(turn, yield_core)


def compile_spin() -> None:
    compiled(spin, *[types.intp] * 3)


@scalar
def _start_of(arguments: int, index: int) -> int:
    """`arguments` is the `id` of a tuple of arrays. Reading it here is ten times as quick as unboxing them."""
    return words(words(arguments + _TUPLE_ITEMS)[index] + HEADER)[0]


@scalar
def run_job(job_address: int, arrays: int) -> None:
    """A task may call this too."""
    job = read(Job, job_address, 0)
    if job.workers == 1:
        if job.tasks:
            call_at(job.entry, (0, job.tasks, 0, job.plan, arrays, 0))
        return
    offer = stack_space(arrays, _OFFER_WORDS)
    words(offer)[0], words(offer)[1] = job_address, arrays
    for worker in range(job.workers):
        words(offer)[(worker + 1) * _LINE_WORDS] = job.tasks * worker // job.workers
    for worker in range(1, job.workers):
        exchange(job.slots + worker * _LINE, 0, offer)
    _take_part(offer, 0)
    for worker in range(1, job.workers):
        slot, turn = job.slots + worker * _LINE, 0
        exchange(slot, offer, 0)
        while acquire(slot) == offer + 1:
            turn += 1
            _wait(turn, job.yield_core)


@jit
def _launch(job: int, arguments: int) -> None:
    arrays = stack_space(arguments, MAX_ARRAYS)
    for index in range(words(arguments + HEADER)[0]):
        words(arrays)[index] = _start_of(arguments, index)
    run_job(job, arrays)


@jit
def _replay(program: int, arguments: int) -> None:
    """A program is the number of its launches, and for each its job, the number of its arrays, and their places.

    A place is an index into `arguments` and an offset; or a negative number and an address.
    """
    arrays, at = stack_space(arguments, MAX_ARRAYS), 1
    for _ in range(words(program)[0]):
        job, count = words(program)[at], words(program)[at + 1]
        for index in range(count):
            source, offset = words(program)[at + 2 + 2 * index], words(program)[at + 3 + 2 * index]
            words(arrays)[index] = offset + (_start_of(arguments, source) if source >= 0 else 0)
        run_job(job, arrays)
        at += 2 + 2 * count


def is_cache_empty() -> bool:
    """Every job needs the launcher. Where nothing can be cached, the answer is no."""
    launch: Any = _launch
    return isinstance(launch._cache, KernelCache) and not launch._cache.holds((types.intp,) * 2, launch.targetctx)


@functools.cache
def replayer() -> Callable[[int, int], None]:
    return compiled(_replay, types.intp, types.intp)


@functools.cache
def launcher() -> Callable[[int, int], None]:
    return compiled(_launch, types.intp, types.intp)
