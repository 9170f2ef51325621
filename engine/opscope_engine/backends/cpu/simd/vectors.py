"""Operations on tiles, so that the dense kernels read as loops over them.

Addresses and offsets count bytes, and nothing checks a bound. Rows are found through a table of int64: row `r` of the
tile at `(address, table)` begins at `address + table[r]`.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from opscope_engine.backends.cpu.simd.vector_code import INDEX, LANE, Code, keep_rolled, operation

RUN = 4
"""The terms that one turn of a product's loop takes, where they are neighbours."""

SLIDING_TAPS = (3, 5, 7)

_CACHE_LINE = 64
_TAPS_AT_ONCE = 3
_BUSY_VECTORS = 8
"""With fewer independent sums than this, multiply-adds wait for one another."""

_gives_tile = operation()
_gives_nothing = operation(lambda tile: types.void)


@operation(lambda tile: types.UniTuple(types.intp, 3))
def measures(code: Code, kind: Any) -> Any:
    """The rows, the width and the size of an element, as constants."""
    return cgutils.pack_array(code.builder, [INDEX(code.tile.rows), INDEX(code.tile.width), INDEX(code.tile.itemsize)])


@_gives_tile
def zeros(code: Code, kind: Any) -> Any:
    return code.type(None)


@_gives_tile
def repeat(code: Code, kind: Any, address: Any) -> Any:
    """Every element is the one at `address`."""
    return code.join([code.splat(code.element(code.pointer(address)))] * code.type.count)


@_gives_tile
def load_row(code: Code, kind: Any, address: Any) -> Any:
    """Every row is the one at `address`."""
    return code.join([code.load(pointer) for pointer in code.along(code.pointer(address))] * code.tile.rows)


@_gives_tile
def load_alternate(code: Code, kind: Any, address: Any) -> Any:
    """Every row, which is a single vector, is every other element from `address` on."""
    lanes, start = code.tile.lanes, code.pointer(address)
    halves = code.load(start), code.load(code.step(start, lanes * code.tile.itemsize))
    evens = ir.VectorType(LANE, lanes)(list(range(0, 2 * lanes, 2)))
    return code.join([code.builder.shuffle_vector(*halves, evens)] * code.tile.rows)


@_gives_tile
def load(code: Code, kind: Any, address: Any, table: Any) -> Any:
    return code.join([code.load(pointer) for pointer in code.along(*code.listed_rows(address, table))])


@_gives_tile
def load_shifted(code: Code, kind: Any, address: Any, table: Any, shift: Any) -> Any:
    """`load` at `address + shift`. In a loop over shifts, each row then keeps one register and needs no arithmetic."""
    rows = [code.step(row, shift) for row in code.listed_rows(address, table)]
    return code.join([code.load(pointer) for pointer in code.along(*rows)])


@_gives_tile
def load_spaced(code: Code, kind: Any, address: Any, step: Any) -> Any:
    """The rows lie `step` apart."""
    return code.join([code.load(pointer) for pointer in code.along(*code.spaced_rows(address, step))])


@_gives_tile
def add_loaded(code: Code, tile: Any, address: Any, table: Any, columns: Any) -> Any:
    """Adds the tile at `address`, of which it reads only the first `columns` of each row."""
    builder, total = code.builder, cgutils.alloca_once(code.builder, code.type)
    places = list(zip(code.split(tile), code.along(*code.listed_rows(address, table)), strict=True))
    with builder.if_else(builder.icmp_signed(">=", columns, INDEX(code.tile.width))) as (whole, part):
        with whole:
            builder.store(code.join([code.add(vector, code.load(pointer)) for vector, pointer in places]), total)
        with part:
            masked = zip(places, code.masks(columns), strict=True)
            builder.store(
                code.join([code.add(own, code.load(pointer, mask)) for (own, pointer), mask in masked]), total
            )
    return builder.load(total)


@_gives_nothing
def store(code: Code, tile: Any, address: Any, table: Any) -> None:
    """Row by row, in order."""
    for vector, pointer in zip(code.split(tile), code.along(*code.listed_rows(address, table)), strict=True):
        code.store(vector, pointer)


