"""Elementwise expressions, as short programs that are run on a stretch of elements while it is in the cache.

Each instruction is the flat loop of one formula, the same whether its op runs alone or in a chain. So fusing keeps
the bits, and a new chain compiles nothing.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numba import types

from opscope_engine.backends.cpu.jit import entry_point, jit
from opscope_engine.backends.cpu.jit.cache import source_digest
from opscope_engine.backends.cpu.jit.pointers import call_at, read, words
from opscope_engine.backends.cpu.jit.scalars import Formula, map_run, scalar
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.tensors import Array, DType

BUFFER_BYTES = 4096
"""Of a stretch of one array."""

MAX_BUFFERS = 16
BUFFER_WORDS = MAX_BUFFERS * BUFFER_BYTES // 8
MAX_SLOTS = 64
_MAX_READS = 3


@dataclass(frozen=True, eq=False)
class Operand:
    """The kernel's input at `position`, or the constant `data`. An input that is constant has both."""

    shape: Ints
    dtype: DType
    position: int | None = None
    data: Array | None = None


@dataclass(frozen=True, eq=False)
class Step:
    formula: Formula
    dtype: DType
    reads: "tuple[Term, ...]"


Term: TypeAlias = Operand | Step


def constant(value: Any, dtype: DType) -> Operand:
    data = np.asarray(value, dtype)
    return Operand(data.shape, dtype, data=data)


def terms_under(root: Term) -> tuple[list[Operand], list[Step]]:
    """Each once, and a step after all that it reads."""
    seen: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in seen:
            for read_term in term.reads if isinstance(term, Step) else ():
                visit(read_term)
            seen[term] = None

    visit(root)
    return [term for term in seen if isinstance(term, Operand)], [term for term in seen if isinstance(term, Step)]


def rewritten(root: Term, rewrite: Callable[[Step], Term]) -> Term:
    """Pass each step through `rewrite`, from the leaves up. It sees a step whose reads have been rewritten."""
    new: dict[Term, Term] = {}
    for step in terms_under(root)[1]:
        new[step] = rewrite(Step(step.formula, step.dtype, tuple(new.get(term, term) for term in step.reads)))
    return new.get(root, root)


@functools.cache
def _flat_loop(formula: Formula, operands: int) -> Any:
    def loop(count: int, out: Any, a: Any, b: Any, c: Any) -> None:
        map_run(formula, count, out, (a, b, c)[:operands])

    # Symbols and cache files go by this name. It tells formulas apart, and changes with the source of this one.
    digest = source_digest(Path(formula.__code__.co_filename))[:12] if hasattr(formula, "__code__") else "builtin"
    loop.__qualname__ = f"{formula.__name__}_{digest}"
    return jit(loop)


@functools.cache
def _entry(formula: Formula, *arrays: tuple[DType, bool]) -> int:
    """For the result and each operand, its dtype and whether it is one number.

    A formula sees a bool, a float16 or a bfloat16 as an unsigned integer.
    """
    pointers = []
    for dtype, single in arrays:
        is_bits = dtype.kind not in "iu" and dtype.itemsize <= 2
        element = numba.from_dtype(np.dtype(f"u{dtype.itemsize}") if is_bits else dtype)
        pointers.append(types.CPointer(types.UniTuple(element, 1) if single else element))
    unused = [types.intp] * (_MAX_READS + 1 - len(arrays))
    return entry_point(_flat_loop(formula, len(arrays) - 1), types.intp, *pointers, *unused)


class _Instruction(NamedTuple):
    """A flat loop, and the slots of its arrays."""

    entry: int
    out: int
    a: int
    b: int
    c: int


def assemble(steps: Sequence[Step], operands: Sequence[Term], singles: Sequence[bool]) -> tuple[Array, int]:
    """The instructions, and how many temporary buffers they need.

    Slot 0 is the result of the last step. The operands follow, and then the buffers.
    `singles` says of each operand whether its slot points to one number instead of a stretch.
    """
    slots = {operand: slot for slot, operand in enumerate(operands, 1)}
    single = dict(zip(operands, singles, strict=True))
    last_readers = {term: step for step in steps for term in step.reads}
    buffers: list[Step] = []
    instructions = []
    for step in steps:
        if step is steps[-1]:
            slots[step] = 0
        else:
            # A flat loop may write over what it reads, since all results of a chain have one size.
            done = [held for held in buffers if steps.index(last_readers[held]) <= steps.index(step)]
            place = buffers.index(done[0]) if done else len(buffers)
            buffers[place : place + 1] = [step]
            slots[step] = len(operands) + 1 + place
        arrays = [(term.dtype, single.get(term, False)) for term in (step, *step.reads)]
        padding = [0] * (_MAX_READS - len(step.reads))
        instructions.append([_entry(step.formula, *arrays), *(slots[term] for term in (step, *step.reads)), *padding])
    return np.array(instructions, np.int64), len(buffers)


@scalar
def run_program(instructions: int, length: int, slots: int, count: int) -> None:
    """`slots` is the address of a list of where each array's stretch of `count` elements begins."""
    places = words(slots)
    for index in range(length):
        step = read(_Instruction, instructions, index)
        call_at(step.entry, (count, places[step.out], places[step.a], places[step.b], places[step.c]))
