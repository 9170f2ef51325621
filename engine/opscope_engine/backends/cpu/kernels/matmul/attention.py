"""Attention: `softmax(cap(scale × Q Kᵀ) + mask) V`, with both products on the tiled kernel."""

import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.channels_last import dtypes
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.matmul.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_DOUBLE = 11
"""ONNX's code for float64. A softmax that asks for less precision than the products have still gets theirs."""


def _head_shape(shape: Sequence[int], heads: int) -> tuple[int, ...]:
    """`[batch, heads, sequence, head size]`, from either layout."""
    return tuple(shape) if len(shape) == 4 else (shape[0], heads, shape[1], shape[2] // heads)


def _by_head(x: Array, heads: int) -> Array:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def _visible(call: Call, queries: int, keys: int, past: int, lengths: Array | None) -> Array:
    """Which keys each query may see, going by position alone. It broadcasts against the scores."""
    key, position = np.arange(keys), np.arange(queries)[:, None] + past
    visible = np.ones(keys, bool)
    if lengths is not None:
        if ((lengths < 0) | (lengths > keys)).any():
            raise InvalidError(f"nonpad_kv_seqlen {lengths.tolist()} must lie between 0 and the {keys} keys")
        visible = key < lengths.reshape(-1, 1, 1, 1)
        if call.input(4) is None:
            # The queries are the last of each sequence's keys.
            position = position + lengths.reshape(-1, 1, 1, 1) - queries
    behind = call.attrs.get("left_window_size", -1)
    ahead = 0 if call.attrs["is_causal"] else call.attrs.get("right_window_size", -1)
    if behind >= 0:
        visible = visible & (position - key <= behind)
    if ahead >= 0:
        visible = visible & (key - position <= ahead)
    return visible


def _additive_mask(mask: Array | None, visible: Array, dtype: DType) -> Array:
    allow, forbid = dtype.type(0), dtype.type(-np.inf)
    bias = np.where(visible, allow, forbid)
    if mask is None:
        return bias
    given = np.where(mask, allow, forbid) if mask.dtype == bool else mask.astype(dtype)
    if given.ndim:
        # Keys past the end of a short mask are masked out.
        given = np.pad(
            given, [*[(0, 0)] * (given.ndim - 1), (0, bias.shape[-1] - given.shape[-1])], constant_values=forbid
        )
    return bias + given


def _softmax(scores: Array, bias: Array, dtype: DType) -> Array:
    """Along the last axis. A query that may see no key gets zeros."""
    weights = np.array(scores, dtype, order="C")
    peak = weights.max(axis=-1, keepdims=True, initial=-np.inf)
    np.exp(np.subtract(weights, peak, out=weights), out=weights)
    weights /= weights.sum(axis=-1, keepdims=True)
    blind = np.isneginf(peak) | np.isneginf(bias).all(axis=-1, keepdims=True)
    weights[blind[..., 0]] = 0
    return weights


@kernel("Attention")
def bind_attention(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    stored, dtype = dtypes(call.input(0))
    batch, heads, queries, size = _head_shape(shape_of(call.input(0)), call.attrs.get("q_num_heads", 1))
    _, groups, new, value_size = _head_shape(shape_of(call.input(2)), call.attrs.get("kv_num_heads", 1))
    past = 0 if call.input(4) is None else shape_of(call.input(4))[2]
    # The heads that share their keys are one taller matrix.
    keys, rows = past + new, heads // groups * queries
    score = plan_matmul(context, dtype, (batch, groups, rows, size), (batch, groups, size, keys))
    mix = plan_matmul(context, dtype, (batch, groups, rows, keys), (batch, groups, keys, value_size))
    scale, cap = call.attrs.get("scale", 1 / math.sqrt(max(size, 1))), call.attrs["softcap"]
    precision = np.dtype(np.float64) if call.attrs.get("softmax_precision") == _DOUBLE else dtype

    def attend(
        q: Array,
        k: Array,
        v: Array,
        mask: Array | None = None,
        past_k: Array | None = None,
        past_v: Array | None = None,
        lengths: Array | None = None,
    ) -> tuple[Array | None, ...]:
        k, v = _by_head(k, groups), _by_head(v, groups)
        if past_k is not None and past_v is not None:
            k, v = np.concatenate([past_k, k], axis=2), np.concatenate([past_v, v], axis=2)
        bias = _additive_mask(mask, _visible(call, queries, keys, past, lengths), dtype)
        scaled = np.multiply(_by_head(q, heads), scale, dtype=dtype, order="C")
        scores = score(scaled, pack_matrices(k, dtype, transposed=True)).reshape(batch, heads, queries, keys)
        capped = np.tanh(scores / cap) * cap if cap > 0 else scores
        masked = capped + bias
        weights = _softmax(masked, bias, precision)
        y: Array = mix(weights, pack_matrices(v, dtype)).reshape(batch, heads, queries, value_size)
        stage = (scores, capped, masked, weights)[call.attrs["qk_matmul_output_mode"]]
        shown = stage.astype(stored, copy=False) if any(call.wanted[3:]) else None
        if q.ndim == 3:
            y = y.swapaxes(1, 2).reshape(batch, queries, heads * value_size)
        return (y.astype(stored, copy=False), k, v, shown)[: len(call.wanted)]

    return attend