@_gives_nothing
def store_spaced(code: Code, tile: Any, address: Any, step: Any) -> None:
    for vector, pointer in zip(code.split(tile), code.along(*code.spaced_rows(address, step)), strict=True):
        code.store(vector, pointer)


@_gives_nothing
def store_part(code: Code, tile: Any, address: Any, table: Any, columns: Any) -> None:
    """Writes only the first `columns` of each row. That is slow on some CPUs."""
    pointers = code.along(*code.listed_rows(address, table))
    for vector, pointer, mask in zip(code.split(tile), pointers, code.masks(columns), strict=True):
        code.store(vector, pointer, mask)


@_gives_tile
def add(code: Code, a: Any, b: Any) -> Any:
    return code.each(code.add, a, b)


@_gives_tile
def multiply(code: Code, a: Any, b: Any) -> Any:
    return code.each(code.multiply, a, b)


@_gives_tile
def multiply_add(code: Code, total: Any, a: Any, b: Any) -> Any:
    """`total + a × b`, element by element."""
    return code.each(code.multiply_add, a, b, total)


@_gives_tile
def slide(code: Code, total: Any, taps: Any, x: Any, x_step: Any, w: Any, w_step: Any) -> Any:
    """Row `r` gains `Σ x[r + t] × w[t]`, in the order of `t`. Each row of `x` is loaded once for all that read it.

    The rows of `x` and `w` lie a step apart. `taps` is one of `SLIDING_TAPS`.
    """
    builder, (rows, across) = code.builder, (code.tile.rows, code.tile.across)
    result, done = cgutils.alloca_once(builder, code.type), builder.append_basic_block()
    choice = builder.switch(taps, done)
    for count in SLIDING_TAPS:
        choice.add_case(INDEX(count), block := builder.append_basic_block())
        builder.position_at_end(block)
        sums = code.split(total)
        pixels, weights = code.spaced_rows(x, x_step, rows + count - 1), code.spaced_rows(w, w_step, count)
        # A few taps at a time, so that their weights fit the registers beside the sums.
        for column, first in itertools.product(range(across), range(0, count, _TAPS_AT_ONCE)):
            factors = {tap: code.load(code.along(weights[tap])[column]) for tap in range(count)[first:][:_TAPS_AT_ONCE]}
            for pixel in range(first, max(factors) + rows):
                value = code.load(code.along(pixels[pixel])[column])
                for tap in (tap for tap in factors if 0 <= pixel - tap < rows):
                    place = (pixel - tap) * across + column
                    sums[place] = code.multiply_add(value, factors[tap], sums[place])
        builder.store(code.join(sums), result)
        builder.branch(done)
    builder.position_at_end(done)
    return builder.load(result)


@_gives_tile
def at_least(code: Code, tile: Any, low: Any) -> Any:
    return code.each(lambda old, new: code.replace_if(">", old, new), tile, low)


@_gives_tile
def at_most(code: Code, tile: Any, high: Any) -> Any:
    return code.each(lambda old, new: code.replace_if("<", old, new), tile, high)


@_gives_tile
def maximum(code: Code, best: Any, other: Any) -> Any:
    """The larger of each pair, or NaN if either is."""
    builder = code.builder

    def larger(old: Any, new: Any) -> Any:
        chosen = code.replace_if(">", old, new)
        if not code.floating:
            return chosen
        # All bits set is a NaN. Setting them is quicker than choosing.
        bits = ir.VectorType(ir.IntType(8 * code.tile.itemsize), code.tile.lanes)
        unordered = builder.sext(builder.fcmp_unordered("uno", new, new), bits)
        return builder.bitcast(builder.or_(builder.bitcast(chosen, bits), unordered), code.vector)

    return code.each(larger, best, other)


