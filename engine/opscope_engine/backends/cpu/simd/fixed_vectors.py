"""All explicit vector code of the integer products: exact sums of int16 pairs or of byte quads, and their rescaling.

Each works on a block of output channels, whose `width` is one of `WIDTHS`. Offsets count bytes, arrays are given by
their addresses, and nothing checks a bound.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from opscope_engine.backends.cpu.simd.vector_code import FEATURES, keep_rolled

_LANES = 16 if "+avx512bw" in FEATURES else 8 if "+avx2" in FEATURES else 4
WIDTHS = tuple(width for width in (8, 16, 32) if width <= 2 * _LANES)

HAS_VNNI = "+avx512vnni" in FEATURES or (_LANES == 8 and "+avxvnni" in FEATURES)
LARGEST_PAIR = 128 if _LANES > 4 and not HAS_VNNI else None
"""`pmaddubsw` adds two products in 16 bits, and saturates. It is exact if no two such weights add up to more."""

STREAMS = 4
"""One row waits for memory, which gives more to a core that reads this many distant places at once."""

# Where the CPU has VNNI, LLVM fuses one of these and the addition that follows into `vpdpwssd`.
_PAIR_PRODUCTS = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}
_BYTE_PRODUCTS = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}
_BYTE, _SHORT, _INT, _LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_CACHE_LINE = 64
_NEAR = 2048
"""How far ahead a few rows call their weights into the cache."""
_WHOLE = 1.5 * 2**23
"""Added to a small float32, this rounds it half to even, and leaves that integer in the lowest bits."""


class _Code:
    """Emits the instructions for one width of block."""

    def __init__(self, builder: Any, width: int) -> None:
        self.builder, self.width = builder, width
        self.lanes = min(width, _LANES)
        self.starts = range(0, width, self.lanes)
        self.ints, self.floats = ir.VectorType(_INT, self.lanes), ir.VectorType(ir.FloatType(), self.lanes)

    def at(self, pointer: Any, offset: Any) -> Any:
        start = self.builder.inttoptr(pointer, _BYTE.as_pointer()) if pointer.type == _LONG else pointer
        return self.builder.gep(start, [_LONG(offset) if isinstance(offset, int) else offset])

    def row(self, pointer: Any, index: Any, step: Any) -> Any:
        return self.at(pointer, self.builder.mul(index, _LONG(step) if isinstance(step, int) else step))

    def load_block(self, kind: Any, pointer: Any, offset: int = 0) -> list[Any]:
        """Four bytes for each channel."""
        return [self.load(kind, pointer, offset + 4 * start) for start in self.starts]

    def store_block(self, vectors: Iterable[Any], pointer: Any, offset: int = 0) -> None:
        for start, vector in zip(self.starts, vectors, strict=True):
            self.store(vector, pointer, offset + 4 * start)

    def joined(self, vectors: list[Any]) -> Any:
        return self.pick(vectors[0], vectors[-1], range(self.width))

    @contextlib.contextmanager
    def each(self, count: Any) -> Iterator[Any]:
        with cgutils.for_range(self.builder, count) as loop:
            yield loop.index
            last_block = self.builder.block
        keep_rolled(last_block)

    def pinned(self, vector: Any) -> Any:
        """Computed here and no later. In the order that LLVM would choose, a tile keeps the multipliers less busy."""
        if "+sse2" not in FEATURES:
            return vector
        return self.builder.asm(ir.FunctionType(vector.type, [vector.type]), "", "=v,0", [vector], side_effect=True)

    def prefetch(self, pointer: Any) -> None:
        read, second_level, data = _INT(0), _INT(2), _INT(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, read, second_level, data)

    def load(self, kind: Any, pointer: Any, offset: Any = 0) -> Any:
        return self.builder.load(self.builder.bitcast(self.at(pointer, offset), kind.as_pointer()), align=1)

    def store(self, value: Any, pointer: Any, offset: Any = 0) -> None:
        self.builder.store(value, self.builder.bitcast(self.at(pointer, offset), value.type.as_pointer()), align=1)

    def pick(self, a: Any, b: Any, lanes: Any) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_INT, len(lanes))(list(lanes)))

    def splat(self, value: Any, count: int) -> Any:
        single = self.builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT(0))
        return self.pick(single, single, [0] * count)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def pair_products(self, a: Any, b: Any) -> Any:
        """Each lane holds two int16, and gets `a0 × b0 + a1 × b1`."""
        builder, count = self.builder, 2 * self.lanes
        a, b = (builder.bitcast(pairs, ir.VectorType(_SHORT, count)) for pairs in (a, b))
        if "+sse2" in FEATURES:
            return self.call(_PAIR_PRODUCTS[self.lanes], self.ints, a, b)
        products = builder.mul(*(builder.sext(shorts, ir.VectorType(_INT, count)) for shorts in (a, b)))
        return builder.add(*(self.pick(products, products, range(first, count, 2)) for first in (0, 1)))

    def longs(self, x: Any) -> list[Any]:
        """The even lanes in 64 bits, and the odd ones: the form in which x86 multiplies them."""
        builder, longs = self.builder, ir.VectorType(_LONG, self.lanes // 2)
        halves = (x, self.pick(x, x, [lane | 1 for lane in range(self.lanes)]))
        return [builder.ashr(builder.shl(builder.bitcast(half, longs), longs(32)), longs(32)) for half in halves]

    def upper_halves(self, even: Any, odd: Any) -> Any:
        lanes = [lane + self.lanes if lane % 2 else lane + 1 for lane in range(self.lanes)]
        return self.pick(self.builder.bitcast(even, self.ints), self.builder.bitcast(odd, self.ints), lanes)

    def clamp(self, x: Any, low: Any, high: Any) -> Any:
        suffix = f"v{x.type.count}i{x.type.element.width}"
        return self.call(f"llvm.smin.{suffix}", x.type, self.call(f"llvm.smax.{suffix}", x.type, x, low), high)

    def halved(self, x: Any, count: Any) -> Any:
        """`x / 2**count`, half away from zero. Adding a half first could overflow."""
        builder, one = self.builder, self.ints(1)
        mask = builder.sub(builder.shl(one, count), one)
        threshold = builder.sub(builder.lshr(mask, one), builder.ashr(x, self.ints(31)))
        above = builder.icmp_signed(">", builder.and_(x, mask), threshold)
        return builder.sub(builder.ashr(x, count), builder.sext(above, self.ints))


def _for_each_width(emit: Callable[..., None], widths: tuple[int, ...] = WIDTHS) -> Any:
    """An intrinsic whose first argument, the width, chooses among versions at run time: a kernel compiles once."""

    def typed(typing_context: Any, *given: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            width, *args = cgutils.unpack_tuple(builder, packed[0])
            for option in widths:
                with builder.if_then(builder.icmp_signed("==", width, _LONG(option))):
                    emit(_Code(builder, option), *args)
            return context.get_dummy_value()

        return types.void(types.StarArgTuple.from_types(tuple(map(types.unliteral, given)))), lower

    typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
    return intrinsic(typed)


class _Pairs:
    """How a term meets its weights: one pair of int16 goes to every channel."""

    weight_bytes = 4
    """Of a term, for each channel."""

    def __init__(self, code: _Code) -> None:
        self.code = code
        self.heights = (8 if _LANES == 16 or len(code.starts) == 1 else 6, 2, 1)

    def inputs(self, pointer: Any) -> list[Any]:
        return [self.code.splat(self.code.load(_INT, pointer), self.code.lanes)] * len(self.code.starts)

    def factors(self, pointer: Any) -> list[Any]:
        return self.code.load_block(self.code.ints, pointer)

    def added(self, total: Any, inputs: Any, factors: Any) -> Any:
        return self.code.builder.add(total, self.code.pair_products(inputs, factors))

    def in_order(self, totals: list[Any]) -> list[Any]:
        return totals


class _Quads(_Pairs):
    """Four uint8 go to every channel, and meet four int8 there. With VNNI that is one instruction."""

    def __init__(self, code: _Code) -> None:
        super().__init__(code)
        if not HAS_VNNI and _LANES < 16 and len(code.starts) > 1:
            self.heights = (4, 2, 1)

    def added(self, total: Any, inputs: Any, factors: Any) -> Any:
        code, builder = self.code, self.code.builder
        if HAS_VNNI:
            return code.call(f"llvm.x86.avx512.vpdpbusd.{32 * code.lanes}", code.ints, total, inputs, factors)
        shorts = ir.VectorType(_SHORT, 2 * code.lanes)
        if LARGEST_PAIR:
            quads = (builder.bitcast(own, ir.VectorType(_BYTE, 4 * code.lanes)) for own in (inputs, factors))
            return super().added(total, code.call(_BYTE_PRODUCTS[code.lanes], shorts, *quads), shorts(1))
        # The even bytes are one pair, and the odd ones another.
        x, w, byte = builder.bitcast(inputs, shorts), builder.bitcast(factors, shorts), shorts(8)
        even = code.pair_products(builder.and_(x, shorts(0xFF)), builder.ashr(builder.shl(w, byte), byte))
        return builder.add(total, builder.add(even, code.pair_products(builder.lshr(x, byte), builder.ashr(w, byte))))


class _NarrowDepthwise(_Pairs):
    """Each channel has an input of its own, which is paired with zero."""

    weight_bytes = 2

    def inputs(self, pointer: Any) -> list[Any]:
        return [self.code.builder.zext(self.code.load(ir.VectorType(_SHORT, self.code.lanes), pointer), self.code.ints)]

    factors = inputs


class _WideDepthwise(_Pairs):
    """Neighbouring channels are a pair as they lie. Masked weights then give the even ones' sums and the odd ones'."""

    weight_bytes = 2

    def inputs(self, pointer: Any) -> list[Any]:
        return [self.code.load(self.code.ints, pointer)] * 2

    def factors(self, pointer: Any) -> list[Any]:
        pairs = self.code.load(self.code.ints, pointer)
        return [self.code.builder.and_(pairs, self.code.ints(mask)) for mask in (0xFFFF, ~0xFFFF)]

    def in_order(self, totals: list[Any]) -> list[Any]:
        (even, odd), lanes = totals, self.code.lanes
        places = [channel // 2 + channel % 2 * lanes for channel in range(2 * lanes)]
        return [self.code.pick(even, odd, places[start : start + lanes]) for start in self.code.starts]


class _Operands(NamedTuple):
    x: Any
    rows: Any
    count: Any
    offsets: Any
    terms: Any
    w: Any
    bias: Any
    sums: Any


def _fetched(form: _Pairs, given: _Operands, height: int, tile: Any, tiles: Any) -> tuple[Any, Any, range]:
    """What a tile calls into the cache at each term: a start, a step for each term, and the offsets from there.

    Tall tiles share the work of fetching the next block's weights. A few rows wait for their own.
    """
    code, builder, line = form.code, form.code.builder, form.weight_bytes * form.code.width
    if height <= 2:
        return code.at(given.w, _NEAR), _LONG(line), range(0, line, _CACHE_LINE)
    pace = builder.udiv(builder.add(tiles, _LONG(line - 1)), tiles)
    return code.row(code.row(given.w, given.terms, line), builder.mul(tile, given.terms), pace), pace, range(1)


def _tile(form: _Pairs, given: _Operands, first: Any, height: int, fetched: tuple[Any, Any, range]) -> None:
    """The sums of `height` rows from row `first` on, held in registers."""
    code, builder, (ahead, pace, lines) = form.code, form.code.builder, fetched
    pointers = [code.at(given.x, code.load(_LONG, code.row(given.rows, first, 8), 8 * row)) for row in range(height)]
    totals = [[cgutils.alloca_once_value(builder, code.ints(0)) for _ in code.starts] for _ in pointers]
    with code.each(given.terms) as term:
        offset = code.load(_LONG, code.row(given.offsets, term, 8))
        factors = form.factors(code.row(given.w, term, form.weight_bytes * code.width))
        for line in lines if form.weight_bytes == 4 else ():
            code.prefetch(code.at(code.row(ahead, term, pace), line))
        for pointer, row_totals in zip(pointers, totals, strict=True):
            for inputs, factor, total in zip(form.inputs(code.at(pointer, offset)), factors, row_totals, strict=True):
                builder.store(code.pinned(form.added(builder.load(total), inputs, factor)), total)
    target, biases = code.row(given.sums, first, 4 * code.width), code.load_block(code.ints, given.bias)
    for row, row_totals in enumerate(totals):
        vectors = form.in_order(list(map(builder.load, row_totals)))
        code.store_block(map(builder.add, vectors, biases), target, 4 * row * code.width)


def _sweep(form: _Pairs, x: Any, shape: Any, *others: Any) -> None:
    code, builder, done = form.code, form.code.builder, _LONG(0)
    given = _Operands(x, *cgutils.unpack_tuple(builder, shape), *others)
    for height in form.heights:
        tiles = builder.udiv(builder.sub(given.count, done), _LONG(height))
        with code.each(tiles) as tile:
            first = builder.add(done, builder.mul(tile, _LONG(height)))
            _tile(form, given, first, height, _fetched(form, given, height, tile, tiles))
        done = builder.add(done, builder.mul(tiles, _LONG(height)))


@_for_each_width
def pair_sums(code: _Code, *operands: Any) -> None:
    """`sums[r, c] = bias[c] + Σ (x + rows[r] + offsets[k])[i] × w[k, c, i]` of int16, over `k < terms` and `i < 2`.

    The operands are `x, (rows, count, offsets, terms), w, bias, sums`, with `r < count`.
    """
    _sweep(_Pairs(code), *operands)


@_for_each_width
def quad_sums(code: _Code, *operands: Any) -> None:
    """As `pair_sums`, but `i < 4`, `x` is uint8, and `w` is int8 that keeps to `LARGEST_PAIR`."""
    _sweep(_Quads(code), *operands)


@functools.partial(_for_each_width, widths=WIDTHS[:1])
def narrow_quad_sums(code: _Code, *operands: Any) -> None:
    """`quad_sums` for the narrowest width alone, which is less to compile."""
    _sweep(_Quads(code), *operands)


@functools.partial(_for_each_width, widths=WIDTHS[-1:])
def streamed_quad_sums(code: _Code, x: Any, offsets: Any, terms: Any, streams: Any, sums: Any) -> None:
    """`quad_sums` of the one row at `x`, for `STREAMS` of the widest blocks. `streams` lists each `w` and `bias`."""
    builder, form = code.builder, _Quads(code)
    weights, biases = ([code.load(_LONG, streams, 16 * stream + at) for stream in range(STREAMS)] for at in (0, 8))
    totals = [[cgutils.alloca_once_value(builder, own) for own in code.load_block(code.ints, bias)] for bias in biases]
    with code.each(terms) as term:
        quads = form.inputs(code.at(x, code.load(_LONG, code.row(offsets, term, 8))))
        for w, block_totals in zip(weights, totals, strict=True):
            factors = form.factors(code.row(w, term, 4 * code.width))
            for inputs, factor, total in zip(quads, factors, block_totals, strict=True):
                builder.store(form.added(builder.load(total), inputs, factor), total)
    for stream, block_totals in enumerate(totals):
        code.store_block(map(builder.load, block_totals), sums, 4 * stream * code.width)


@_for_each_width
def depthwise_sums(code: _Code, *operands: Any) -> None:
    """As `pair_sums`, but the terms are `(x + rows[r] + offsets[k])[c] × w[k, c]`."""
    _sweep(_NarrowDepthwise(code) if len(code.starts) == 1 else _WideDepthwise(code), *operands)


@_for_each_width
def subtract_outer(code: _Code, sums: Any, count: Any, by_row: Any, by_channel: Any, y: Any) -> None:
    """`y[r, c] = sums[r, c] − by_row[r, 0] × by_channel[c]`, for `r < count`. `by_row` has the narrowest width."""
    builder, factors = code.builder, code.load_block(code.ints, by_channel)
    with code.each(count) as row:
        own = code.splat(code.load(_INT, code.row(by_row, row, 4 * WIDTHS[0])), code.lanes)
        totals = code.load_block(code.ints, code.row(sums, row, 4 * code.width))
        products = [builder.mul(own, factor) for factor in factors]
        code.store_block(map(builder.sub, totals, products), code.row(y, row, 4 * code.width))


@_for_each_width
def store_sums(code: _Code, sums: Any, count: Any, y: Any, stride: Any) -> None:
    """`(y + r × stride)[c] = sums[r, c]`."""
    with code.each(count) as row:
        code.store_block(code.load_block(code.ints, code.row(sums, row, 4 * code.width)), code.row(y, row, stride))


def _rounding_twice(code: _Code, mantissa: Any, left: Any, right: Any) -> Callable[[Any], Any]:
    """`arithmetic.scaled`."""
    builder, factors = code.builder, code.longs(mantissa)

    def scaled(x: Any) -> Any:
        products = map(builder.mul, code.longs(builder.shl(x, left)), factors)
        doubled = [builder.add(builder.add(product, product), product.type(2**31)) for product in products]
        return code.halved(code.upper_halves(*doubled), right)

    return scaled


def _rounding_up(code: _Code, mantissa: Any, left: Any, right: Any) -> Callable[[Any], Any]:
    """The same for results that are not negative, if `right` is at least 1: both roundings are one addition."""
    builder, factors, rest = code.builder, code.longs(mantissa), code.builder.sub(right, code.ints(1))
    nudges = [builder.add(builder.shl(count.type(2**30), count), count.type(2**30)) for count in code.longs(right)]

    def scaled(x: Any) -> Any:
        return builder.ashr(
            code.upper_halves(*map(builder.add, map(builder.mul, code.longs(x), factors), nudges)), rest
        )

    return scaled


def _rescale(code: _Code, rounding: Callable[..., Callable[[Any], Any]], operands: tuple[Any, ...]) -> None:
    builder, shorts = code.builder, ir.VectorType(_SHORT, code.width)
    sums, count, factors, limits, y, stride = operands
    low, high, zero = (
        code.splat(builder.trunc(limit, _SHORT), code.width) for limit in cgutils.unpack_tuple(builder, limits)
    )
    parts = [code.load_block(code.ints, factors, 4 * part * code.width) for part in range(3)]
    scalers = [rounding(code, *own) for own in zip(*parts, strict=True)]
    with code.each(count) as row:
        totals = code.load_block(code.ints, code.row(sums, row, 4 * code.width))
        steps = code.joined([scaled(total) for scaled, total in zip(scalers, totals, strict=True)])
        # Saturating to 16 bits is one instruction, and halves the work that follows.
        narrow = builder.trunc(code.clamp(steps, steps.type(-(2**15)), steps.type(2**15 - 1)), shorts)
        stored = builder.trunc(builder.add(code.clamp(narrow, low, high), zero), ir.VectorType(_BYTE, code.width))
        code.store(stored, code.row(y, row, stride))


@_for_each_width
def rescale_to_bytes(code: _Code, rectified: Any, *operands: Any) -> None:
    """`y[r × stride + c] = clamp(scaled(sums[r, c]), low, high) + zero`, for `r < count`.

    The operands are `sums, count, factors, (low, high, zero), y, stride`. `factors` is `[3, width]`: mantissas, left
    shifts and right shifts. `rectified` promises that `low` is not negative, and that every shift is to the right.
    """
    with code.builder.if_else(code.builder.icmp_signed("!=", rectified, _LONG(0))) as (quick, general):
        with quick:
            _rescale(code, _rounding_up, operands)
        with general:
            _rescale(code, _rounding_twice, operands)


def _scaled(code: _Code, sums: Any, row: Any, scales: list[Any]) -> list[Any]:
    totals = code.load_block(code.ints, code.row(sums, row, 4 * code.width))
    return list(map(code.builder.fmul, [code.builder.sitofp(total, code.floats) for total in totals], scales))


@_for_each_width
def scale_to_bytes(code: _Code, sums: Any, count: Any, scales: Any, limits: Any, y: Any, stride: Any) -> None:
    """As `rescale_to_bytes`, but the sums are multiplied in float32, and rounded half to even. NaN gives `low`."""
    builder, factors = code.builder, code.load_block(code.floats, scales)
    *bounds, zero = cgutils.unpack_tuple(builder, limits)
    low, high = (code.splat(builder.sitofp(bound, ir.FloatType()), code.lanes) for bound in bounds)
    zeros = code.splat(builder.trunc(zero, _BYTE), code.width)

    def rounded(x: Any) -> Any:
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        x = builder.select(builder.fcmp_ordered("<", x, high), x, high)
        return builder.bitcast(builder.fadd(x, code.floats(_WHOLE)), code.ints)

    with code.each(count) as row:
        steps = code.joined([rounded(x) for x in _scaled(code, sums, row, factors)])
        code.store(builder.add(builder.trunc(steps, zeros.type), zeros), code.row(y, row, stride))


@_for_each_width
def scale_to_floats(code: _Code, sums: Any, count: Any, scales: Any, shifts: Any, y: Any, stride: Any) -> None:
    """`(y + r × stride)[c] = sums[r, c] × scales[c] + shifts[c]` in float32, rounded at each step."""
    factors, addends = code.load_block(code.floats, scales), code.load_block(code.floats, shifts)
    with code.each(count) as row:
        code.store_block(map(code.builder.fadd, _scaled(code, sums, row, factors), addends), code.row(y, row, stride))
