"""What a kernel does to each float32 result before it stores it: a short program of elementwise steps.

The program is data, so one compiled kernel serves every chain of ops. All threads take the same branches.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import cuda

from opscope_engine.backends.cuda.jit.dialect import add, device_function, split, typed
from opscope_engine.backends.cuda.jit.signatures import Floats, Pointers, device_kernel
from opscope_engine.backends.cuda.kernels.elementwise.formulas import evaluate
from opscope_engine.backends.cuda.kernels.movement.rearranging import spread
from opscope_engine.backends.cuda.launching import launched, one_each, prepare
from opscope_engine.backends.cuda.memory import FLOAT32, DeviceTensor, Fetch, Inputs, Shape, fetcher, table
from opscope_engine.ops.call import Value

MOST_OPERANDS = 7

Program: TypeAlias = Annotated[Any, Pointers(np.float32, 1 + MOST_OPERANDS)]
"""The steps, then their operands. The steps are a count, then `[step, (formula, slot, flipped, inner, count)]`."""

REMEMBER = -1
"""In place of a formula: keep the value as it is now, for a later step."""

# In place of a slot. A number's bits stand where `inner` would.
_NUMBER, _REMEMBERED = 0, -1
_FIELDS = 5


@dataclass(frozen=True)
class Operand:
    fetch: Fetch
    shape: Shape


class Remembered:
    """The operand that is the value as it was at the last `REMEMBER`."""


Other: TypeAlias = Operand | Remembered | float


@dataclass(frozen=True)
class Step:
    """`value = formula(value, other)`, or with the two flipped."""

    formula: int
    other: Other = 0.0
    flipped: bool = False


def operand_of(value: Value | None, position: int, shape: Shape | None = None) -> Other:
    """A kernel's input as a step's operand, seen as of `shape` if that is given."""
    assert value is not None
    if value.data is not None and value.data.size == 1:
        return float(value.data.item())
    return Operand(fetcher(value, position), value.shape if shape is None else shape)  # type: ignore[arg-type]


def operand_count(steps: Sequence[Step]) -> int:
    return sum(isinstance(step.other, Operand) for step in steps)


@device_function
def finish(program: Program, index: int, value: np.float32) -> np.float32:
    """Run the program on element `index` of the result."""
    steps = typed(program[0], np.int32)
    remembered = value
    for at in range(1, 1 + _FIELDS * steps[0], _FIELDS):
        formula, slot = steps[at], steps[at + 1]
        if formula == REMEMBER:
            remembered = value
            continue
        if slot == _NUMBER:
            other = program[0][at + 3]
        elif slot == _REMEMBERED:
            other = remembered
        else:
            other = program[slot][split(split(index, steps[at + 3])[0], steps[at + 4])[1]]
        if steps[at + 2]:
            value, other = other, value
        value = evaluate(formula, value, other)
    return value


def plan_program(steps: Sequence[Step], shape: Shape) -> Callable[[Inputs], list[DeviceTensor]]:
    """From a run's inputs to the tensors that make up the `Program`, for a result of `shape`."""
    rows, fetches = [], []
    for step in steps:
        if isinstance(step.other, Operand):
            read = spread(step.other.fetch, step.other.shape, shape, FLOAT32)
            fetches.append(read.fetch)
            rows.append((step.formula, len(fetches), step.flipped, read.inner, read.count))
        elif isinstance(step.other, Remembered):
            rows.append((step.formula, _REMEMBERED, step.flipped, 0, 0))
        else:
            rows.append((step.formula, _NUMBER, step.flipped, np.float32(step.other).view(np.int32).item(), 0))
    encoded = table(len(rows), rows)
    unused = [encoded] * (MOST_OPERANDS - len(fetches))
    return lambda inputs: [encoded, *[fetch(inputs) for fetch in fetches], *unused]


@device_kernel
def elementwise(y: Floats, x: Floats, program: Program, count: int, parts: int) -> None:
    """`y[i] = program(Σ x[part, i])`, summed in order."""
    index = cuda.grid(1)
    if index < count:
        value = x[index]
        for part in range(1, parts):
            value = add(value, x[part * count + index])
        y[index] = finish(program, index, value)


def mapped(x: Fetch, steps: Sequence[Step], shape: Shape, parts: int = 1) -> Fetch:
    """`x` has as many elements as `shape`, `parts` times over."""
    program, count = plan_program(steps, shape), math.prod(shape)
    launch = prepare(elementwise, one_each(count), count, parts)
    return launched(launch, [x], shape, rest=program)
