"""What a convolution or a matrix product does to its sums before they leave the cache.

The commonest steps are done in registers, in a fixed order: bias, rounding to float16, scale, shift, residual, bounds.
Any others are a program, which is run on each finished stretch of the result. The sum is complete and rounded by then,
and each step rounds as its own op would, so the bits are those of the separate ops.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import aligned_empty
from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, Record, call_at, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.mapping import formula_names
from opscope_engine.backends.cpu.kernels.elementwise.programs import (
    BUFFER_BYTES,
    BUFFER_WORDS,
    MAX_SLOTS,
    Operand,
    Step,
    Term,
    assemble,
    constant,
    run_program,
    terms_under,
)
from opscope_engine.backends.cpu.kernels.movement.copying import copy_into, relayer
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd import half_floats, vectors
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, DType

X, W, Y, _FIRST_OPERAND = range(4)
"""Where the arrays stand in the launch of a kernel that has an epilogue."""

SINGLE, CHANNELS, TENSOR = range(3)
"""How an operand spreads over the result."""

_SLACK = 64
"""A tile may read this many elements past the end of a vector of channels."""
_STRETCH = BUFFER_BYTES // 4


class Finish(NamedTuple):
    """Where each operand stands in the launch, or 0. `located` turns these into addresses."""

    bias: int = 0
    rounds: int = 0
    """No operand, but a flag."""
    scale: int = 0
    shift: int = 0
    residual: int = 0
    low: int = 0
    high: int = 0
    entry: int = 0
    program: Address = 0


class _Program(NamedTuple):
    channels: int
    first: int
    operands: int
    spreads: Address
    temporaries: int
    length: int
    instructions: Address


@scalar
def _place(arrays: int, slot: int) -> int:
    return words(arrays)[slot] if slot else 0


@scalar
def located(record: int, arrays: int) -> Finish:
    own = read(Finish, record, 0)
    bias, scale, shift = _place(arrays, own.bias), _place(arrays, own.scale), _place(arrays, own.shift)
    residual, low, high = _place(arrays, own.residual), _place(arrays, own.low), _place(arrays, own.high)
    return Finish(bias, own.rounds, scale, shift, residual, low, high, own.entry, own.program)


@scalar
def finished(kind: DType, tile: Any, finish: Finish, channel: int, at: int, targets: int, columns: int) -> Any:
    """The steps in registers. The tile goes to `(y + at, targets)`, and begins `channel` bytes into a pixel."""
    if finish.bias:
        tile = vectors.add(tile, vectors.load_row(kind, finish.bias + channel))
    if finish.rounds:
        tile = half_floats.round_tile_to_float16(tile)
    if finish.scale:
        tile = vectors.multiply(tile, vectors.load_row(kind, finish.scale + channel))
    if finish.shift:
        tile = vectors.add(tile, vectors.load_row(kind, finish.shift + channel))
    if finish.residual:
        tile = vectors.add_loaded(tile, finish.residual + at, targets, columns)
    if finish.low:
        tile = vectors.at_least(tile, vectors.repeat(kind, finish.low))
    if finish.high:
        tile = vectors.at_most(tile, vectors.repeat(kind, finish.high))
    return tile


@jit
def _run_on_stretch(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    """The program, in place, on the float32 result from byte `start` to byte `stop`."""
    program, y = read(_Program, record, 0), words(arrays)[Y]
    buffers, slots = stack_space(record, BUFFER_WORDS), stack_space(record, MAX_SLOTS)
    for index in range(program.temporaries):
        words(slots)[2 + program.operands + index] = buffers + index * BUFFER_BYTES
    for at in range(start, stop, BUFFER_BYTES):
        words(slots)[0] = words(slots)[1] = y + at
        for index in range(program.operands):
            spread = words(program.spreads)[index]
            offset = 0 if spread == SINGLE else at if spread == TENSOR else at % (4 * program.channels)
            words(slots)[2 + index] = words(arrays)[program.first + index] + offset
        run_program(program.instructions, program.length, slots, min(BUFFER_BYTES, stop - at) >> 2)


@dataclass(frozen=True)
class Result:
    """The shape of a kernel's result, and its order in memory. The channels are the last axis of that."""

    shape: Ints
    dtype: DType
    order: Ints

    @property
    def channels(self) -> int:
        return self.shape[self.order[-1]] if self.shape else 1

    def spread(self, operand: Operand) -> int | None:
        size, aligned = math.prod(operand.shape), (1,) * (len(self.shape) - len(operand.shape)) + operand.shape
        if size == 1:
            return SINGLE
        if size == aligned[self.order[-1]]:
            return CHANNELS
        return TENSOR if operand.shape == self.shape else None


@dataclass(frozen=True)
class Tail:
    """The expression that follows a kernel. The operand `head` stands for that kernel's own result."""

    head: Operand
    root: Term


@dataclass(frozen=True)
class Epilogue:
    finish: Finish
    name: str = ""
    cycles: int = 0
    """For each vector of the result."""
    count: int = 0
    operands: Callable[[Sequence[Array]], Sequence[Array]] = lambda inputs: ()
    """From the inputs of the whole kernel, the `count` arrays that follow `y` in a launch."""
    constants: Sequence[Array] | None = None
    """The same arrays, if they are the same in every run."""

    @functools.cached_property
    def record(self) -> Record:
        return Record(self.finish)


BARE, BIASED = Epilogue(Finish()), Epilogue(Finish(bias=_FIRST_OPERAND), count=1)
"""For callers that pass nothing, or a bias from `pack_bias`."""


