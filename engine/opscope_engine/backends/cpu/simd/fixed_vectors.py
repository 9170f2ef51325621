"""All explicit vector code of the integer products: exact sums of int16 pairs, and their rescaling to bytes.

Both work on a block of output channels, whose `width` is one of `WIDTHS`. Nothing checks a bound.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from opscope_engine.backends.cpu.simd.vector_code import FEATURES, keep_rolled

_LANES = 16 if "+avx512bw" in FEATURES else 8 if "+avx2" in FEATURES else 4
WIDTHS = tuple(width for width in (8, 16, 32) if width <= 2 * _LANES)

# Where the CPU has VNNI, LLVM fuses one of these and the addition that follows into `vpdpwssd`.
_PAIR_PRODUCTS = {4: "llvm.x86.sse2.pmadd.wd", 8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}
_BYTE, _SHORT, _INT, _LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))


class _Code:
    """Emits the instructions for one width of block."""

    def __init__(self, builder: Any, width: int) -> None:
        self.builder, self.width = builder, width
        self.lanes = min(width, _LANES)
        self.starts = range(0, width, self.lanes)
        self.ints = ir.VectorType(_INT, self.lanes)

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [_LONG(offset) if isinstance(offset, int) else offset])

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


def _for_each_width(emit: Callable[..., None]) -> Any:
    """An intrinsic whose first argument, the width, chooses among versions at run time: a kernel compiles once."""

    def typed(typing_context: Any, *given: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            width, *args = cgutils.unpack_tuple(builder, packed[0])
            for option in WIDTHS:
                with builder.if_then(builder.icmp_signed("==", width, _LONG(option))):
                    emit(_Code(builder, option), *args)
            return context.get_dummy_value()

        return types.void(types.StarArgTuple.from_types(tuple(map(types.unliteral, given)))), lower

    typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
    return intrinsic(typed)


class _Dense:
    """How a term meets its weights: one pair of inputs goes to every channel."""

    weights_per_channel = 2

    def __init__(self, code: _Code) -> None:
        self.code = code

    def inputs(self, pointer: Any) -> list[Any]:
        return [self.code.splat(self.code.load(_INT, pointer), self.code.lanes)] * len(self.code.starts)

    def factors(self, pointer: Any) -> list[Any]:
        return [self.code.load(self.code.ints, pointer, 2 * start) for start in self.code.starts]

    def in_order(self, totals: list[Any]) -> list[Any]:
        return totals


class _NarrowDepthwise(_Dense):
    """Each channel has an input of its own, which is paired with zero."""

    weights_per_channel = 1

    def inputs(self, pointer: Any) -> list[Any]:
        return [self.code.builder.zext(self.code.load(ir.VectorType(_SHORT, self.code.lanes), pointer), self.code.ints)]

    factors = inputs


class _WideDepthwise(_Dense):
    """Neighbouring channels are a pair as they lie. Masked weights then give the even ones' sums and the odd ones'."""

    weights_per_channel = 1

    def inputs(self, pointer: Any) -> list[Any]:
        return [self.code.load(self.code.ints, pointer)] * 2

    def factors(self, pointer: Any) -> list[Any]:
        pairs = self.code.load(self.code.ints, pointer)
        return [self.code.builder.and_(pairs, self.code.ints(mask)) for mask in (0xFFFF, ~0xFFFF)]

    def in_order(self, totals: list[Any]) -> list[Any]:
        (even, odd), lanes = totals, self.code.lanes
        places = [channel // 2 + channel % 2 * lanes for channel in range(2 * lanes)]
        return [self.code.pick(even, odd, places[start : start + lanes]) for start in self.code.starts]


def _tile(terms: _Dense, operands: tuple[Any, ...], first: Any, height: int) -> None:
    """The sums of `height` rows from row `first` on, held in registers."""
    code, builder = terms.code, terms.code.builder
    x, rows, _, offsets, term_count, w, bias, sums = operands
    pointers = [code.at(x, code.load(_LONG, code.at(rows, first), row)) for row in range(height)]
    totals = [[cgutils.alloca_once_value(builder, code.ints(0)) for _ in code.starts] for _ in pointers]
    with cgutils.for_range(builder, term_count) as loop:
        offset = code.load(_LONG, offsets, loop.index)
        factors = terms.factors(code.at(w, builder.mul(loop.index, _LONG(terms.weights_per_channel * code.width))))
        for pointer, row_totals in zip(pointers, totals, strict=True):
            for pairs, factor, total in zip(terms.inputs(code.at(pointer, offset)), factors, row_totals, strict=True):
                builder.store(builder.add(builder.load(total), code.pair_products(pairs, factor)), total)
        last_block = builder.block
    keep_rolled(last_block)
    target = code.at(builder.bitcast(sums, _INT.as_pointer()), builder.mul(first, _LONG(code.width)))
    biases = [code.load(code.ints, bias, start) for start in code.starts]
    for row, row_totals in enumerate(totals):
        vectors = terms.in_order(list(map(builder.load, row_totals)))
        for start, total in zip(code.starts, map(builder.add, vectors, biases), strict=True):
            code.store(total, target, row * code.width + start)


def _sweep(terms: _Dense, operands: tuple[Any, ...]) -> None:
    code, builder, count, done = terms.code, terms.code.builder, operands[2], _LONG(0)
    tallest = 8 if _LANES == 16 or len(code.starts) == 1 else 6
    for height in (tallest, 2, 1):
        tiles = builder.udiv(builder.sub(count, done), _LONG(height))
        with cgutils.for_range(builder, tiles) as loop:
            _tile(terms, operands, builder.add(done, builder.mul(loop.index, _LONG(height))), height)
            last_block = builder.block
        keep_rolled(last_block)
        done = builder.add(done, builder.mul(tiles, _LONG(height)))


@_for_each_width
def dense_sums(code: _Code, *operands: Any) -> None:
    """`sums[r, c] = bias[c] + Σ x[rows[r] + offsets[k] + i] × w[k, c, i]`, over `k < terms` and `i < 2`.

    The operands are `x, rows, count, offsets, terms, w, bias, sums`, with `r < count`. `x` and `w` point to int16.
    """
    _sweep(_Dense(code), operands)


@_for_each_width
def depthwise_sums(code: _Code, *operands: Any) -> None:
    """As `dense_sums`, but the terms are `x[rows[r] + offsets[k] + c] × w[k, c]`."""
    _sweep(_NarrowDepthwise(code) if len(code.starts) == 1 else _WideDepthwise(code), operands)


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
    scalers = [
        rounding(code, *(code.load(code.ints, factors, part * code.width + start) for part in range(3)))
        for start in code.starts
    ]
    with cgutils.for_range(builder, count) as loop:
        row = code.at(builder.bitcast(sums, _INT.as_pointer()), builder.mul(loop.index, _LONG(code.width)))
        parts = [scaled(code.load(code.ints, row, start)) for scaled, start in zip(scalers, code.starts, strict=True)]
        steps = code.pick(parts[0], parts[-1], range(code.width))
        # Saturating to 16 bits is one instruction, and halves the work that follows.
        narrow = builder.trunc(code.clamp(steps, steps.type(-(2**15)), steps.type(2**15 - 1)), shorts)
        stored = builder.trunc(builder.add(code.clamp(narrow, low, high), zero), ir.VectorType(_BYTE, code.width))
        code.store(stored, y, builder.mul(loop.index, stride))
        last_block = builder.block
    keep_rolled(last_block)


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
