"""The values of the random ops. They are the same in every run and on every backend, so runs can be compared."""

import zlib

import numpy as np

from opscope_engine.ops.call import Call
from opscope_engine.tensors import Array

NOISE_OPS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")


def generator_for(call: Call, shape: tuple[int, ...]) -> np.random.Generator:
    identity = call.attrs.get("seed", (call.op, call.input_names, shape, sorted(call.attrs.items())))
    return np.random.default_rng(zlib.crc32(repr(identity).encode()))


def noise(call: Call, shape: tuple[int, ...]) -> Array:
    """The float64 output of one of `NOISE_OPS`."""
    generator, attrs = generator_for(call, shape), call.attrs
    if call.op.startswith("RandomNormal"):
        return np.asarray(generator.standard_normal(shape) * attrs["scale"] + attrs["mean"])
    return np.asarray(generator.random(shape) * (attrs["high"] - attrs["low"]) + attrs["low"])