def _repeated(size: int, length: int) -> Ints:
    period = max(size, 1)
    return -(-(max(length, period) + _SLACK) // period), size


def pack_bias(bias: Array, dtype: DType, length: int = 0) -> Array:
    """The elements of `bias`, repeated up to `length` and somewhat beyond."""
    packed = aligned_empty(_repeated(bias.size, length), dtype)
    packed[:] = bias.reshape(-1)
    return packed


def _in_registers(step: Step, current: Term, result: Result, taken: Sequence[str]) -> dict[str, Operand] | None:
    """The roles that the other operands of `step` would take, if it can come after those that are `taken`."""
    others = [term for term in step.reads if isinstance(term, Operand) and term is not current]
    commutes = step.formula in (operator.add, operator.mul)
    if len(others) != len(step.reads) - 1 or not (step.reads[0] is current or (commutes and current in step.reads)):
        return None
    whole = any(result.spread(other) == TENSOR for other in others)
    choices: list[dict[str, Operand]] = []
    if step.formula is operator.add:
        choices = [{role: others[0]} for role in (["residual"] if whole else ["bias", "shift"])]
    elif step.formula in (operator.mul, formulas.scale_shift) and not whole:
        choices = [dict(zip(("scale", "shift"), others, strict=False))]
    elif step.formula is formulas.relu:
        choices = [{"low": constant(0, result.dtype)}]
    elif step.formula is formulas.clip:
        choices = [{"low": others[0], "high": others[1]}]
    reached = max(map(Finish._fields.index, taken), default=-1)
    return next((roles for roles in choices if Finish._fields.index(next(iter(roles))) > reached), None)


def _feeder(context: Context, operand: Operand, result: Result, length: int) -> Callable[[Array], Array]:
    """From an operand's array to the form in which kernels read it. One that is not whole is repeated to `length`."""
    if length == 0:
        return relayer(context, result.shape, result.dtype, result.order)
    if operand.data is not None:
        return context.prepared(Value(data=operand.data), pack_bias, result.dtype, length)
    shape = _repeated(math.prod(operand.shape), length)
    allocate = context.allocator(shape, result.dtype)

    def repeat(x: Array) -> Array:
        packed = allocate()
        copy_into(context, packed, np.broadcast_to(x.reshape(-1), shape))
        return packed

    return repeat


def _operands(
    feeders: Sequence[tuple[Operand, Callable[[Array], Array]]],
) -> Callable[[Sequence[Array]], Sequence[Array]]:
    fixed: list[Any] = [None if operand.data is None else feed(operand.data) for operand, feed in feeders]
    varying = [(slot, own.position or 0, feed) for slot, (own, feed) in enumerate(feeders) if own.data is None]

    def gather(inputs: Sequence[Array]) -> Sequence[Array]:
        arrays = fixed.copy()
        for slot, position, feed in varying:
            arrays[slot] = feed(inputs[position])
        return arrays

    return gather if varying else lambda inputs: fixed


def plan_epilogue(context: Context, result: Result, bias: Operand | None, tail: Tail | None) -> Epilogue:
    """`bias` has an element for each channel. A tail is float32, and all its operands have a `spread`."""
    roles = {"bias": bias} if bias else {}
    current: Term | None = tail.head if tail else None
    steps = terms_under(tail.root)[1] if tail else []
    name = f" + {names}" if (names := formula_names(steps)) else ""
    readers = [step for step in steps if current in step.reads]
    if rounds := half_floats.HAS_INSTRUCTIONS and [step.formula for step in readers] == [half_floats.round_to_float16]:
        steps.remove(current := readers[0])
    while current and steps and not any(current in later.reads for later in steps[1:]):
        if not (more := _in_registers(steps[0], current, result, [*roles, *["rounds"] * rounds])):
            break
        roles |= more
        current = steps.pop(0)
    lengths = {role: 0 if role == "residual" else max(result.channels, 1) for role in roles}
    feeders = [(operand, _feeder(context, operand, result, lengths[role])) for role, operand in roles.items()]
    finish = Finish(rounds=rounds, **{role: slot for slot, role in enumerate(roles, _FIRST_OPERAND)})
    if current and steps:
        read_terms = dict.fromkeys(term for step in steps for term in step.reads if term is not current)
        others = [term for term in read_terms if isinstance(term, Operand)]
        spreads = [result.spread(other) for other in others]
        instructions, buffers = assemble(steps, [current, *others], [False, *(own == SINGLE for own in spreads)])
        layout = _FIRST_OPERAND + len(roles), len(others), np.array(spreads, np.int64)
        program = Record(_Program(result.channels, *layout, buffers, len(steps), instructions))
        finish = finish._replace(entry=job_entry(_run_on_stretch, result.dtype), program=program)
        repeats = {SINGLE: 1, CHANNELS: result.channels + _STRETCH, TENSOR: 0}
        feeders += [(own, _feeder(context, own, result, repeats[result.spread(own) or SINGLE])) for own in others]
    operands = _operands(feeders)
    constants = operands(()) if all(operand.data is not None for operand, _ in feeders) else None
    return Epilogue(finish, name, len(roles) + 6 * len(steps), len(feeders), operands, constants)


@jit
def _run_on_all(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    entry, program, size = words(record)[0], words(record)[1], words(record)[2]
    call_at(entry, (start * BUFFER_BYTES, min(stop * BUFFER_BYTES, size), worker, program, arrays, 0))


def plan_program(context: Context, epilogue: Epilogue, shape: Ints) -> Launch:
    """The program as a launch of its own, for a kernel that does not finish its result in stretches."""
    if not epilogue.finish.entry:
        return lambda *arrays: None
    size, plan = 4 * math.prod(shape), (epilogue.finish.entry, epilogue.finish.program)
    entry = job_entry(_run_on_all, np.dtype(np.float32))
    return context.job(entry, -(-size // BUFFER_BYTES), size * epilogue.cycles // 32, (*plan, size))
