"""GroupQueryAttention: a decoder's attention, with its rotary embedding and its cache of keys and values."""

from typing import Any

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.microsoft import cached_attention  # noqa: F401
from opscope_engine.ops.microsoft.attention import last_size
from opscope_engine.ops.microsoft.table import FLOAT, INT, NEEDED_INT, op, refuse_inputs, refuse_other_than
from opscope_engine.ops.operands import at_least, described, shape_of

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


def _projections(g: Expansion, query: Term, key: Term | None, value: Term | None, counts: list[int]) -> list[Term]:
    if key is not None and value is not None:
        return [query, key, value]
    if key is not None or value is not None:
        raise InvalidError("key and value must be given together, or both be packed into query")
    shape_of(query, 3)
    size, left = divmod(last_size(query), sum(counts))
    if left:
        raise ShapeError(f"the last size of {described(query)} must be a multiple of its {sum(counts)} heads")
    return g.add("Split", query, [count * size for count in counts], axis=2, outputs=3)


@op(
    "GroupQueryAttention",
    family="MatMul",
    inputs=f"""query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache?
        position_ids? attention_bias? head_sink? {"? ".join(_UNSUPPORTED_INPUTS)}?""",
    outputs="output present_key? present_value? output_qk?",
    attributes=_ATTRIBUTES,
    reads="total_sequence_length",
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
    heads, groups = at_least(g, "num_heads", 1), at_least(g, "kv_num_heads", 1)
    return g.add(
        "CachedAttention",
        *_projections(g, inputs[0], inputs[1], inputs[2], [heads, groups, groups]),
        *(past_key, past_value, last_positions, longest),
        *((cos, sin, positions) if g.attrs["do_rotary"] else [None] * 3),
        *(bias, sink),
        outputs=3,
        heads=heads,
        groups=groups,
        scale=g.attrs.get("scale"),
        softcap=g.attrs["softcap"],
        window=g.attrs["local_window_size"],
        interleaved=g.attrs["rotary_interleaved"],
        smooth=g.attrs["smooth_softmax"] == 1,
    )
