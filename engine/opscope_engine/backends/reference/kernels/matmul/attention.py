"""Attention and rotary embeddings: `onnx.reference`, behind the checks that it lacks."""

from dataclasses import replace
from typing import Any

from opscope_engine.backends.reference.evaluator import evaluator
from opscope_engine.backends.reference.kernels.movement.indexing import check_range
from opscope_engine.backends.reference.overrides import Use, override


@override("Attention")
def attention(use: Use, query: Any, key: Any, *others: Any) -> Any:
    _, _, past_key, _, lengths = (*others, *[None] * 4)[:5]
    if lengths is not None:
        check_range(lengths, 0, key.shape[-2] + (0 if past_key is None else past_key.shape[2]), "number of keys")
    # Exporters state the heads also where the shapes tell them, which `onnx.reference` refuses.
    attrs = {name: value for name, value in use.attrs.items() if query.ndim == 3 or not name.endswith("num_heads")}
    if attrs.get("scale", 1) < 0:
        # It takes the scale's root.
        query, attrs["scale"] = -query, -attrs["scale"]
    return evaluator(replace(use, call=replace(use.call, attrs=attrs)))(query, key, *others)


@override("RotaryEmbedding")
def rotary_embedding(use: Use, x: Any, cosines: Any, sines: Any, positions: Any = None) -> Any:
    if positions is not None:
        check_range(positions, 0, len(cosines) - 1, "position")
    return evaluator(use)(x, cosines, sines, positions)
