"""The order in which a product takes its rows and terms: as sweeps, each of some rows over one range of terms.

A long sum takes several sweeps. So does a window at a picture's edge, which leaves out the terms in the padding.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.jit.pointers import Address, address
from opscope_engine.backends.cpu.simd.vectors import RUN
from opscope_engine.tensors import Array

PASS_TERMS = 1024
"""A long sum is made in passes, whose weights fit the second-level cache. That also keeps its rounding error small."""


@dataclass(frozen=True)
class RowClass:
    """Rows, in order, that use the same ranges of terms. Those are in order too, and there is at least one."""

    rows: Array
    spans: Sequence[tuple[int, int]]


class Sweep(NamedTuple):
    sources: Address
    targets: Address
    """Offsets from the block's first row. A short tile repeats its last row, and writes the same values again."""
    rows: int
    first_term: int
    terms: int
    in_runs: int
    adds: int
    """Whether an earlier sweep has left sums in the result."""
    ends: int
    pace: int
    """The bytes of the next pass's weights that a tile fetches for each term."""
    last_spill: int
    """Up to this row, a tile may write past its columns: what it overwrites is written properly afterwards."""


@dataclass(frozen=True)
class Sweeps:
    table: Array
    """Rows of `Sweep`, block by block."""
    bounds: Array
    """Where each block's begin in the table, and where the last one's end."""
    rows: list[Array]
    """Keeps alive what the table points to."""


def _passes(spans: Sequence[tuple[int, int]], length: int) -> list[tuple[int, int]]:
    cuts = ([first, *range(first - first % length + length, last, length), last] for first, last in spans)
    return [pair for own in cuts for pair in itertools.pairwise(own)]


def _row_tables(sources: Array, row_step: int, rows: Array, firsts: Array) -> tuple[Array, Array]:
    """For `rows [block, row]`: `[table, (sources, targets), row]`, and each block's table."""
    tables = np.stack([sources[rows] - sources[firsts, None], (rows - firsts[:, None]) * row_step], 1)
    # Evenly spaced rows need only one table, which then stays in the cache.
    is_new = np.concatenate([[True], (tables[1:] != tables[:-1]).any(axis=(1, 2))])
    return np.ascontiguousarray(tables[is_new], np.int64), np.cumsum(is_new) - 1


def plan_sweeps(
    classes: Sequence[RowClass],
    sources: Array,
    offsets: Array,
    edges: Array,
    *,
    row_step: int,
    item: int,
    height: int,
    ahead: int,
    spill: int | None,
) -> Sweeps:
    """`edges` cut the rows into blocks. The first class should be the largest.

    A tile has `height` rows. If it may write past its columns, `spill` is into how many more rows. For each term, the
    tiles of a block share the fetching of `ahead` bytes of the weights that come next.
    """
    length = max(-(-len(offsets) // (max(-(-len(offsets) // PASS_TERMS), 1) * RUN)), 1) * RUN
    is_next = np.diff(offsets, append=0) == item
    kept = []
    # The fields of `Sweep`, each for all blocks or one for each.
    sweeps: list[tuple[Any, ...]] = []
    for own in classes:
        begins, passes = np.searchsorted(own.rows, edges), _passes(own.spans, length)
        counts = np.diff(begins)
        places = begins[:-1, None] + np.minimum(np.arange(-(-counts.max() // height) * height), counts[:, None] - 1)
        tables, chosen = _row_tables(sources, row_step, own.rows[places], edges[:-1])
        kept.append(tables)
        starts = address(tables) + chosen * tables.strides[0]
        pace, last_spill = np.zeros_like(counts), np.full_like(counts, -1)
        if own is classes[0]:
            pace = -(-ahead // np.maximum(-(-counts // height), 1))
            if spill is not None and len(passes) == 1:
                last_spill = np.searchsorted(own.rows, edges[1:] - spill) - begins[:-1] - height
        for turn, (first, last) in enumerate(passes):
            in_runs = (last - first) % RUN == 0 and is_next[first:last].reshape(-1, RUN)[:, :-1].all()
            steps = first, last - first, in_runs, turn > 0, turn == len(passes) - 1
            sweeps.append((starts, starts + tables.strides[1], counts, *steps, pace, last_spill))
    # All classes use a pass's weights while those are in the cache, unless the first must go before all others.
    if len(_passes(classes[0].spans, length)) > 1:
        sweeps.sort(key=lambda sweep: Sweep(*sweep).first_term // length)
    table = np.empty((len(edges) - 1, len(sweeps), len(Sweep._fields)), np.int64)
    for at, sweep in enumerate(sweeps):
        for place, field in enumerate(sweep):
            table[:, at, place] = field
    has_rows = table[..., Sweep._fields.index("rows")] > 0
    return Sweeps(table[has_rows], np.concatenate([[0], has_rows.sum(axis=1).cumsum()]), kept)
