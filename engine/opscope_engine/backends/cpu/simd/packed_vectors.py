"""Vectors of packed weights. A lane is a word of 32 bits, which holds several codes of one block, lowest bits first.

A chunk is one such vector from a row of codes. Addresses and offsets count bytes, and nothing checks a bound.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from opscope_engine.backends.cpu.simd import vector_code
from opscope_engine.backends.cpu.simd.vector_code import INDEX, LANE, Code, Tile, keep_rolled
from opscope_engine.tensors import DType

COLUMNS = 4
"""How many results `dot_products` works on at once."""

LANES = vector_code.VECTOR_BYTES // 4

_BYTE_PRODUCTS = {
    8: ("+avx2", "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("+avx512bw", "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}
_PERMUTES = {8: ("+avx2", "llvm.x86.avx2.permps"), 16: ("+avx512f", "llvm.x86.avx512.permvar.sf.512")}
_FETCH_AHEAD = 2048
_CACHE_LINE = 64


def multiplies_bytes(bits: int) -> bool:
    """Whether `in_integers` can serve. Sums of pairs have 16 bits, which codes of 8 bits would overflow."""
    return bits < 8 and LANES in _BYTE_PRODUCTS and _BYTE_PRODUCTS[LANES][0] in vector_code.FEATURES


class Packing(NamedTuple):
    bits: int
    has_zeros: bool
    span: int = 1
    """How many neighbouring lanes of a chunk always have one block."""
    in_integers: bool = False
    has_levels: bool = False
    """Whether the codes pick from 16 floats, the high half of a byte first. Those stand where the zero points would."""


@functools.cache
def packed_kind(packing: Packing) -> DType:
    """As `tile_kind`, for `COLUMNS` vectors. The packing is the shape of a second field."""
    return np.dtype([("tile", np.float32, (COLUMNS, LANES)), ("packing", np.uint8, [1 + each for each in packing])])


class _PackedCode(Code):
    def __init__(self, context: Any, builder: Any, tile: Tile, packing: Packing) -> None:
        super().__init__(context, builder, tile)
        self.packing, self.words = packing, ir.VectorType(LANE, tile.lanes)

    def every(self, word: int) -> Any:
        return self.words([word - (word >> 31 << 32)] * self.tile.lanes)

    def number(self, value: float) -> Any:
        return self.vector([float(value)] * self.tile.lanes)

    def gathered(self, pointers: Sequence[Any]) -> Any:
        """The words at these pointers, as floats, each in an equal share of the lanes."""
        lanes, (vector, *others) = self.tile.lanes, (self.opaque(self.splat(self.element(at))) for at in pointers)
        for at, other in enumerate(others, 1):
            picks = [lane + lanes * (lane * len(pointers) // lanes == at) for lane in range(lanes)]
            vector = self.opaque(self.builder.shuffle_vector(vector, other, self.words(picks)))
        return vector

    def opaque(self, value: Any) -> Any:
        """The same value, which LLVM cannot look into. It would rewrite blends and masks as slower instructions."""
        fenced = self.call(
            f"llvm.arithmetic.fence.{self.suffix}", self.vector, self.builder.bitcast(value, self.vector)
        )
        return self.builder.bitcast(fenced, value.type)

    def steps(self, codes: Any, zeros: Any, levels: Any) -> Iterator[Any]:
        """The weights before their scale, for each place in the words."""
        return self._looked_up(codes, levels) if self.packing.has_levels else self._differences(codes, zeros)

    def _looked_up(self, codes: Any, levels: Any) -> Iterator[Any]:
        builder, lanes, table = self.builder, self.tile.lanes, self.pointer(levels)
        words = builder.bitcast(codes, self.words)
        feature, permute = _PERMUTES.get(lanes, ("no feature", ""))
        for shift in (place * 4 ^ 4 for place in range(8)):
            picks = builder.lshr(words, self.every(shift))
            if feature not in vector_code.FEATURES:
                found, offsets = self.vector(None), builder.shl(builder.and_(picks, self.every(15)), self.every(2))
                for lane in map(LANE, range(lanes)):
                    level = self.element(self.step(table, builder.extract_element(offsets, lane)))
                    found = builder.insert_element(found, level, lane)
                yield found
                continue
            # A permutation reads only the low bits of its picks.
            low, *high = (
                self.call(permute, self.vector, self.load(self.step(table, at)), picks)
                for at in range(0, 64, 4 * lanes)
            )
            is_high = builder.icmp_signed("<", builder.shl(words, self.every(28 - shift)), self.every(0))
            yield builder.select(is_high, high[0], low) if high else low

    def _differences(self, codes: Any, zeros: Any) -> Iterator[Any]:
        """A code stays where it is, under an exponent that gives its lowest bit the value 1: that is `power + code`."""
        builder, bits = self.builder, self.packing.bits
        for first in range(0, 32, 8):
            # A byte at a time, so that the masks fit the registers.
            if first % 16 == 0:
                words = builder.lshr(builder.bitcast(codes, self.words), self.every(first))
                marked = self.opaque(builder.or_(words, self.every(0xFF800000)))
            else:
                marked = self.opaque(builder.ashr(marked, self.every(8)))
            for shift in range(0, 8, bits):
                mask, power = (150 - shift) << 23 | ((1 << bits) - 1) << shift, 1 << (23 - shift)
                raised = builder.bitcast(builder.and_(marked, self.every(mask)), self.vector)
                if zeros is None:
                    yield builder.fsub(raised, self.number(power + (1 << (bits - 1))))
                else:
                    yield builder.fsub(builder.fsub(raised, self.number(power)), zeros)

    def byte_products(self, codes: Any, factors: Sequence[Any]) -> Any:
        """For each lane, `Σ code × factor` as a float. There is a vector of int8 for each place in a byte."""
        builder, bits, lanes = self.builder, self.packing.bits, self.tile.lanes
        octets, halves = (ir.VectorType(ir.IntType(size), lanes * 32 // size) for size in (8, 16))
        words, (_, pairs, quads) = builder.bitcast(codes, self.words), _BYTE_PRODUCTS[lanes]
        parts = []
        for place, factor in enumerate(factors):
            own = builder.and_(builder.lshr(words, self.every(place * bits)), self.every(0x01010101 * (2**bits - 1)))
            parts.append(self.call(pairs, halves, builder.bitcast(own, octets), builder.bitcast(factor, octets)))
        total = self.call(quads, self.words, functools.reduce(builder.add, parts), halves([1] * halves.count))
        return builder.sitofp(total, self.vector)


def _operation(gives: Callable[[Tile], Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of a `packed_kind` and a tuple of integers."""

    def define(emit: Callable[..., Any]) -> Any:
        def typed(typing_context: Any, kind: Any, given: Any) -> Any:
            field, packing = kind.dtype.typeof("tile"), Packing(*(n - 1 for n in kind.dtype.typeof("packing").shape))
            tile = Tile(field.dtype, *field.shape)

            def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                result = emit(_PackedCode(context, builder, tile, packing), *cgutils.unpack_tuple(builder, values[1]))
                return context.get_dummy_value() if result is None else result

            return gives(tile)(kind, types.UniTuple(types.intp, len(given))), lower

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return define


