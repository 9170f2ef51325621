"""The primitive CachedAttention. One job extends the cache, and another lets each query see its own stretch of it.

Nothing is planned for the cache's length, which is new at each token of a generation.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import dtypes, nothing
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import like, map_run, scalar
from opscope_engine.backends.cpu.kernels.matmul.rotary import check_positions, dense_table, turn
from opscope_engine.backends.cpu.kernels.reduce.rows import row_peak, row_sum
from opscope_engine.backends.cpu.operands import FLOAT64, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.cpu.simd import vector_code, vectors
from opscope_engine.backends.cpu.simd.row_sums import store_row_sums
from opscope_engine.backends.cpu.simd.transcendental import exp_of_negative, tanh
from opscope_engine.backends.protocol import Kernel, named
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.microsoft.cached_attention import (
    BIAS,
    COS,
    PAST_KEY,
    POSITIONS,
    QUERY,
    SIN,
    SINK,
    past_lengths,
    token_positions,
)
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array, DType

_ROWS = 8
"""Of a tile: so many keys, or vectors of a value, are worked on at once."""

_NEW, _PAST, _CACHE, _Q, _Y, _LENGTHS, _COS, _SIN, _POSITIONS, _BIAS, _SINK, _SCRATCH = 0, 2, 4, *range(6, 15)
"""The arrays of both jobs. The first three are pairs: of keys, and of values."""


class _Plan(NamedTuple):
    heads: int
    groups: int
    size: int
    new: int
    held: int
    length: int
    half: int
    interleaved: int
    has_positions: int
    window: int
    has_sink: int
    covered: int
    """How many keys have a bias."""
    bias_steps: Address
    factors: Address
    """The scale and the cap."""
    room: int
    """The elements of scratch for each worker."""


@scalar
def _turn_token(plan: _Plan, given: Any, item: int, token: int, x: Any, y: Any, kind: DType) -> None:
    past = words(given[_LENGTHS])[2 * item]
    angles = plan.half * (words(given[_POSITIONS])[item * plan.new + token] if plan.has_positions else past + token)
    cos, sin = ahead(elements(kind, given[_COS]), angles), ahead(elements(kind, given[_SIN]), angles)
    turn(x, y, cos, sin, plan.size, plan.half, plan.interleaved)


@jit
def _extend(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """A task is a sequence's head of keys or of values: its past, then its new tokens, then zeros."""
    plan, given = read(_Plan, record, 0), words(arrays)
    size = plan.size
    for task in range(start, stop):
        head, side = task // 2, task % 2
        item, group = head // plan.groups, head % plan.groups
        past = words(given[_LENGTHS])[2 * item]
        old = ahead(elements(dtype, given[_PAST + side]), head * plan.held * size)
        cache = ahead(elements(dtype, given[_CACHE + side]), head * plan.length * size)
        for i in range(past * size):
            cache[i] = old[i]
        for token in range(plan.new):
            x = ahead(elements(dtype, given[_NEW + side]), ((item * plan.new + token) * plan.groups + group) * size)
            y = ahead(cache, (past + token) * size)
            if side:
                for i in range(size):
                    y[i] = x[i]
            else:
                _turn_token(plan, given, item, token, x, y, dtype)
        for i in range((past + plan.new) * size, plan.length * size):
            cache[i] = 0


@scalar
def _score(kind: DType, q: int, keys: int, count: int, size: int, scores: int, table: int) -> None:
    """`scores[key] = q · keys[key]`."""
    _, width, item = vectors.measures(kind)
    whole = size // width * width
    for first in range(0, count, _ROWS):
        if first == 0 or first + _ROWS > count:
            for row in range(_ROWS):
                words(table)[row] = min(row, count - first - 1) * size * item
        tile, block = vectors.zeros(kind), keys + first * size * item
        for at in range(0, whole * item, width * item):
            tile = vectors.multiply_add(
                tile, vectors.load_row(kind, q + at), vectors.load_shifted(kind, block, table, at)
            )
        store_row_sums(tile, scores + first * item, count - first)
    for at in range(whole, size):
        for key in range(count):
            elements(kind, scores)[key] += elements(kind, q)[at] * elements(kind, keys)[key * size + at]


@scalar
def _mix(kind: DType, weights: int, values: int, count: int, size: int, y: int, table: int) -> None:
    """`y = Σ weights[key] × values[key]`, in the order of the keys."""
    _, width, item = vectors.measures(kind)
    whole = size // width
    for first in range(0, whole, _ROWS):
        for row in range(_ROWS):
            words(table)[row] = min(first + row, whole - 1) * width * item
        tile = vectors.zeros(kind)
        for key in range(count):
            own = vectors.load_shifted(kind, values, table, key * size * item)
            tile = vectors.multiply_add(tile, vectors.repeat(kind, weights + key * item), own)
        vectors.store(tile, y, table)
    for at in range(whole * width, size):
        total = like(elements(kind, y)[0], 0)
        for key in range(count):
            total += elements(kind, weights)[key] * elements(kind, values)[key * size + at]
        elements(kind, y)[at] = total


@scalar
def _softmax(scores: Any, count: int, sink: float) -> None:
    """A sink is the score of one more key. A query that sees no key gets zeros."""
    peak = max(row_peak(scores, count), sink)
    peak = like(peak, 0) if peak == -np.inf else peak
    for i in range(count):
        scores[i] -= peak
    map_run(exp_of_negative, count, scores, (scores,))
    total = row_sum(scores, count) + exp_of_negative(sink - peak)
    share = like(peak, 1 / total if total else 0.0)
    for i in range(count):
        scores[i] *= share


