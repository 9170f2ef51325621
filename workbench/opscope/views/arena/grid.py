"""Where an arena's cases lie on the screen. They always run row by row, in their own order."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from opscope_engine.analysis.arena.cases import Case, inputs_text

_MOST_FOLDED_COLUMNS = 16
_LETTERS_IN_A_ROW = 88


@dataclass(frozen=True)
class Heading:
    """A line over the columns. Each span is a text and the number of columns under it."""

    name: str
    spans: list[tuple[str, int]]


@dataclass(frozen=True)
class Grid:
    """Either each of the `rows` has a label, and the `headings` tell the columns apart, or each case has a label."""

    columns: int
    headings: list[Heading]
    rows: list[str]
    labels: list[str]
    shared: str
    """What all variants have in common."""


def grid_of(cases: Sequence[Case]) -> Grid:
    """Inputs by variants. The inputs of a single variant fill the width instead."""
    variants = list(itertools.takewhile(lambda case: case.inputs is cases[0].inputs, cases))
    axes = [("dtype", [case.dtype.name for case in variants]), ("layout", [case.layout for case in variants])]
    axes += [(name, [str(case.attrs[name]) for case in variants]) for name in cases[0].attrs]
    varied = [(name, texts) for name, texts in axes if len(set(texts)) > 1]
    shared = _shared(cases, axes)
    inputs = [inputs_text(case) for case in cases[:: len(variants)]]
    if len(variants) > 1:
        return Grid(len(variants), _headings(varied), inputs, [], shared)
    if folded := _folded(cases, shared):
        return folded
    columns = _LETTERS_IN_A_ROW // (max(map(len, inputs)) + 8)
    return Grid(max(1, min(columns, len(cases))), [], [], inputs, shared)


def _shared(cases: Sequence[Case], axes: Sequence[tuple[str, list[str]]]) -> str:
    dtype, layout, *attrs = [texts[0] if len(set(texts)) == 1 else "" for _, texts in axes]
    has_dtype = any(isinstance(given, tuple) for case in cases for given in case.inputs)
    settings = [f"{name}={text}" for name, text in zip(cases[0].attrs, attrs, strict=True) if text]
    return ", ".join(filter(None, [dtype * has_dtype, *settings, layout * (layout != "dense")]))


def _headings(axes: Sequence[tuple[str, Sequence[str]]]) -> list[Heading]:
    """Neighbours share a span if they also share those above."""
    headings = []
    for depth, (name, _) in enumerate(axes, 1):
        paths = zip(*(texts for _, texts in axes[:depth]), strict=True)
        headings.append(Heading(name, [(path[-1], len(list(run))) for path, run in itertools.groupby(paths)]))
    return headings


def _folded(cases: Sequence[Case], shared: str) -> Grid | None:
    """Shapes that are every combination of some sizes: the last axes go across, so that a pattern shows."""
    shapes = [case.inputs[0] for case in cases if len(case.inputs) == 1 and isinstance(case.inputs[0], tuple)]
    if len(shapes) < len(cases) or len(set(map(len, shapes))) > 1:
        return None
    sizes = [list(dict.fromkeys(axis)) for axis in zip(*shapes, strict=True)]
    if math.prod(map(len, sizes)) != len(shapes) or shapes != list(itertools.product(*sizes)):
        return None
    for split in range(1, len(sizes)):
        across = list(itertools.product(*sizes[split:]))
        if 4 <= len(across) <= _MOST_FOLDED_COLUMNS:
            axes = [(f"axis {at}", list(map(str, axis))) for at, axis in enumerate(zip(*across, strict=True), split)]
            rows = [[*map(str, down), *":" * len(axes)] for down in itertools.product(*sizes[:split])]
            return Grid(len(across), _headings(axes), [f"[{', '.join(row)}]" for row in rows], [], shared)
    return None