def _rows(code: Code, count: int, *place: Any) -> list[list[Any]]:
    """Pointers to `count` rows of codes, of scales and of zero points, from `first` on. The last of `total` repeats."""
    codes, row_bytes, scales, zeros, scale_bytes, first, total = place
    builder, last = code.builder, code.builder.sub(total, INDEX(1))
    wanted = [builder.add(first, INDEX(row)) for row in range(count)]
    rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in wanted]
    starts = (codes, row_bytes), (scales, scale_bytes), (zeros, scale_bytes)
    return [[code.step(code.pointer(start), builder.mul(row, step)) for row in rows] for start, step in starts]


@_operation(lambda tile: tile)
def dot_products(code: _PackedCode, x: Any, *weights: Any) -> Any:
    """A vector for each of `COLUMNS` rows of weights, whose sum is that row's product with `x`.

    For each chunk, `x` has a vector for each place in a word. `in_integers` it has one of int8 for each place in a
    byte, and then for each lane the sum of those and their step. `table` has, for each span, the offset of its scale.
    """
    *place, words, table = weights
    row_bytes, zeros = place[1], place[3]
    builder, packing, lanes = code.builder, code.packing, code.tile.lanes
    size, spans = 4 * lanes, lanes // packing.span
    vectors = 8 // packing.bits + 2 if packing.in_integers else 32 // packing.bits
    code_rows, scale_rows, zero_rows = _rows(code, COLUMNS, *place)
    totals = [cgutils.alloca_once_value(builder, code.vector(None)) for _ in code_rows]

    def add_chunk(chunk: Any, mask: Any) -> None:
        at = builder.mul(chunk, INDEX(size))
        start = code.step(code.pointer(x), builder.mul(at, INDEX(vectors)))
        offsets = [code.word(table, builder.add(builder.mul(chunk, INDEX(spans)), INDEX(n))) for n in range(spans)]

        def factor(place: int) -> Any:
            return code.load(code.step(start, place * size))

        def of_blocks(row: Any) -> Any:
            return code.gathered([code.step(row, offset) for offset in offsets])

        def zero(column: int) -> Any:
            return of_blocks(zero_rows[column]) if packing.has_zeros else None

        def add(column: int, part: Any) -> None:
            total = builder.load(totals[column])
            builder.store(code.multiply_add(part, of_blocks(scale_rows[column]), total), totals[column])

        if packing.in_integers:
            *factors, sums, steps = map(factor, range(vectors))
            for column, row in enumerate(code_rows):
                products = code.byte_products(code.load(code.step(row, at), mask), factors)
                excess = builder.fneg(zero(column) or code.number(1 << (packing.bits - 1)))
                add(column, code.multiply(code.multiply_add(excess, sums, products), steps))
            return
        places = [
            code.steps(code.load(code.step(row, at), mask), zero(own), zeros) for own, row in enumerate(code_rows)
        ]
        value = factor(0)
        parts = [code.multiply(next(own), value) for own in places]
        for value in map(factor, range(1, vectors)):
            parts = [code.multiply_add(next(own), value, part) for own, part in zip(places, parts, strict=True)]
        for column, part in enumerate(parts):
            add(column, part)

    whole, left = builder.udiv(words, INDEX(lanes)), builder.urem(words, INDEX(lanes))
    later = code.step(code.step(code_rows[0], builder.mul(row_bytes, INDEX(COLUMNS))), _FETCH_AHEAD)
    with cgutils.for_range(builder, whole) as loop:
        # Rows are too short for the CPU to see each as a stream, so those that come later are fetched as one.
        for line in range(0, COLUMNS * size, _CACHE_LINE):
            code.prefetch(code.step(later, builder.add(builder.mul(loop.index, INDEX(COLUMNS * size)), INDEX(line))))
        add_chunk(loop.index, None)
        last_block = builder.block
    keep_rolled(last_block)
    with builder.if_then(builder.icmp_signed(">", left, INDEX(0))):
        add_chunk(whole, code.masks(left)[0])
    return code.join([builder.load(total) for total in totals])


