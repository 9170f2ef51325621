"""How each runtime's non-maximum suppression decides, down to the comparison and the rounding."""

from dataclasses import dataclass

# How two boxes are compared. These are plain numbers, since compiled code branches on them.
QUOTIENT = 0
"""`intersection / union > threshold`. A box without a positive width and height overlaps nothing."""
PRODUCT = 1
"""`intersection > union × threshold`, with signed areas: a negative union is exceeded by boxes that are far apart."""
CLOSED = 2
"""Unless `intersection / union <= threshold`, for boxes that at least touch. So 0 / 0 suppresses."""
CLOSED_PIXELS = 3
"""As `CLOSED`, with 1 added to every side: both corners are pixels of the box."""

# What the four numbers of a box are, whichever axis comes first.
CORNERS, CORNER_AND_SIZE, CENTRE_AND_SIZE = range(3)


@dataclass(frozen=True)
class Rules:
    title: str
    formula: int
    reorders_corners: bool = False
    """Whether any diagonal pair of corners will do."""
    higher_index_first: bool = False
    """Which of two boxes with one score goes first."""
    lower_class_first: bool = False
    """Whether the class comes before the index, where the boxes kept in several classes have one score."""
    admits_equal_score: bool = False
    """Whether a score that equals the score threshold passes."""


ONNX = Rules("ONNX", QUOTIENT, reorders_corners=True)
MEGENGINE = Rules("MegEngine", PRODUCT, higher_index_first=True)

RULES = {
    "onnx": ONNX,
    "megengine": MEGENGINE,
    "tflite": Rules("TFLite", QUOTIENT, lower_class_first=True, admits_equal_score=True),
    "paddle": Rules("Paddle-Lite", CLOSED, lower_class_first=True),
    "paddle_pixels": Rules("Paddle-Lite, pixels", CLOSED_PIXELS, lower_class_first=True),
}
