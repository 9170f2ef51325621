"""Chains of elementwise ops as the epilogue of the kernel before them."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cuda.kernels.elementwise.arithmetic import bind_elementwise, carriers, steps_of
from opscope_engine.backends.cuda.kernels.matmul.epilogue import (
    MOST_OPERANDS,
    REMEMBER,
    Other,
    Remembered,
    Step,
    operand_count,
    operand_of,
)
from opscope_engine.backends.cuda.registry import entry_for
from opscope_engine.backends.protocol import Fusion, Link, named

_HEADS_OPERANDS = 2
"""A head keeps this many for itself: a scale and a bias."""


def _other(link: Link, positions: Sequence[int], at: int) -> Other:
    return operand_of(link.call.inputs[at], positions[at]) if link.sources[at] is None else Remembered()


def _tails(chain: Sequence[Link]) -> Iterator[list[Step]]:
    """The steps for links 1 to 1, 1 to 2 and so on, as far as one program can go. It remembers one result at a time."""
    places = itertools.count(len(chain[0].sources))
    by_link: list[list[Step]] = [[]]
    remembered, last_reader = -1, 0
    for last, link in enumerate(chain[1:]):
        entry = entry_for(link.call)
        if entry is None or entry.head is not bind_elementwise or link.output.shape != chain[0].output.shape:
            return
        carrier = link.sources.index(last)
        earlier = {source for at, source in enumerate(link.sources) if source is not None and at != carrier}
        if carrier not in carriers(link.call) or len(earlier) > 1:
            return
        if earlier:
            (source,) = earlier
            # Remembering another result must not overwrite one that a link in between still reads.
            if (source != remembered and source < last_reader) or link.call.op == "BatchNormalization":
                return
            if source != remembered:
                by_link[source].append(Step(REMEMBER))
            remembered, last_reader = source, last + 1
        positions = [next(places) if source is None else -1 for source in link.sources]
        by_link.append(steps_of(link.call, carrier, functools.partial(_other, link, positions), positions))
        steps = list(itertools.chain.from_iterable(by_link))
        if operand_count(steps) > MOST_OPERANDS - _HEADS_OPERANDS:
            return
        yield steps


def fused(chain: Sequence[Link]) -> Fusion | None:
    entry = entry_for(chain[0].call)
    if entry is None or entry.head is None:
        return None
    endings = [(length, steps) for length, steps in enumerate(_tails(chain), 2) if chain[length - 1].can_end]
    if not endings:
        return None
    length, steps = endings[-1]
    run = entry.head(chain[0].call, shape_of(chain[0].output), steps)
    return Fusion(length, named(entry.name, lambda *inputs: run(inputs)))
