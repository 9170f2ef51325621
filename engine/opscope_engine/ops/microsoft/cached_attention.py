"""The primitive CachedAttention, which is GroupQueryAttention with its query, key and value apart.

Only the length of the cache decides a shape. How much of it each sequence fills is a value, which a kernel checks.
"""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims, flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import (
    described,
    differ,
    expect_shape,
    expect_stretches,
    operand,
    ranked,
    scalar,
)
from opscope_engine.tensors import Array, Dim

QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_POSITIONS, TOTAL, COS, SIN, POSITIONS, BIAS, SINK = range(12)

_FLOATS = tuple(map(np.dtype, (np.float32, np.float16, ml_dtypes.bfloat16, np.float64)))
_INTEGERS = np.dtype(np.int32), np.dtype(np.int64)


def past_lengths(last_positions: Array, total: Array, new: int, held: int) -> list[int]:
    """For each sequence, how many of the `held` keys come before its `new` ones. A first prompt may be padded."""
    lasts, most = last_positions.ravel().tolist(), total.item()
    pasts = [0 if new == most else last + 1 - new for last in lasts]
    for past, last in zip(pasts, lasts, strict=True):
        if not (0 <= past <= held and 0 <= last < max(held, most)):
            raise InvalidError(
                f"seqlens_k {lasts} and total_sequence_length {most} do not fit {new} new tokens and a past of {held}"
            )
    return pasts


def token_positions(pasts: Sequence[int], total: Array, new: int, given: Array | None) -> Array:
    """`[batch, new]`. Of a first prompt's positions, ONNX Runtime reads only the first."""
    if given is not None and new != total.item():
        return np.broadcast_to(given, (len(pasts), new))
    own = np.array(pasts, np.int64)[:, None] + np.arange(new)
    return own if given is None or not own.size else own + given.flat[0]


def _head_size(call: Call) -> Dim:
    hidden, heads, groups = (
        ranked(call, QUERY, 3, "[batch, tokens, hidden]")[2],
        call.attrs["heads"],
        call.attrs["groups"],
    )
    if heads % groups:
        raise InvalidError(f"num_heads {heads} must be a multiple of kv_num_heads {groups}")
    if not isinstance(hidden, int):
        return None
    if hidden % heads:
        raise ShapeError(f"the last size of {described(call, QUERY)} must be a multiple of its {heads} heads")
    return hidden // heads


def _check_rotary(call: Call, batch: Dim, new: Dim, size: Dim) -> None:
    rows, half = ranked(call, COS, 2, "[positions, rotated size / 2]")
    expect_shape(call, SIN, (rows, half), "that of the cosines")
    if isinstance(half, int) and isinstance(size, int) and 2 * half > size:
        raise ShapeError(f"the rotated size {2 * half} must be at most the head size {size}")
    if call.input(POSITIONS):
        ranked(call, POSITIONS, 2, "[batch, tokens]")
        expect_stretches(call, POSITIONS, (batch, new))


def _rule(call: Call) -> list[Value]:
    size, heads, groups = _head_size(call), call.attrs["heads"], call.attrs["groups"]
    batch, new, hidden = operand(call, QUERY).shape or (None,) * 3
    for at in (KEY, VALUE):
        expect_shape(call, at, (batch, new, dims.multiply(groups, size)), "the query's tokens, in kv_num_heads heads")
    held = ranked(call, PAST_KEY, 4, "[batch, heads, past, head size]")[2] if call.input(PAST_KEY) else 0
    for at in (PAST_KEY, PAST_VALUE):
        expect_shape(call, at, (batch, groups, held, size), "[batch, kv_num_heads, past, head size]")
    for at, count in ((LAST_POSITIONS, batch), (SINK, heads)):
        if (shape := operand(call, at).shape) is not None and differ(dims.product(shape), count):
            raise ShapeError(f"input {described(call, at)} must hold {count} number{'' if count == 1 else 's'}")
    most = scalar(call, TOTAL)
    cache = max(held, most) if isinstance(held, int) and isinstance(most, int) else None
    if call.input(COS):
        _check_rotary(call, batch, new, size)
    if call.input(BIAS):
        # It may be shorter than the cache.
        covered = ranked(call, BIAS, 4, "[batch, heads, tokens, keys]")[3]
        expect_stretches(call, BIAS, (batch, heads, new, dims.minimum(covered, cache)))
    return [Value((batch, new, hidden)), *[Value((batch, groups, cache, size))] * 2]


def _flops(call: Call, outputs: Sequence[Value]) -> int:
    return 4 * flops.elements(outputs[0]) * flops.elements(outputs[1], 2, 3)


def _floats(names: str, optional: bool = False) -> list[Slot]:
    return [Slot(name, "T", optional, dtypes=_FLOATS) for name in names.split()]


_INPUTS = (
    *_floats("query key value"),
    *_floats("past_key past_value", optional=True),
    *(Slot(name, name, dtypes=_INTEGERS) for name in ("seqlens_k", "total_sequence_length")),
    *_floats("cos_cache sin_cache", optional=True),
    Slot("position_ids", "P", optional=True, dtypes=_INTEGERS),
    *_floats("attention_bias head_sink", optional=True),
)
_OUTPUTS = tuple(_floats("output present_key present_value"))
primitive(Declaration("CachedAttention", "MatMul", _INPUTS, _OUTPUTS, {}, _rule, _flops, frozenset({TOTAL})))