@_gives_tile
def shortened(code: Code, tile: Any, live: Any) -> Any:
    """The rows after the first `live` repeat the last of those."""
    vectors, across = code.split(tile), code.tile.across
    for index in range(across, len(vectors)):
        is_live = code.builder.icmp_signed(">", live, INDEX(index // across))
        vectors[index] = code.builder.select(is_live, vectors[index], vectors[index - across])
    return code.join(vectors)


@_gives_tile
def transposed(code: Code, tile: Any) -> Any:
    """Of a square tile whose rows are single vectors. Each round swaps the off-diagonal blocks of one size."""
    rows, size = code.split(tile), code.tile.rows
    picks = ir.VectorType(LANE, size)
    for block in (1 << power for power in range(size.bit_length() - 1)):
        upper = [size + lane - block if lane & block else lane for lane in range(size)]
        lower = [size + lane if lane & block else lane + block for lane in range(size)]
        for row in (row for row in range(size) if not row & block):
            pair = rows[row], rows[row + block]
            rows[row], rows[row + block] = (code.builder.shuffle_vector(*pair, picks(own)) for own in (upper, lower))
    return code.join(rows)


@operation(lambda tile: types.boolean)
def is_finite(code: Code, tile: Any) -> Any:
    """Whether the sum of each lane is finite. It is not if any element is not."""
    builder, (total, *others) = code.builder, code.split(tile)
    for vector in others:
        total = code.add(total, vector)
    bits = ir.IntType(code.tile.lanes)
    faults = builder.fcmp_unordered("uno", builder.fsub(total, total), code.vector(None))
    return builder.icmp_unsigned("==", builder.bitcast(faults, bits), bits(0))


@_gives_tile
def product(code: Code, kind: Any, left: Any, right: Any, terms: Any) -> Any:
    """`Σ x[row r + offsets[k]] × w[k, c]`, for `k` in `range(terms)`, in that order.

    `left` is `(x, table, live, offsets, in_runs)`. The rows after the first `live` must repeat the last of those; where
    few are live, the repeats are not computed. `in_runs` promises that the terms come in runs of `RUN` neighbours.
    `right` is `(w, ahead, pace)`. For each term, `pace` more bytes from `ahead` on are called into the cache.
    """
    builder, across, item = code.builder, code.tile.across, code.tile.itemsize
    (x, table, live, offsets, in_runs), (w, ahead, pace) = (cgutils.unpack_tuple(builder, own) for own in (left, right))
    pointers, line = code.listed_rows(x, table), code.tile.width * item
    totals = [[cgutils.alloca_once_value(builder, code.vector(None)) for _ in range(across)] for _ in pointers]

    def sweep(rows: int, run: int) -> None:
        with cgutils.for_range(builder, builder.udiv(terms, INDEX(run))) as loop:
            first = builder.mul(loop.index, INDEX(run))
            offset, weights = code.word(offsets, first), code.step(code.pointer(w), builder.mul(first, INDEX(line)))
            for term in range(0, run, max(RUN * _CACHE_LINE // line, 1)):
                code.prefetch(code.step(code.pointer(ahead), builder.mul(builder.add(first, INDEX(term)), pace)))
            for term in range(run):
                factors = [code.load(pointer) for pointer in code.along(code.step(weights, term * line))]
                for pointer, sums in zip(pointers[:rows], totals, strict=False):
                    value = code.splat(code.element(code.step(code.step(pointer, offset), term * item)))
                    for factor, total in zip(factors, sums, strict=True):
                        builder.store(code.multiply_add(value, factor, builder.load(total)), total)
            last_block = builder.block
        keep_rolled(last_block)
        for sums in totals[rows:]:
            for computed, total in zip(totals[rows - 1], sums, strict=True):
                # As a plain copy, LLVM would make it in every turn of the loop above.
                builder.store(code.add(builder.load(computed), code.vector(None)), total)

    few = min(_BUSY_VECTORS // across, code.tile.rows)
    with builder.if_else(builder.icmp_signed(">", live, INDEX(few)), likely=True) as (full, short):
        with full, builder.if_else(builder.icmp_signed("!=", in_runs, INDEX(0))) as (by_runs, by_terms):
            with by_runs:
                sweep(code.tile.rows, RUN)
            with by_terms:
                sweep(code.tile.rows, 1)
        with short:
            sweep(few, 1)
    return code.join([builder.load(total) for sums in totals for total in sums])
