"""Attention as the transformers optimiser fuses it, and rotary embeddings."""

from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.composites import stacked
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.microsoft.quantised import integer_product
from opscope_engine.ops.microsoft.table import (
    FLOAT,
    INTS,
    NEEDED_INT,
    is_wanted,
    op,
    plus,
    refuse_inputs,
    refuse_other_than,
)
from opscope_engine.ops.operands import (
    NotKnownYet,
    as_indices,
    at_least,
    described,
    dtype_of,
    flat,
    rank_of,
    reshaped,
    shape_of,
    sizes_from,
)
from opscope_engine.ops.rules.operands import differ

_ATTENTION = {"num_heads": NEEDED_INT, "scale": FLOAT, "mask_filter_value": -10000.0, "unidirectional": False}
_PROJECTING = {**_ATTENTION, "do_rotary": 0, "past_present_share_buffer": 0}


def last_size(x: Term) -> int:
    if not isinstance(size := shape_of(x)[-1], int):
        raise NotKnownYet
    return size


def by_head(g: Expansion, x: Term, heads: int) -> Term:
    """`[batch, sequence, hidden]` as `[batch, heads, sequence, head size]`."""
    hidden = shape_of(x, 3)[2]
    if isinstance(hidden, int) and hidden % heads:
        raise ShapeError(f"the last size of {described(x)} must be a multiple of its {heads} heads")
    size = hidden // heads if isinstance(hidden, int) else -1
    return g.add("Transpose", g.add("Reshape", x, [0, 0, heads, size]), perm=(0, 2, 1, 3))


def heads_joined(g: Expansion, x: Term) -> Term:
    _, heads, _, size = shape_of(x, 4)
    hidden = heads * size if isinstance(heads, int) and isinstance(size, int) else -1
    return g.add("Reshape", g.add("Transpose", x, perm=(0, 2, 1, 3)), [0, 0, hidden])


def _places(g: Expansion, x: Term, axis: int) -> Term:
    return g.add("Range", 0, g.add("Gather", g.add("Shape", x), axis), 1)


def _unmasked(g: Expansion, mask: Term, keys: Term) -> Term | None:
    """Which keys count, as `[batch, 1, queries or 1, keys]`."""
    shape, (batch, _, count, _) = shape_of(mask, 1, 2, 3), shape_of(keys, 4)
    if len(shape) > 1:
        if shape[1:] == (1,):
            # ONNX Runtime takes this for no mask at all.
            return None
        if differ(shape[-1], count):
            raise ShapeError(f"the mask {described(mask)} must cover all {count} keys")
        return g.add("Unsqueeze", g.add("Greater", mask, 0), [1, 2][: 4 - len(shape)])
    bounds, places = g.add("Unsqueeze", as_indices(g, mask), [1, 2, 3]), _places(g, keys, 2)
    if not differ(shape[0], batch):
        return g.add("Less", places, bounds)
    if not isinstance(batch, int) or shape[0] != 2 * batch:
        raise UnsupportedError(f"the mask {described(mask)} must hold each sequence's end, or all ends and all starts")
    ends, starts = g.add("Split", bounds, [batch, batch], outputs=2)
    return g.add("And", g.add("Less", places, ends), g.add("GreaterOrEqual", places, starts))


def _attended(g: Expansion, q: Term, k: Term, v: Term, mask: Term | None, bias: Term | None, past: Term | None) -> Term:
    """`k` and `v` begin with the past, of which `past` gives the length. A masked key is only lowered."""
    dtype = dtype_of(q)
    lowering = None
    if mask is not None and (unmasked := _unmasked(g, mask, k)):
        lowering = g.add("Where", unmasked, dtype.type(0), dtype.type(g.attrs["mask_filter_value"]))
    if g.attrs["unidirectional"] and shape_of(q, 4)[2] != 1:
        own = plus(g, g.add("Unsqueeze", _places(g, q, 2), [1]), past and sizes_from(g, past, 2, 3))
        # In ONNX Runtime the last query sees every key, even where there are more keys than queries.
        ahead = g.add("And", g.add("Greater", _places(g, k, 2), own), g.add("Less", own, g.add("ReduceMax", own)))
        lowering = g.add("Where", ahead, dtype.type(-np.inf), lowering or dtype.type(0))
    if bias is not None and differ(shape_of(bias, 4)[3], shape_of(k, 4)[2]):
        raise ShapeError(f"attention_bias {described(bias)} must cover all {shape_of(k)[2]} keys")
    added = bias if lowering is None else plus(g, lowering, bias)
    return heads_joined(g, g.add("Attention", q, k, v, added, scale=g.attrs.get("scale") or None))