@_operation(lambda tile: types.void)
def unpack_columns(code: _PackedCode, panel: Any, line: Any, *weights: Any) -> None:
    """The first `words` of `LANES` rows of weights, as columns of floats in a panel whose rows lie `line` apart."""
    *place, words, block_words = weights
    builder, each = code.builder, 32 // code.packing.bits
    code_rows, scale_rows, zero_rows = _rows(code, code.tile.lanes, *place)

    def across(rows: Sequence[Any], index: Any) -> Any:
        return code.gathered([code.step(row, builder.mul(index, INDEX(4))) for row in rows])

    with cgutils.for_range_slice(builder, INDEX(0), words, block_words) as (first, block):
        scale, zero = across(scale_rows, block), across(zero_rows, block) if code.packing.has_zeros else None
        end = builder.add(first, block_words)
        end = builder.select(builder.icmp_signed("<", end, words), end, words)
        with cgutils.for_range(builder, end, first) as loop:
            start = code.step(code.pointer(panel), builder.mul(builder.mul(loop.index, INDEX(each)), line))
            for term, step in enumerate(code.steps(across(code_rows, loop.index), zero, place[3])):
                code.store(code.multiply(step, scale), code.step(start, builder.mul(line, INDEX(term))))
            last_block = builder.block
        keep_rolled(last_block)
