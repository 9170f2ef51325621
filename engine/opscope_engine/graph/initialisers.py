"""Seeded weights for new nodes. Generated code can name the recipe instead of listing the values."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.graph.arguments import checked_dtype, checked_shape
from opscope_engine.memory import check_fits
from opscope_engine.tensors import Array, shape_text

INITIALISERS = ("he", "glorot", "normal", "uniform", "zeros", "ones")

_RECIPES: dict[tuple[tuple[int, ...], str], dict[bytes, str]] = {}
"""By shape and dtype, then by a digest of the values."""


def initialised(kind: str, shape: Sequence[int], dtype: Any = "float32", seed: int = 0, fan_in: int = 0) -> Array:
    """`fan_in` is how many inputs feed one output; by default, all axes but the first, as for a convolution."""
    sizes = tuple(size for size in checked_shape(shape) or () if isinstance(size, int))
    dtype = checked_dtype(dtype) or np.dtype(np.float32)
    if len(sizes) != len(shape):
        raise InvalidError(f"a weight needs a number for each size, not {shape_text(shape)}")
    if kind not in INITIALISERS or dtype.kind not in "biuf":
        raise InvalidError(f"there is no initialiser {kind!r} for {dtype.name}; choose from {', '.join(INITIALISERS)}")
    if not isinstance(seed, int) or seed < 0:
        raise InvalidError(f"a seed is a whole number from 0 up, not {seed!r}")
    check_fits("weight", sizes, np.dtype(np.float64))
    if kind in ("zeros", "ones"):
        return np.full(sizes, kind == "ones", dtype)

    fan_in = max(fan_in or math.prod(sizes[1:]), 1)
    bound = _short(math.sqrt(6 / (fan_in + math.prod(sizes) / fan_in)))
    distribution, first, second = {
        "he": ("normal", 0, _short(math.sqrt(2 / fan_in))),
        "glorot": ("uniform", -bound, bound),
        "normal": ("normal", 0, 1),
        "uniform": ("uniform", 0, 1),
    }[kind]
    if dtype.kind != "f":
        distribution, first, second = "integers", 0, 2 if dtype.kind == "b" else 100
    array: Array = getattr(np.random.default_rng(seed), distribution)(first, second, sizes).astype(dtype)
    recipe = f'np.random.default_rng({seed}).{distribution}({first}, {second}, {sizes}).astype("{dtype.name}")'
    _RECIPES.setdefault((sizes, dtype.name), {})[_digest(array)] = recipe
    return array


def recipe_for(array: Array) -> str | None:
    """Python that gives exactly these values, if `initialised` has made them."""
    recipes = _RECIPES.get((array.shape, array.dtype.name))
    return recipes.get(_digest(array)) if recipes else None


def _short(value: float) -> float:
    return float(f"{value:.3g}")


def _digest(array: Array) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()
