"""Boxes for the NMS benchmarks."""

import numpy as np

BOXES_TO_AN_OBJECT = 20


def clustered(count, seed=0):
    """Jittered boxes round objects of 30 to 90 pixels, on a picture that grows with their number."""
    random = np.random.default_rng(seed)
    objects = max(count // BOXES_TO_AN_OBJECT, 1)
    owner = random.integers(0, objects, count)
    sizes = random.uniform(30, 90, (objects, 2))[owner]
    centres = random.uniform(0, 100 * objects**0.5, (objects, 2))[owner] + random.normal(0, 0.06, (count, 2)) * sizes
    sizes = sizes * random.lognormal(0, 0.08, (count, 2))
    scores = (random.permutation(count) + 1) / count
    return np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32), scores.astype(np.float32)
