"""Canvas positions as the rows `[kind, name, x, y]` that a file's notes hold."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from opscope_engine.graph.structure import Place

_KINDS = ("node", "input", "output", "constant")


def position_rows(positions: Mapping[Place, tuple[float, float]]) -> list[list[Any]]:
    return [[*place, *point] for place, point in sorted(positions.items())]


def positions_from(rows: Iterable[Any]) -> dict[Place, tuple[float, float]]:
    """A row that no canvas could show is left out."""
    return {
        (kind, str(name)): (float(x), float(y))
        for kind, name, x, y in rows
        if kind in _KINDS and math.isfinite(x) and math.isfinite(y)
    }
