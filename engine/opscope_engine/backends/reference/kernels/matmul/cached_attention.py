"""The primitive CachedAttention."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.errors import InvalidError
from opscope_engine.ops.microsoft.cached_attention import past_lengths, token_positions
from opscope_engine.tensors import Array


def _turned(x: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    half, y = cos.shape[-1], x.copy()
    real, imaginary = (slice(at, 2 * half, 2) if interleaved else slice(at * half, (at + 1) * half) for at in (0, 1))
    y[..., real] = x[..., real] * cos - x[..., imaginary] * sin
    y[..., imaginary] = x[..., imaginary] * cos + x[..., real] * sin
    return y


def _joined(past: Array | None, new: Array, pasts: list[int], length: int) -> Array:
    """Each sequence's past, then its new tokens, then zeros."""
    cache = np.zeros((*new.shape[:2], length, new.shape[3]))
    for item, kept in enumerate(pasts):
        if past is not None:
            cache[item, :, :kept] = past[item, :, :kept]
        cache[item, :, kept : kept + new.shape[2]] = new[item]
    return cache


@override("CachedAttention")
def cached_attention(use: Use, query: Array, key: Array, value: Array, *others: Array) -> list[Array]:
    past_key, past_value, lasts, total, cos, sin, positions, bias, sink = others
    (batch, new, hidden), heads, groups = query.shape, use.attrs["heads"], use.attrs["groups"]
    size, held = hidden // heads, 0 if past_key is None else past_key.shape[2]
    q, k, v = (
        wide(x).reshape(batch, new, count, size).swapaxes(1, 2)
        for x, count in ((query, heads), (key, groups), (value, groups))
    )
    pasts, length = past_lengths(lasts, total, new, held), max(held, total.item())
    if cos is not None:
        places = token_positions(pasts, total, new, positions)[:, None]
        if (stray := places[(places < 0) | (places >= len(cos))]).size:
            raise InvalidError(f"position {stray[0]} is out of range for caches of {len(cos)} rows")
        q, k = (_turned(x, wide(cos[places]), wide(sin[places]), use.attrs["interleaved"]) for x in (q, k))
    keys, values = _joined(past_key, k, pasts, length), _joined(past_value, v, pasts, length)

    scores = q @ keys.repeat(heads // groups, 1).swapaxes(2, 3) * (use.attrs["scale"] or max(size, 1) ** -0.5)
    if (cap := use.attrs["softcap"]) > 0:
        scores = np.tanh(scores / cap) * cap
    if bias is not None:
        scores[..., : bias.shape[3]] += wide(bias[..., :length])
    index, own = np.arange(length), token_positions(pasts, total, new, None)[:, None, :, None]
    visible = (index <= own) & (index <= lasts.reshape(-1, 1, 1, 1))
    if (window := use.attrs["window"]) >= 0:
        visible &= index > own - window
    scores = np.where(visible, scores, -np.inf)
    # A sink is the score of one more key, whose value is zeros.
    sunk = wide(sink).reshape(-1, 1, 1) if sink is not None else 0 if use.attrs["smooth"] else -np.inf
    peak = np.maximum(scores.max(-1, keepdims=True, initial=-np.inf), sunk)
    weights = np.exp(scores - peak)
    weights = np.where(np.isneginf(peak), 0, weights / (weights.sum(-1, keepdims=True) + np.exp(sunk - peak)))
    return [(weights @ values.repeat(heads // groups, 1)).swapaxes(1, 2).reshape(query.shape), keys, values]
