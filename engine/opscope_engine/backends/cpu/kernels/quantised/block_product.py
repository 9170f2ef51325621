"""The primitive BlockMatMul. The codes are read where they lie, and never all become floats.

A few rows are multiplied straight from the codes. For many, each thread unpacks a strip of weights at a time, and
gives that to the tiled product. Which it is depends on the shapes alone.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, W, X, Y
from opscope_engine.backends.cpu.kernels.matmul.product import Product, product_cycles, product_job, tile_size
from opscope_engine.backends.cpu.kernels.movement.copying import relayer
from opscope_engine.backends.cpu.operands import FLOAT32, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry, run_job
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.cpu.simd.packed_vectors import (
    COLUMNS,
    LANES,
    Packing,
    dot_products,
    multiplies_bytes,
    packed_kind,
    unpack_columns,
)
from opscope_engine.backends.cpu.simd.row_sums import store_row_sums
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.memory import check_room
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.fixed.block_weights import LEAST_INT8_PEAK
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array, DType

_FEW_ROWS, _FEW_INT8_ROWS = 3, 12
"""Up to here, unpacking the codes for each row anew is quicker than storing them as floats."""

_GROUP, _STRIP = 4 * COLUMNS, 64
"""The columns in a task, for a few rows and for many."""

_BYTE, _INT8 = np.dtype(np.uint8), np.dtype(np.int8)
_LEFT, _CODES, _SCALES, _ZEROS, _RESULT, _STRIPS = range(6)


class Sizes(NamedTuple):
    """`a [rows, depth]` meets the first `words` of each of `columns` rows of codes. A word has `each` codes."""

    rows: int
    depth: int
    columns: int
    each: int
    words: int
    block_words: int
    row_bytes: int
    scale_bytes: int


class _Arranging(NamedTuple):
    depth: int
    each: int
    lanes: int
    block: int
    step: int
    """From one row of the result to the next, in bytes."""


@scalar
def _int8_step(block: Address, count: int) -> tuple[np.float32, np.float32]:
    """The step at which the largest magnitude is 127, and its inverse. With a NaN, the step is one too."""
    peak = np.float32(0)
    for i in range(count):
        size = abs(block[i])
        peak = size if size > peak or size != size else peak
    return peak / np.float32(127), np.float32(127) / peak if peak > LEAST_INT8_PEAK else np.float32(0)


@jit
def _round_rows(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    plan = read(_Arranging, record, 0)
    for row in range(start, stop):
        for first in range(0, plan.depth, plan.block):
            at, count = row * plan.depth + first, min(plan.block, plan.depth - first)
            source, target = ahead(elements(dtype, words(arrays)[0]), at), ahead(elements(dtype, words(arrays)[1]), at)
            step, inverse = _int8_step(source, count)
            for i in range(count):
                target[i] = np.rint(source[i] * inverse) * step


@jit
def _arrange_floats(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """Each row as `[chunk, place in a word, lane]`, filled up with zeros."""
    plan = read(_Arranging, record, 0)
    for row in range(start, stop):
        source = ahead(elements(dtype, words(arrays)[0]), row * plan.depth)
        target = elements(dtype, words(arrays)[1] + row * plan.step)
        for first in range(0, plan.step // 4, plan.each * plan.lanes):
            for lane in range(plan.lanes):
                for place in range(plan.each):
                    at = first + lane * plan.each + place
                    target[first + place * plan.lanes + lane] = source[at] if at < plan.depth else 0


@jit
def _arrange_integers(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """Each row rounded to int8, as `dot_products` takes it `in_integers`."""
    plan = read(_Arranging, record, 0)
    places, size = plan.each // 4, 4 * plan.lanes
    for row in range(start, stop):
        source, target = ahead(elements(dtype, words(arrays)[0]), row * plan.depth), words(arrays)[1] + row * plan.step
        step = inverse = np.float32(0)
        at = end = 0
        for chunk in range(target, target + plan.step, (places + 2) * size):
            factors, others = elements(_INT8, chunk), elements(dtype, chunk + places * size)
            for lane in range(plan.lanes):
                if at == end:
                    end += plan.block
                    step, inverse = _int8_step(ahead(source, at), min(end, plan.depth) - at)
                total = np.float32(0)
                for byte in range(4 * lane, 4 * lane + 4):
                    for place in range(places):
                        value = np.rint(source[at] * inverse) if at < plan.depth else np.float32(0)
                        # What is not finite reaches the result through the sum.
                        factors[place * size + byte] = np.int8(value) if abs(value) < 128 else 0
                        total += value
                        at += 1
                others[lane], others[plan.lanes + lane] = total, step


class _Rows(NamedTuple):
    sizes: Address
    table: Address
    step: int


@jit
def _multiply_rows(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    plan, given = read(_Rows, record, 0), words(arrays)
    sizes = read(Sizes, plan.sizes, 0)
    weights = given[_CODES], sizes.row_bytes, given[_SCALES], given[_ZEROS], sizes.scale_bytes
    for group in range(start, stop):
        for row in range(sizes.rows):
            x, y = given[_LEFT] + row * plan.step, given[_RESULT] + 4 * row * sizes.columns
            for column in range(group * _GROUP, min((group + 1) * _GROUP, sizes.columns), COLUMNS):
                tile = dot_products(kind, (x, *weights, column, sizes.columns, sizes.words, plan.table))
                store_row_sums(tile, y + 4 * column, sizes.columns - column)


class _Strips(NamedTuple):
    sizes: Address
    room: int
    """For each worker, in bytes."""
    job: Address
    width: int
    last_job: Address
    last_width: int


@jit
def _multiply_strips(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    plan, given, operands = read(_Strips, record, 0), words(arrays), stack_space(record, 4)
    sizes, panels = read(Sizes, plan.sizes, 0), given[_STRIPS] + worker * plan.room
    weights = given[_CODES], sizes.row_bytes, given[_SCALES], given[_ZEROS], sizes.scale_bytes
    for first in range(start * _STRIP, stop * _STRIP, _STRIP):
        count = min(_STRIP, sizes.columns - first)
        job, width = (plan.job, plan.width) if count == _STRIP else (plan.last_job, plan.last_width)
        for own in range(0, -(-count // width) * width, LANES):
            place = panels + 4 * (own // width * width * sizes.words * sizes.each + own % width)
            unpack_columns(
                kind, (place, 4 * width, *weights, first + own, sizes.columns, sizes.words, sizes.block_words)
            )
        words(operands)[X], words(operands)[W], words(operands)[Y] = given[_LEFT], panels, given[_RESULT] + 4 * first
        run_job(job, operands)


def _arranger(context: Context, sizes: Sizes, arrange: Callable[..., None], lanes: int, step: int) -> Kernel:
    plan = _Arranging(sizes.depth, sizes.each, lanes, sizes.block_words * sizes.each, step)
    launch = context.job(job_entry(arrange, FLOAT32), sizes.rows, 2 * sizes.rows * sizes.depth, plan)
    allocate = context.allocator((sizes.rows, step // 4), FLOAT32)

    def run(a: Array) -> Array:
        launch(a, arranged := allocate())
        return arranged

    return run


def _plan_rows(context: Context, sizes: Sizes, packing: Packing) -> Callable[..., None]:
    chunks, span = -(-sizes.words // LANES), math.gcd(sizes.block_words, LANES)
    table = 4 * (np.minimum(np.arange(0, chunks * LANES, span, dtype=np.int64), sizes.words - 1) // sizes.block_words)
    vectors = chunks * (sizes.each // 4 + 2 if packing.in_integers else sizes.each)
    step = 4 * LANES * vectors
    arrange = _arranger(context, sizes, _arrange_integers if packing.in_integers else _arrange_floats, LANES, step)
    entry = job_entry(_multiply_rows, packed_kind(packing._replace(span=span)))
    plan = _Rows(np.array(sizes, np.int64), table, step)
    launch = context.job(entry, -(-sizes.columns // _GROUP), sizes.rows * sizes.columns * vectors, plan)
    return lambda a, *others: launch(arrange(a), *others)


def plan_strips(context: Context, sizes: Sizes, packing: Packing) -> Callable[..., None]:
    terms, tasks = sizes.words * sizes.each, -(-sizes.columns // _STRIP)
    sources, offsets = np.arange(sizes.rows) * 4 * terms, np.arange(terms) * 4
    counts = min(_STRIP, sizes.columns), sizes.columns % _STRIP or _STRIP
    products = [Product(FLOAT32, np.zeros((1, 4), np.int64), sources, offsets, n, 4 * sizes.columns) for n in counts]
    jobs = [context.job_record(entry, n, 0, plan) for entry, n, plan in (product_job(p, BARE, 1) for p in products)]
    widths = [tile_size(FLOAT32, count)[1] for count in counts]
    room = 4 * terms * max(-(-count // width) * width for count, width in zip(counts, widths, strict=True))
    cycles = tasks * product_cycles(products[0], BARE)
    plan = _Strips(np.array(sizes, np.int64), room, jobs[0], widths[0], jobs[1], widths[1])
    launch = context.job(job_entry(_multiply_strips, packed_kind(packing)), tasks, cycles, plan)
    check_room(size := min(context.workers(cycles), tasks) * room)
    allocate = context.allocator((size,), _BYTE)
    pad = _arranger(context, sizes, _arrange_floats, 1, 4 * terms) if terms > sizes.depth else lambda a: a
    return lambda a, *others: launch(pad(a), *others, allocate())


def _plan(context: Context, sizes: Sizes, packing: Packing, in_int8: bool) -> Callable[..., None]:
    """A function of `a`, the codes, the scales, the zero points and the result."""
    if in_int8 and multiplies_bytes(packing.bits) and sizes.rows <= _FEW_INT8_ROWS:
        return _plan_rows(context, sizes, packing._replace(in_integers=True))
    multiply = (_plan_rows if sizes.rows <= _FEW_ROWS else plan_strips)(context, sizes, packing)
    if not in_int8:
        return multiply
    rounded = _arranger(context, sizes, _round_rows, 1, 4 * sizes.depth)
    return lambda a, *others: multiply(rounded(a), *others)


def _as_floats(values: Array, rows: int, blocks: int, bits: int) -> Array:
    """Scales or zero points, with one for each block."""
    if values.dtype == _BYTE:
        fields = values.reshape(rows, -1, 1) >> np.arange(0, 8, bits, dtype=_BYTE)
        values = fields.reshape(rows, -1)[:, :blocks] & ((1 << bits) - 1)
    return np.require(values, FLOAT32, ["C", "A"])


def _dense(context: Context, value: Value, pack: Callable[..., Array], *args: int) -> Callable[[Array], Array]:
    """`prepared` would keep a constant alive for good if it is right as it is, as most are."""
    if value.data is not None and value.dtype == FLOAT32 and value.data.flags.c_contiguous and value.data.flags.aligned:
        return lambda array: array
    return context.prepared(value, pack, *args)


@kernel("BlockMatMul", domain=PRIMITIVE_DOMAIN)
def bind_product(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, columns, bits, block = shape_of(call.inputs[0]), *(call.attrs[name] for name in ("rows", "bits", "block"))
    if 0 in shape or not columns:
        return lambda *inputs: np.zeros(shape_of(outputs[0]), FLOAT32)
    (codes, scales), zeros, each = call.inputs[1:3], call.input(3), 32 // bits
    assert scales is not None
    row_bytes, blocks = (math.prod(shape_of(value)) // columns for value in (codes, scales))
    rows, depth = math.prod(shape[:-1]), shape[-1]
    sizes = Sizes(rows, depth, columns, each, -(-depth // each), block // each, row_bytes, 4 * blocks)
    levels = np.array(call.attrs.get("levels", ()), FLOAT32)
    packing = Packing(bits, zeros is not None, has_levels=bool(levels.size))
    multiply = context.planned(_plan, sizes, packing, call.attrs.get("in_int8", False))
    relay, allocate = (
        relayer(context, shape, FLOAT32, tuple(range(len(shape)))),
        context.allocator(shape_of(outputs[0]), FLOAT32),
    )
    dense_scales, dense_zeros = (
        _dense(context, own or scales, _as_floats, columns, blocks, bits) for own in (scales, zeros)
    )

    def run(a: Array, codes: Array, scales: Array, zeros: Array | None = None) -> Array:
        factors, offsets = dense_scales(scales), levels if zeros is None else dense_zeros(zeros)
        multiply(
            relay(a),
            np.ascontiguousarray(codes),
            factors,
            offsets,
            y := allocate(),
        )
        return y

    return named("matrix product on packed weights", traceable(run))
