"""The answer to "is the result the same?" for one output, or for the few that make detections together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Result:
    outputs: tuple[str, ...]
    kind: str
    changed: bool
    text: str
    sqnr: float | None = None
    """In dB; of several outputs, the lowest. `None` if the shapes differ."""
    max_error: float | None = None
    figures: tuple[tuple[str, float], ...] = ()
    """Those of its kind, by name: `dict(result.figures)`."""
    stated: bool = False
    """Whether the user gave the kind. Otherwise it is inferred."""
    random: bool = False
    """Whether it differs, but depends on random draws. It is then neither changed nor the same."""


class Judgement(NamedTuple):
    """What the rule of one kind finds."""

    changed: bool
    text: str
    figures: Mapping[str, float] = {}