@jit
def _attend(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    """A task is one head of one token."""
    plan, given, table = read(_Plan, record, 0), words(arrays), stack_space(record, _ROWS)
    size, item_size = plan.size, vectors.measures(kind)[2]
    q_at = given[_SCRATCH] + worker * plan.room * item_size
    scores_at = q_at + size * item_size
    q, scores, factors = elements(kind, q_at), elements(kind, scores_at), elements(FLOAT64, plan.factors)
    scale, cap = like(q[0], factors[0]), like(q[0], factors[1])
    for task in range(start, stop):
        item, head, token = task // plan.new // plan.heads, task // plan.new % plan.heads, task % plan.new
        own, last = words(given[_LENGTHS])[2 * item] + token, words(given[_LENGTHS])[2 * item + 1]
        first = max(own - plan.window + 1, 0) if plan.window >= 0 else 0
        count, at = max(min(own, last) + 1 - first, 0), ((item * plan.new + token) * plan.heads + head) * size
        seen = (((item * plan.heads + head) * plan.groups // plan.heads) * plan.length + first) * size * item_size
        _turn_token(plan, given, item, token, ahead(elements(kind, given[_Q]), at), q, kind)
        for i in range(size):
            q[i] *= scale
        _score(kind, q_at, given[_CACHE] + seen, count, size, scores_at, table)
        if cap > 0:
            for i in range(count):
                scores[i] = tanh(scores[i] / cap) * cap
        steps = words(plan.bias_steps)
        bias = ahead(elements(kind, given[_BIAS]), item * steps[0] + head * steps[1] + token * steps[2] + first)
        for i in range(min(count, plan.covered - first)):
            scores[i] += bias[i]
        if count:
            _softmax(scores, count, elements(kind, given[_SINK])[head] if plan.has_sink else like(cap, -np.inf))
        _mix(kind, scores_at, given[_CACHE + 1] + seen, count, size, given[_Y] + at * item_size, table)


def _plan(call: Call, cache: tuple[int, ...]) -> _Plan:
    attrs, (_, groups, length, size) = call.attrs, cache
    bias = shape_of(call.input(BIAS)) if call.input(BIAS) else (1, 1, 1, 0)
    return _Plan(
        attrs["heads"],
        groups,
        size,
        new=shape_of(call.input(QUERY))[1],
        held=shape_of(call.input(PAST_KEY))[2] if call.input(PAST_KEY) else 0,
        length=length,
        half=shape_of(call.input(COS))[1] if call.input(COS) else 0,
        interleaved=attrs["interleaved"],
        has_positions=bool(call.input(COS) and call.input(POSITIONS)),
        window=attrs["window"],
        has_sink=bool(call.input(SINK) or attrs["smooth"]),
        covered=bias[3],
        bias_steps=np.array([math.prod(bias[axis + 1 :]) * (bias[axis] > 1) for axis in range(3)], np.int64),
        factors=np.array([attrs["scale"] or max(size, 1) ** -0.5, attrs["softcap"]], FLOAT64),
        room=(size + length + 31) // 16 * 16,
    )


@kernel("CachedAttention", domain=PRIMITIVE_DOMAIN)
def bind_cached_attention(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (stored, dtype), shape, cache = dtypes(outputs[0]), shape_of(outputs[0]), shape_of(outputs[1])
    plan, lanes = _plan(call, cache), vector_code.VECTOR_BYTES // dtype.itemsize
    extend = context.job(job_entry(_extend, dtype), 2 * cache[0] * cache[1], math.prod(cache), plan)
    tasks, cycles = cache[0] * plan.heads * plan.new, math.prod(shape) * (plan.length // 4 + 4)
    attend = context.job(job_entry(_attend, vector_code.tile_kind(dtype, _ROWS, lanes)), tasks, cycles, plan)
    dense_cos, dense_sin = (dense_table(context, call.input(at), dtype) for at in (COS, SIN))
    room, absent, dense, no_sink = (
        context.workers(cycles) * plan.room,
        nothing(dtype),
        np.ascontiguousarray,
        np.zeros(plan.heads, dtype),
    )

    def run(q: Array, k: Array, v: Array, *others: Any) -> list[Array]:
        past_k, past_v, lasts, total, cos, sin, positions, bias, sink = others
        pasts, places = past_lengths(lasts, total, plan.new, plan.held), absent
        if cos is not None and (positions is not None or max(pasts, default=0) + plan.new > len(cos)):
            places = check_positions(token_positions(pasts, total, plan.new, positions), cos)
        # Not from the context: it keeps a few blocks of each size, and every layer holds two caches.
        y, keys, values = np.empty(shape, dtype), np.empty(cache, dtype), np.empty(cache, dtype)
        arrays = (
            *(dense(k, dtype), dense(v, dtype)),
            *((absent, absent) if past_k is None else (dense(past_k, dtype), dense(past_v, dtype))),
            *(keys, values, dense(q, dtype), y),
            np.array([*zip(pasts, lasts.ravel().tolist(), strict=True)], np.int64),
            *((absent, absent) if cos is None else (dense_cos(cos), dense_sin(sin))),
            places,
            absent if bias is None else dense(bias, dtype),
            no_sink if sink is None else dense(sink, dtype),
            np.empty(room, dtype),
        )
        extend(*arrays)
        attend(*arrays)
        return [y, keys, values] if stored == dtype else [each.astype(stored) for each in (y, keys, values)]

    return named("attention on a cache", run)
