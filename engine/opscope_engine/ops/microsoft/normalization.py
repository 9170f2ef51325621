"""Layer normalisations, with the sums and look-ups before them."""

from collections.abc import Callable

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.microsoft.table import DEFAULT_DOMAIN_OPS, INT, is_wanted, op, plus
from opscope_engine.ops.operands import cast, shape_of, sizes_from

_EPSILON = {"epsilon": 1e-12}
_SKIP_OUTPUTS = "output mean? inv_std_var? input_skip_bias_sum?"


@DEFAULT_DOMAIN_OPS.op(
    "SimplifiedLayerNormalization",
    family="Normalization",
    inputs="X scale",
    outputs="Y inv_std_var?",
    attributes={"axis": -1, "epsilon": 1e-5, "stash_type": 1},
)
def simplified_layer_normalization(g: Expansion, x: Term, scale: Term) -> Term:
    """ONNX Runtime's name for `RMSNormalization`."""
    return g.add("RMSNormalization", x, scale, **g.attrs)


@op(
    "SkipLayerNormalization",
    family="Normalization",
    inputs="input skip gamma beta? bias?",
    outputs=_SKIP_OUTPUTS,
    attributes=_EPSILON,
)
def skip_layer_normalization(
    g: Expansion, x: Term, skip: Term, gamma: Term, beta: Term | None, bias: Term | None
) -> list[Term | None]:
    """`LayerNormalization(input + skip + bias)` along the last axis, and that sum."""
    total = plus(g, g.add("Add", x, skip), bias)
    return [g.add("LayerNormalization", total, gamma, beta, **g.attrs), None, None, total]


@op(
    "SkipSimplifiedLayerNormalization",
    family="Normalization",
    inputs="input skip gamma bias?",
    outputs=_SKIP_OUTPUTS,
    attributes=_EPSILON,
)
def skip_simplified_layer_normalization(
    g: Expansion, x: Term, skip: Term, gamma: Term, bias: Term | None
) -> list[Term | None]:
    """`RMSNormalization(input + skip + bias)` along the last axis, and that sum."""
    total = plus(g, g.add("Add", x, skip), bias)
    return [g.add("RMSNormalization", total, gamma, **g.attrs), None, None, total]


def _embedded(
    g: Expansion, ids: Term, segments: Term | None, positions: Term | None, look_up: Callable[[int, Term], Term]
) -> Term:
    """`look_up` takes the table's number, 0 to 2 for words, positions and segments, and the rows."""
    shape_of(ids, 2)
    if (segments is None) != (g.inputs[4] is None):
        raise InvalidError("segment_ids and segment_embedding must be given together")
    if positions is None:
        positions = g.add("Range", 0, g.add("Gather", g.add("Shape", ids), 1), 1)
    return plus(g, g.add("Add", look_up(0, ids), look_up(1, positions)), segments and look_up(2, segments))


def _lengths(g: Expansion, ids: Term, mask: Term | None) -> Term | None:
    if not is_wanted(g, 1):
        return None
    if mask is None:
        return g.add("Expand", np.int32(0), sizes_from(g, ids, 0, 1))
    return g.add("ReduceSum", cast(g, g.add("Equal", mask, 1), np.int32), [1], keepdims=0)


@op(
    "EmbedLayerNormalization",
    family="Normalization",
    inputs="input_ids segment_ids? word_embedding position_embedding segment_embedding? gamma beta mask? position_ids?",
    outputs="output mask_index? embedding_sum?",
    attributes={**_EPSILON, "mask_index_type": INT},
)
def embed_layer_normalization(g: Expansion, ids: Term, segments: Term | None, *others: Term) -> list[Term | None]:
    """The normalised sum of each token's word, position and segment embeddings; and the ones in each row of `mask`."""
    *tables, gamma, beta, mask, positions = others
    total = _embedded(g, ids, segments, positions, lambda table, rows: g.add("Gather", tables[table], rows))
    return [g.add("LayerNormalization", total, gamma, beta, epsilon=g.attrs["epsilon"]), _lengths(g, ids, mask), total]


@op(
    "QEmbedLayerNormalization",
    family="Normalization",
    inputs="""input_ids segment_ids? word_embedding_quant position_embedding_quant segment_embedding? gamma_quant
        beta_quant mask? word_embedding_scale position_embedding_scale segment_embedding_scale? gamma_scale beta_scale
        word_embedding_zero_point position_embedding_zero_point segment_embedding_zero_point? gamma_zero_point
        beta_zero_point""",
    outputs="layernorm_out mask_index_out",
    attributes=_EPSILON,
)
def q_embed_layer_normalization(g: Expansion, ids: Term, segments: Term | None, *others: Term) -> list[Term | None]:
    """`EmbedLayerNormalization` with quantised tables, of which only the rows that it reads become floats."""
    stored, mask, scales, zeros = others[:5], others[5], others[6:11], others[11:]

    def real(table: int, rows: Term | None = None) -> Term:
        steps = stored[table] if rows is None else g.add("Gather", stored[table], rows)
        return g.add("DequantizeLinear", steps, scales[table], zeros[table])

    total = _embedded(g, ids, segments, None, real)
    return [g.add("LayerNormalization", total, real(3), real(4), **g.attrs), _lengths(g, ids, mask)]
