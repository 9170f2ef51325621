"""What is particular to TFLite in its ops' inputs and options."""

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import dtype_of
from opscope_engine.tensors import Array


def is_integer(x: Term) -> bool:
    return dtype_of(x).kind in "iu"


CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def clamped(g: Expansion, x: Term, name: str) -> Term:
    return g.add("Relu", x) if name == "RELU" else g.add("Clip", x, *CLAMPS[name])


def fused_activation(g: Expansion) -> str:
    """NONE for an op that has no such option. LiteRT fuses only those that clamp."""
    name: str = g.attrs.get("fused_activation_function", "NONE")
    if name not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        raise UnsupportedError(f"fused_activation_function must be NONE, RELU, RELU6 or RELU_N1_TO_1, not {name!r}")
    return name


def activated(g: Expansion, x: Term) -> Term:
    name = fused_activation(g)
    return x if name == "NONE" else clamped(g, x, name)


def expect_plain_weights(g: Expansion) -> None:
    if g.attrs["weights_format"] != "DEFAULT" or g.attrs.get("quant_spec"):
        raise UnsupportedError("opscope reads its weights only in the DEFAULT weights_format, and without a quant_spec")


def zero_of(x: Term) -> Array:
    """The element that stands for 0."""
    return np.array(x.quantization.zero_point[0] if x.quantization and is_integer(x) else 0).astype(dtype_of(x))


def expect_count(g: Expansion, option: str, count: int, what: str) -> None:
    if g.attrs[option] != count:
        raise InvalidError(f"{option} is {g.attrs[option]}, but it has {count} {what}")
