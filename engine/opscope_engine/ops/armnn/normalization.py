"""Softmax and the normalisations."""

import numpy as np

from opscope_engine.errors import ShapeError, UnsupportedError
from opscope_engine.ops.armnn.coding import FLOAT32, decoded, encoded
from opscope_engine.ops.armnn.layouts import channels_first, in_layout, is_channels_last, shape_of
from opscope_engine.ops.armnn.table import layer
from opscope_engine.ops.expansion import Expansion, Term


@layer("Softmax", "LogSoftmax", family="Normalization", beta=1.0)
def softmax(g: Expansion, x: Term) -> Term:
    """The softmax of beta × input along an axis, or its logarithm."""
    real = decoded(g, x)
    if g.attrs["beta"] != 1:
        real = g.add("Mul", real, g.attrs["beta"])
    return encoded(g, g.add(g.op, real, axis=g.attrs["axis"]), x)


@layer("BatchNormalization", family="Normalization", inputs="input mean variance beta gamma")
def batch_normalization(g: Expansion, x: Term, mean: Term, variance: Term, beta: Term, gamma: Term) -> Term:
    """gamma × (input − mean) / sqrt(variance + eps) + beta, for each channel."""
    settings = [decoded(g, term) for term in (gamma, beta, mean, variance)]
    y = g.add("BatchNormalization", channels_first(g, decoded(g, x)), *settings, epsilon=g.attrs["eps"])
    return encoded(g, in_layout(g, y), x)


@layer("InstanceNormalization", family="Normalization", gamma=1.0)
def instance_normalization(g: Expansion, x: Term) -> Term:
    """Each channel of each batch item to the mean beta and the deviation gamma."""
    real = channels_first(g, decoded(g, x))
    channels = shape_of(real)[1]
    if not isinstance(channels, int):
        raise ShapeError(f"input {x.name!r} must have a fixed number of channels")
    gamma, beta = (g.add("Expand", np.array(g.attrs[name], FLOAT32), [channels]) for name in ("gamma", "beta"))
    return encoded(g, in_layout(g, g.add("InstanceNormalization", real, gamma, beta, epsilon=g.attrs["eps"])), x)


@layer("L2Normalization", family="Normalization")
def l2_normalization(g: Expansion, x: Term) -> Term:
    """Input / sqrt(max(eps, the sum of squares over the channels)). Missing dimensions count as leading ones."""
    real, axis = decoded(g, x), -1 if is_channels_last(g) else -3
    squares = g.add("Mul", real, real)
    if len(shape_of(x)) >= -axis:
        squares = g.add("ReduceSum", squares, [axis])
    return encoded(g, g.add("Mul", real, g.add("Reciprocal", g.add("Sqrt", g.add("Max", squares, g.attrs["eps"])))), x)


@layer("Normalization", family="Normalization", normSize=1, k=1.0)
def local_response_normalization(g: Expansion, x: Term) -> Term:
    """Input / (k + alpha × the sum of squares nearby)^beta, Across channels or Within one."""
    if g.attrs["normMethodType"] != "LocalBrightness":
        raise UnsupportedError("Arm NN's reference backend does not compute LocalContrast, and nor does opscope")
    reach, alpha, beta, k = g.attrs["normSize"] // 2, g.attrs["alpha"], g.attrs["beta"], g.attrs["k"]
    size, real = 2 * reach + 1, channels_first(g, decoded(g, x))
    if g.attrs["normChannelType"] == "Across":
        y = g.add("LRN", real, size=size, alpha=alpha * size, beta=beta, bias=k)
    else:
        means = g.add(
            "AveragePool", g.add("Mul", real, real), kernel_shape=[size] * 2, pads=[reach] * 4, count_include_pad=1
        )
        y = g.add("Div", real, g.add("Pow", g.add("Add", g.add("Mul", means, alpha * size**2), k), beta))
    return encoded(g, in_layout(g, y), x)
