"""How threads share a compiled job, without the GIL and without a system call.

Each helper watches one word, its board. A caller posts its job on the free boards and starts on its own share of the
tasks; whoever runs out takes from the shares of the others. The caller then withdraws the offers that nobody took,
so it waits only for helpers that are at work: never for one that sleeps, is busy elsewhere or has no core.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from opscope_engine.backends.cpu.jit import compiled, jit
from opscope_engine.backends.cpu.jit.pointers import (
    HEADER,
    WORD,
    Address,
    address,
    call_at,
    entry_point,
    read,
    stack_space,
    words,
)
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.parallel.atomics import acquire, advance, exchange, pause
from opscope_engine.tensors import DType

MAX_WAYS = 64
MAX_ARRAYS = 48

_LINE_WORDS = 16
"""Words that different threads write lie this far apart, since CPUs fetch cache lines in pairs."""
_LINE = _LINE_WORDS * WORD
_OFFER_WORDS = (MAX_WAYS + 1) * _LINE_WORDS
_TUPLE_ITEMS = tuple.__basicsize__
_CLAIMS_PER_SHARE = 8

_EAGER_TURNS = 6_000
"""A wait of more turns than this, about 0.2 ms, lets other threads have the core."""
_LAST_TURN = 30_000

BOARDS = np.zeros((MAX_WAYS, _LINE_WORDS), np.int64)
"""A row for each way. Its first word is 0, the address of an offer, or that plus one while the helper works on it."""
RECALL = 1
"""The column that calls a helper back to Python."""

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
YIELD = ctypes.cast(_yield, ctypes.c_void_p).value


class Job(NamedTuple):
    entry: int
    tasks: int
    ways: int
    plan: Address
    boards: Address
    give_way: Address


@functools.cache
def job_entry(kernel: Any, kind: DType) -> int:
    """Compile `kernel(start, stop, way, plan, arrays, kind)`, where `kind` is a dtype or a tile's kind.

    `plan` is the address of its record, and `arrays` that of a list of where the launch's arrays begin.
    """
    return entry_point(kernel, *[types.intp] * 5, types.DType(numba.from_dtype(kind)))


def board_address(way: int) -> int:
    return address(BOARDS) + way * _LINE


@scalar
def _wait(turn: int, give_way: int) -> None:
    pause()
    if turn > _EAGER_TURNS and turn % 32 == 0:
        call_at(give_way, (turn,))


@scalar
def _take_part(offer: int, way: int) -> None:
    """An offer is a line that names the job and the arrays, and then a line for each way with its next task."""
    job, arrays = read(Job, words(offer)[0], 0), words(offer)[1]
    claim = job.tasks // (job.ways * _CLAIMS_PER_SHARE) + 1
    for turn in range(job.ways):
        owner = (way + turn) % job.ways
        counter, end = offer + (owner + 1) * _LINE, job.tasks * (owner + 1) // job.ways
        while acquire(counter) < end:
            start = advance(counter, claim)
            if start < end:
                call_at(job.entry, (start, min(start + claim, end), way, job.plan, arrays, 0))


@jit
def watch(board: int, way: int, give_way: int) -> None:
    """Help with what is posted on the board, until nothing has come for about a millisecond or Python calls."""
    turn = 0
    while turn < _LAST_TURN and not acquire(board + RECALL * WORD):
        offer = acquire(board)
        if offer and exchange(board, offer, offer + 1):
            _take_part(offer, way)
            exchange(board, offer + 1, 0)
            turn = 0
        turn += 1
        _wait(turn, give_way)


def compile_watch() -> None:
    compiled(watch, *[types.intp] * 3)


@jit
def _launch(job_address: int, arguments: int) -> None:
    """`arguments` is the `id` of a tuple of arrays. Reading it here is ten times as quick as unboxing them."""
    job, arrays = read(Job, job_address, 0), stack_space(arguments, MAX_ARRAYS)
    for index in range(words(arguments + HEADER)[0]):
        words(arrays)[index] = words(words(arguments + _TUPLE_ITEMS)[index] + HEADER)[0]
    if job.ways == 1:
        if job.tasks:
            call_at(job.entry, (0, job.tasks, 0, job.plan, arrays, 0))
        return
    offer = stack_space(arguments, _OFFER_WORDS)
    words(offer)[0], words(offer)[1] = job_address, arrays
    for way in range(job.ways):
        words(offer)[(way + 1) * _LINE_WORDS] = job.tasks * way // job.ways
    for way in range(1, job.ways):
        exchange(job.boards + way * _LINE, 0, offer)
    _take_part(offer, 0)
    for way in range(1, job.ways):
        board, turn = job.boards + way * _LINE, 0
        exchange(board, offer, 0)
        while acquire(board) == offer + 1:
            turn += 1
            _wait(turn, job.give_way)


@functools.cache
def launcher() -> Callable[[int, int], None]:
    return compiled(_launch, types.intp, types.intp)
