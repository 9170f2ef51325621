"""Random ops. Each gives the same values in every run."""

import numpy as np

from opscope_engine.backends.noise import NOISE_OPS, generator_for, noise
from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.tensors import Array


@override(*NOISE_OPS)
def random(use: Use, like: Array | None = None) -> Array:
    return noise(use.call, use.shape)


@override("Bernoulli")
def bernoulli(use: Use, chances: Array) -> Array:
    return generator_for(use.call, use.shape).random(use.shape) < wide(chances)


@override("Multinomial")
def multinomial(use: Use, logits: Array) -> Array:
    noise = generator_for(use.call, use.shape).gumbel(size=(*use.shape, logits.shape[1]))
    return (wide(logits)[:, None] + noise).argmax(-1)


@override("Dropout")
def dropout(use: Use, x: Array, ratio: Array | None = None, training: Array | None = None) -> list[Array]:
    if training is None or not training.item():
        return [x, np.ones(x.shape, bool)]
    dropped = 0.5 if ratio is None else ratio.item()
    mask = generator_for(use.call, use.shape).random(x.shape) >= dropped
    return [wide(x) * mask / (1 - dropped), mask]
