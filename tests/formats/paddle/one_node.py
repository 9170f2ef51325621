"""Nets of one node, with seeded inputs."""

from dataclasses import dataclass

import numpy as np

import opscope


@dataclass(frozen=True)
class Seeded:
    shape: tuple[int, ...]
    low: float
    high: float
    dtype: str
    is_fed: bool

    def drawn(self, seed):
        # The legacy generator's stream is frozen, which recorded outputs need.
        values = np.random.RandomState(seed).uniform(self.low, self.high, self.shape)
        return (values if self.dtype == "float32" else np.floor(values)).astype(self.dtype)


def fed(*shape, low=-2, high=2, dtype="float32"):
    return Seeded(shape, low, high, dtype, is_fed=True)


def weight(*shape, low=-1, high=1, dtype="float32"):
    return Seeded(shape, low, high, dtype, is_fed=False)


def ints(*values):
    return np.array(values, np.int32)


class Case:
    """Inputs are `Seeded`, arrays for constants, or `None`. The net gives the first `returned` outputs, or all."""

    def __init__(self, op, *inputs, domain="paddle", opset=21, returned=None, **attrs):
        self.returned = returned
        self.op, self.inputs, self.domain, self.opset, self.attrs = op, inputs, domain, opset, attrs

    def arrays(self):
        return [given.drawn(seed) if isinstance(given, Seeded) else given for seed, given in enumerate(self.inputs)]

    def built(self):
        net, feeds, inputs = opscope.Net(opset={"paddle": 1} if self.domain else self.opset), {}, []
        for position, (given, array) in enumerate(zip(self.inputs, self.arrays(), strict=True)):
            if isinstance(given, Seeded) and given.is_fed:
                feeds[name := f"x{position}"] = array
                inputs.append(net.input(name, array.shape, array.dtype))
            else:
                inputs.append(array)
        results = net.add(self.op, *inputs, name="node", domain=self.domain, **self.attrs)
        for position, result in enumerate([results] if isinstance(results, str) else results[: self.returned]):
            net.output(result, f"y{position}")
        return net, feeds