def _self_attention(
    g: Expansion, qkv: Term, mask: Term | None, past: Term | None, bias: Term | None
) -> list[Term | None]:
    refuse_other_than(g, do_rotary=0, past_present_share_buffer=0, rotary_embedding_dim=0)
    sizes, heads = g.attrs.get("qkv_hidden_sizes") or [last_size(qkv) // 3] * 3, at_least(g, "num_heads", 1)
    q, k, v = (by_head(g, part, heads) for part in g.add("Split", qkv, list(sizes), axis=2, outputs=3))
    past_key = None
    if past is not None:
        if differ(shape_of(past, 5)[0], 2):
            raise ShapeError(f"past {described(past)} must hold keys and values along its first axis")
        past_key, past_value = (g.add("Gather", past, at) for at in range(2))
        k, v = g.add("Concat", past_key, k, axis=2), g.add("Concat", past_value, v, axis=2)
    return [_attended(g, q, k, v, mask, bias, past_key), stacked(g, (k, v), 0) if is_wanted(g, 1) else None]


@op(
    "Attention",
    family="MatMul",
    inputs="input weights bias? mask_index? past? attention_bias? past_sequence_length?",
    outputs="output present?",
    attributes={**_PROJECTING, "qkv_hidden_sizes": INTS, "rotary_embedding_dim": 0},
)
def attention(g: Expansion, x: Term, weights: Term, *others: Term | None) -> list[Term | None]:
    """Self-attention, with the projection of queries, keys and values."""
    bias, mask, past, attention_bias, past_length = others
    refuse_inputs(past_sequence_length=past_length)
    return _self_attention(g, plus(g, g.add("MatMul", x, weights), bias), mask, past, attention_bias)


@op(
    "QAttention",
    family="MatMul",
    inputs="input weight bias input_scale weight_scale mask_index? input_zero_point? weight_zero_point? past?",
    outputs="output present?",
    attributes=_PROJECTING,
)
def quantised_attention(g: Expansion, *inputs: Any) -> list[Term | None]:
    """`Attention` whose input and weights are quantised."""
    x, weights, bias, x_scale, scale, mask, x_zero, zero, past = inputs
    return _self_attention(g, integer_product(g, x, weights, x_scale, scale, x_zero, zero, bias), mask, past, None)


@op(
    "MultiHeadAttention",
    family="MatMul",
    inputs="""query key? value? bias? key_padding_mask? attention_bias? past_key? past_value? past_sequence_length?
        cache_indirection?""",
    outputs="output present_key? present_value? qk?",
    attributes=_ATTENTION,
)
def multi_head_attention(g: Expansion, q: Term, k: Term | None, v: Term | None, *others: Term | None) -> list[Term]:
    """Attention on projected queries, keys and values. Keys and values of rank 4 are split by head already."""
    bias, mask, attention_bias, past_key, past_value, past_length, indirection = others
    refuse_inputs(past_sequence_length=past_length, cache_indirection=indirection)
    if k is None or v is None:
        raise UnsupportedError("opscope needs key and value as inputs of their own, not packed with another")
    heads = at_least(g, "num_heads", 1)
    biases: list[Term | None] = [None] * 3
    if bias is not None:
        sizes = [last_size(q), last_size(q), last_size(bias) - 2 * last_size(q)]
        biases = g.add("Split", bias, sizes, outputs=3)
    q, k, v = (
        x if at and rank_of(x) == 4 else by_head(g, plus(g, x, biases[at]), heads) for at, x in enumerate((q, k, v))
    )
    if past_key is not None and past_value is not None:
        k, v = g.add("Concat", past_key, k, axis=2), g.add("Concat", past_value, v, axis=2)
    elif past_key or past_value:
        raise InvalidError("past_key and past_value must be given together")
    return [_attended(g, q, k, v, mask, attention_bias, past_key), k, v]


def _in_rows_of(g: Expansion, cache: Term, width: int) -> Term:
    """ONNX Runtime steps through a cache by the width that it needs, however wide its rows are."""
    rows = sizes_from(g, cache, 0, 1)
    return reshaped(g, g.add("Slice", flat(g, cache), [0], g.add("Mul", rows, width)), rows, width)


@op(
    "RotaryEmbedding",
    family="BinaryOp",
    inputs="input position_ids cos_cache sin_cache",
    attributes={"interleaved": False, "num_heads": 0, "rotary_embedding_dim": 0, "is_packed_batching": 0, "scale": 1.0},
)
def rotary_embedding(g: Expansion, x: Term, positions: Term, cos: Term, sin: Term) -> Term:
    """Turns pairs of each head's values by the angles of their position. A single position is that of the first."""
    refuse_other_than(g, is_packed_batching=0, scale=1.0)
    turned = g.attrs["rotary_embedding_dim"]
    if turned and last_size(cos) > turned // 2:
        cos, sin = (_in_rows_of(g, cache, turned // 2) for cache in (cos, sin))
    rank, heads = len(shape_of(x, 3, 4)), g.attrs["num_heads"]
    if rank == 3 and not heads:
        heads = last_size(x) // max(2 * last_size(cos), 1)
    if rank_of(positions) < 2:
        positions = g.add("Add", _places(g, x, rank - 2), reshaped(g, positions, 1, 1))
    settings = {"interleaved": g.attrs["interleaved"], "rotary_embedding_dim": turned}
    return g.add("RotaryEmbedding", x, cos, sin, positions, num_heads=heads if rank == 3 else None, **settings)
