"""GroupQueryAttention: a decoder's attention, with its rotary embedding and its cache of keys and values."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.memory import check_fits
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.microsoft.attention import by_head, heads_joined, last_size
from opscope_engine.ops.microsoft.table import FLOAT, INT, NEEDED_INT, op, refuse_inputs, refuse_other_than
from opscope_engine.ops.operands import (
    NotKnownYet,
    at_least,
    described,
    dtype_of,
    integer,
    integers,
    shape_of,
    sizes_of,
)
from opscope_engine.tensors import Array

_UNSUPPORTED = {"qk_output": 0, "sliding_window_cache": 0, "k_quant_type": "NONE", "v_quant_type": "NONE", "causal": 1}
_UNSUPPORTED_INPUTS = ("k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens")
_WITH_UNSUPPORTED_INPUTS = {"kv_cache_bit_width": INT, **{f"{side}_norm_epsilon": FLOAT for side in ("q", "k", "qk")}}
_ATTRIBUTES = {
    "num_heads": NEEDED_INT,
    "kv_num_heads": NEEDED_INT,
    "scale": FLOAT,
    "softcap": 0.0,
    "smooth_softmax": -1,
    "local_window_size": -1,
    "do_rotary": False,
    "rotary_interleaved": False,
    **_UNSUPPORTED,
    **_WITH_UNSUPPORTED_INPUTS,
}


@dataclass(frozen=True)
class _Lengths:
    """In tokens. `past` and `total` have one for each sequence; `cache` is that of the outputs."""

    new: int
    past: Array
    total: Array
    cache: int

    @property
    def positions(self) -> Array:
        return self.past[:, None] + np.arange(self.new)


def _lengths(q: Term, past_key: Term | None, last_positions: Term, longest: Term) -> _Lengths:
    batch, _, new, _ = sizes_of(q, 4)
    held, most = 0 if past_key is None else sizes_of(past_key, 4)[2], integer(longest)
    total = np.array(integers(last_positions, batch), np.int64) + 1
    # A first prompt may be padded on the right.
    past = np.zeros_like(total) if new == most else total - new
    lengths = _Lengths(new, past, total, max(held, most))
    if ((past < 0) | (past > held) | (total < 1) | (total > lengths.cache)).any():
        raise InvalidError(
            f"seqlens_k {(total - 1).tolist()} and total_sequence_length {most} do not fit {new} new tokens "
            f"and a past of {held}"
        )
    check_fits("mask", (batch, new, lengths.cache), np.dtype(np.int64))
    return lengths


def _cached(g: Expansion, past: Term | None, new: Term, lengths: _Lengths) -> Term:
    """Each sequence's past, then its new tokens, then zeros."""

    def extended(old: Term | None, fresh: Term, kept: int) -> Term:
        joined = g.add("Concat", g.add("Slice", old, [0], [kept], [2]), fresh, axis=2) if old else fresh
        spare = lengths.cache - kept - lengths.new
        return g.add("Pad", joined, [0, spare], None, [2]) if spare else joined

    counts = lengths.past.tolist()
    if len(set(counts)) <= 1:
        return extended(past, new, max(counts, default=0))
    olds, news = (g.add("Split", x, [1] * len(counts), outputs=len(counts)) for x in (past, new))
    return g.add("Concat", *map(extended, olds, news, counts), axis=0)


def _visible(g: Expansion, lengths: _Lengths) -> Array:
    """`[batch, 1, new, cache]`."""
    keys, own = np.arange(lengths.cache), lengths.positions[:, None, :, None]
    visible = (keys <= own) & (keys < lengths.total[:, None, None, None])
    return visible & (keys > own - window) if (window := g.attrs["local_window_size"]) >= 0 else visible


def _projections(g: Expansion, query: Term, key: Term | None, value: Term | None) -> list[Term]:
    counts = [at_least(g, name, 1) for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    if key is None and value is None:
        return g.add("Split", by_head(g, query, sum(counts)), counts, axis=1, outputs=3)
    if key is None or value is None:
        raise InvalidError("key and value must be given together, or both be packed into query")
    return [by_head(g, x, count) for x, count in zip((query, key, value), counts, strict=True)]


@op(
    "GroupQueryAttention",
    family="MatMul",
    inputs=f"""query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache?
        position_ids? attention_bias? head_sink? {"? ".join(_UNSUPPORTED_INPUTS)}?""",
    outputs="output present_key? present_value? output_qk?",
    attributes=_ATTRIBUTES,
    reads="seqlens_k total_sequence_length",
)
def group_query_attention(g: Expansion, *inputs: Any) -> list[Term]:
    """Causal attention in which groups of heads share their keys and values. `seqlens_k` holds the last positions."""
    past_key, past_value, last_positions, longest, cos, sin, positions, bias, sink = inputs[3:12]
    refuse_inputs(**dict(zip(_UNSUPPORTED_INPUTS, inputs[12:], strict=True)))
    refuse_other_than(g, **_UNSUPPORTED)
    if (past_key is None) != (past_value is None):
        raise InvalidError("past_key and past_value must be given together")
    if g.attrs["do_rotary"] and (cos is None or sin is None):
        raise InvalidError("do_rotary needs cos_cache and sin_cache")
    q, k, v = _projections(g, *inputs[:3])
    try:
        lengths = _lengths(q, past_key, last_positions, longest)
    except NotKnownYet:
        batch, groups, _, size = shape_of(k, 4)
        return [heads_joined(g, q), *(Term((batch, groups, None, size), k.dtype) for _ in range(2))]
    if sizes_of(k, 4)[2] != lengths.new:
        raise ShapeError(f"key {described(inputs[1])} must have as many tokens as query {described(inputs[0])}")
    if g.attrs["do_rotary"]:
        places = positions or lengths.positions
        if positions is not None and lengths.new == integer(longest):
            # Of a first prompt's positions, ONNX Runtime reads only the first.
            places = g.add("Add", g.add("Slice", positions, [0, 0], [1, 1]), lengths.positions)
        turn = {"interleaved": g.attrs["rotary_interleaved"], "rotary_embedding_dim": 2 * last_size(cos)}
        q, k = (g.add("RotaryEmbedding", x, cos, sin, places, **turn) for x in (q, k))
    keys, values = _cached(g, past_key, k, lengths), _cached(g, past_value, v, lengths)
    return [heads_joined(g, _attended(g, q, keys, values, lengths, bias, sink)), keys, values]


def _attended(g: Expansion, q: Term, k: Term, v: Term, lengths: _Lengths, bias: Term | None, sink: Term | None) -> Term:
    number = dtype_of(q).type
    if bias is not None and (spare := lengths.cache - last_size(bias)) > 0:
        bias = g.add("Pad", bias, [0, spare], None, [3])
    added = g.add("Where", _visible(g, lengths), bias or number(0), number(-np.inf))
    if sink is not None or g.attrs["smooth_softmax"] == 1:
        # One more key and value of zeros, whose score is the sink's.
        k, v = (g.add("Pad", x, [0, 1], None, [2]) for x in (k, v))
        rows = sizes_of(q, 4)[:3]
        extra = g.add("Expand", g.add("Reshape", sink, [-1, 1, 1]) if sink else number(0), [*rows, 1])
        added = g.add("Concat", g.add("Expand", added, [*rows, lengths.cache]), extra, axis=3)
    return g.add("Attention", q, k, v, added, scale=g.attrs.get("scale") or None, softcap=g.attrs["softcap"])
