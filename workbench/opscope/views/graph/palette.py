"""The colours of op families: Okabe and Ito's set, which stays distinct under the common kinds of colour blindness."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tint:
    """One entry of the legend. There are more families than safe colours, so kindred ones share a tint."""

    label: str
    colour: str
    families: tuple[str, ...] = ()


OTHER = Tint("Other", "#8a8a8a")
TINTS = (
    Tint("Conv, matmul", "#0072b2", ("Convolution", "MatMul", "Recurrent")),
    Tint("Unary", "#e69f00", ("UnaryOp",)),
    Tint("Binary", "#56b4e9", ("BinaryOp",)),
    Tint("Pool, reduce", "#009e73", ("Pooling", "Reduction", "Signal", "Detection")),
    Tint("Normalise", "#cc79a7", ("Normalization",)),
    Tint("Quantise", "#e0d327", ("Quantization",)),
    Tint("Control", "#d55e00", ("Control",)),
    Tint("Shape, move", "#a3adba", ("Shape", "Movement", "Source")),
    OTHER,
)
_TINT_OF = {family: tint for tint in TINTS for family in tint.families}


def tint_of(family: str) -> Tint:
    return _TINT_OF.get(family, OTHER)
