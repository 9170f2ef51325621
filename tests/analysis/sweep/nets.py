"""A net whose fault shows only on some samples, by an amount that can be worked out by hand."""

from functools import partial

import numpy as np

import opscope

sweep = partial(opscope.sweep, backend="reference")


def clipper(ceiling=100.0, name="clip"):
    """`-min(2 * x, ceiling)`."""
    net = opscope.Net("clipper")
    doubled = net.add("Mul", net.input("x", (1, 2, 3)), np.float32(2), name="double")
    net.output(net.add("Neg", net.add("Min", doubled, np.float32(ceiling), name=name), name="negate"), "y")
    return net


def sample(peak):
    """With a ceiling of 6, the net is wrong by `2 * peak - 6`, if that is positive."""
    return {"x": np.float32([[[0.1, -0.7, 0.3], [0.9, peak, -0.2]]])}


PEAKS = [1, 5, 2, 9, 4, 2.5]
