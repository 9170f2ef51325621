"""Random ops. Each gives the same values in every run."""

import zlib

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.tensors import Array


def _generator(use: Use) -> np.random.Generator:
    identity = use.attrs.get("seed", (use.call.op, use.call.input_names, use.shape, sorted(use.attrs.items())))
    return np.random.default_rng(zlib.crc32(repr(identity).encode()))


@override("RandomNormal", "RandomNormalLike")
def normal(use: Use, like: Array | None = None) -> Array:
    return _generator(use).standard_normal(use.shape) * use.attrs["scale"] + use.attrs["mean"]


@override("RandomUniform", "RandomUniformLike")
def uniform(use: Use, like: Array | None = None) -> Array:
    return _generator(use).random(use.shape) * (use.attrs["high"] - use.attrs["low"]) + use.attrs["low"]


@override("Bernoulli")
def bernoulli(use: Use, chances: Array) -> Array:
    return _generator(use).random(use.shape) < wide(chances)


@override("Multinomial")
def multinomial(use: Use, logits: Array) -> Array:
    noise = _generator(use).gumbel(size=(*use.shape, logits.shape[1]))
    return (wide(logits)[:, None] + noise).argmax(-1)


@override("Dropout")
def dropout(use: Use, x: Array, ratio: Array | None = None, training: Array | None = None) -> list[Array]:
    if training is None or not training.item():
        return [x, np.ones(x.shape, bool)]
    dropped = 0.5 if ratio is None else ratio.item()
    mask = _generator(use).random(x.shape) >= dropped
    return [wide(x) * mask / (1 - dropped), mask]
