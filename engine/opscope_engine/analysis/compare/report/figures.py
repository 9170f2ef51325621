"""The pictures of a saved page, as HTML: the error along the run, and a suspect's tensors."""

import base64
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from opscope_engine.analysis.compare.report.grades import FAULTY, GRADES, TICKS_DB, Grade, decibels, height_at
from opscope_engine.analysis.compare.values import peak
from opscope_engine.data.pictures.heat import NAN, heat_colours
from opscope_engine.render import markup
from opscope_engine.tensors import Array, shape_text

MOST_PICTURED = 8

_LEFT, _WIDTH, _HEIGHT = 48, 1000, 130
_SIDE, _LONGEST_CURVE = 128, 480


class Bar(NamedTuple):
    name: str
    grade: Grade
    own: float | None
    inherited: float | None


def error_plot(bars: Sequence[Bar], title: str) -> str:
    if not bars:
        return ""
    width = (_WIDTH - _LEFT) / len(bars)
    parts = []
    for sqnr in TICKS_DB:
        parts.append(f'<path class="rule" d="M{_LEFT} {_y(sqnr):.1f}H{_WIDTH}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{_y(sqnr) + 4:.1f}" text-anchor="end">{sqnr} dB</text>')
    # The worst come last, so that in a long run no neighbour covers them.
    for at, bar in sorted(enumerate(bars), key=lambda entry: -GRADES.index(entry[1].grade)):
        top = 0 if bar.own is None else min(_y(bar.own), _HEIGHT - 2)
        place = f'x="{_LEFT + (at + 0.1) * width:.2f}" y="{top:.1f}" height="{_HEIGHT - top:.1f}"'
        drawn = max(0.8 * width, 3 if bar.grade == FAULTY else 1)
        about = markup(f"{bar.name}: own {decibels(bar.own)}, inherited {decibels(bar.inherited)}")
        parts.append(f'<rect {place} width="{drawn:.2f}" fill="{bar.grade.colour}"><title>{about}</title></rect>')
    trail = [(at, bar.inherited) for at, bar in enumerate(bars) if bar.inherited is not None]
    # Sizes and masks on the way are exact, and would pull the line down between any two layers.
    erring = [at for at, sqnr in trail if sqnr < math.inf] or [0]
    trail = [(at, sqnr) for at, sqnr in trail if sqnr < math.inf or not erring[0] < at < erring[-1]]
    points = " ".join(f"{_LEFT + (at + 0.5) * width:.1f},{_y(sqnr):.1f}" for at, sqnr in trail)
    grades = [grade for grade in GRADES if any(bar.grade == grade for bar in bars)]
    keys = "".join(f'<span><i style="background:{grade.colour}"></i>{grade.label}</span>' for grade in grades)
    return (
        f'<figure class="plot"><figcaption><b>{title}</b>{keys}<span><i class="line"></i>Inherited</span></figcaption>'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">{"".join(parts)}'
        f'<polyline class="trail" points="{points}"/></svg><small>A bar is the error of a node alone, and the line '
        "that of the whole run up to it. Both are SQNR: the fewer dB, the larger the error.</small></figure>"
    )


def tensor_pictures(name: str, ours: Array | None, theirs: Array) -> str:
    """Both tensors and their difference, in the plane or along the line through the largest difference."""
    heading = f"<h3>{markup(name)}</h3>"
    if ours is None or ours.shape != theirs.shape:
        here = "could not be computed" if ours is None else f"is {shape_text(ours.shape)}"
        return f"{heading}<small>Ours {here}, and the other side's is {shape_text(theirs.shape)}.</small>"
    if not theirs.size or any(side.dtype.kind in "OUSc" for side in (ours, theirs)):
        return ""
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    with np.errstate(all="ignore"):
        difference = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, a - b)
    worst = tuple(map(int, np.unravel_index(np.argmax(np.abs(difference)), a.shape)))
    axes = _picture_axes(a.shape)
    index = tuple(slice(None) if axis in axes else at for axis, at in enumerate(worst))
    where = ", ".join(":" if axis in axes else str(at) for axis, at in enumerate(worst))
    about = f"Of {shape_text(a.shape)}, this is [{where}]. At {list(worst)}, ours is {a[worst]:.6g}"
    about += f" and the other side's is {b[worst]:.6g}. Both start from the other side's inputs."
    planes = [np.atleast_1d(each[index]) for each in (a, b, difference)]
    reaches = [peak(plane[np.isfinite(plane)]) for plane in planes]
    reaches[:2] = [max(reaches[:2])] * 2
    draw = _heat_map if len(axes) == 2 else _curve
    titles = ("Ours", "The other side", "Difference")
    figures = "".join(
        f"<figure>{draw(plane / (reach or 1), title)}<figcaption>{title} (±{reach:.3g})</figcaption></figure>"
        for title, plane, reach in zip(titles, planes, reaches, strict=True)
    )
    return f'{heading}<small>{about}</small><div class="pictures">{figures}</div>'


def _y(sqnr: float) -> float:
    return _HEIGHT * (1 - height_at(sqnr))


def _picture_axes(shape: tuple[int, ...]) -> list[int]:
    """Of three long axes, the two that are neighbours and most alike in size are rows and columns."""
    axes = [axis for axis, size in enumerate(shape) if size > 1][-3:]
    if len(axes) < 3:
        return axes
    return min(axes[1:], axes[:2], key=lambda pair: abs(np.log(shape[pair[0]] / shape[pair[1]])))


def _shrunk(plane: Array, side: int) -> Array:
    """A cell takes its block's largest magnitude, so that no spike or NaN is lost."""
    for axis, size in enumerate(plane.shape):
        starts = np.arange(0, size, -(-size // side))
        with np.errstate(invalid="ignore"):
            most, least = np.maximum.reduceat(plane, starts, axis), np.minimum.reduceat(plane, starts, axis)
        plane = np.where(-least > most, least, most)
    return plane


def _heat_map(plane: Array, title: str) -> str:
    file = io.BytesIO()
    Image.fromarray(heat_colours(_shrunk(plane, _SIDE))).save(file, "PNG")
    return f'<img alt="{title}" src="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}">'


def _curve(line: Array, title: str) -> str:
    """A stem for each value. One that is not finite spans the picture."""
    line = _shrunk(line, _LONGEST_CURVE)
    stems = ["", ""]
    for at, value in enumerate(line):
        is_finite = bool(np.isfinite(value))
        stems[is_finite] += f"M{at + 0.5} 0V{-value:.3f}" if is_finite else f"M{at + 0.5} -1V1"
    colours = (f"rgb{NAN}", "#4a8fe0")
    paths = "".join(f'<path d="{d}" stroke="{ink}" stroke-width=".8"/>' for d, ink in zip(stems, colours, strict=True))
    return (
        f'<svg viewBox="0 -1.05 {len(line)} 2.1" preserveAspectRatio="none" role="img" aria-label="{title}">'
        f'<path class="rule" d="M0 0H{len(line)}" vector-effect="non-scaling-stroke"/>{paths}</svg>'
    )
