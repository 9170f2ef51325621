"""Prior boxes: the same few boxes around the centre of each cell of a feature map."""

import math
from collections.abc import Callable
from itertools import product
from typing import TypeAlias

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import shape_of
from opscope_engine.ops.paddle.table import FLOATS, op, required
from opscope_engine.ops.paddle.terms import counted
from opscope_engine.ops.rules.operands import numbers

_Prior: TypeAlias = tuple[float, float, float, float]
"""In pixels: how far its centre is from the cell's, across and down, and its width and height."""

_MOST_PRIORS = 4096
_SAME_RATIO = 1e-6
_COMMON = {
    "variances": (0.1, 0.1, 0.2, 0.2),
    "clip": False,
    "step_w": 0.0,
    "step_h": 0.0,
    "offset": 0.5,
    "img_w": 0,
    "img_h": 0,
}


def _check_count(count: int) -> None:
    if not 0 < count <= _MOST_PRIORS:
        raise InvalidError(f"it must have from 1 to {_MOST_PRIORS:,} boxes for each cell, not {count:,}")


def _spread(g: Expansion, x: Term, image: Term, priors_for: Callable[[float], list[_Prior]]) -> tuple[Term, Term]:
    """Corners as shares of the image, `[height, width, priors, 4]`, and their variances."""
    attrs, cells = g.attrs, shape_of(x, 4)[2:]
    if len(attrs["variances"]) != 4:
        raise InvalidError(f"variances must have 4 values, not {len(attrs['variances'])}")
    pixels = (attrs["img_h"], attrs["img_w"]) if attrs["img_h"] and attrs["img_w"] else shape_of(image, 4)[2:]
    if (sizes := numbers((*cells, *pixels))) is None:
        unknown = Term((*cells, len(priors_for(1)), 4), np.dtype(np.float32))
        return unknown, unknown
    rows, columns, height, width = sizes
    has_steps = attrs["step_w"] and attrs["step_h"]
    steps = (attrs["step_w"], attrs["step_h"]) if has_steps else (width / columns, height / rows)
    centres = []
    for count, step, mask, shape in zip(
        (columns, rows), steps, ([1, 0, 1, 0], [0, 1, 0, 1]), ([1, -1, 1, 1], [-1, 1, 1, 1]), strict=True
    ):
        places = g.add("Add", counted(g, count), attrs["offset"])
        centres.append(g.add("Mul", g.add("Reshape", places, shape), [step * is_own for is_own in mask]))
    priors = np.array(priors_for(sum(steps) / 2))
    reaches = np.hstack([priors[:, :2] - priors[:, 2:] / 2, priors[:, :2] + priors[:, 2:] / 2])
    boxes = g.add("Div", g.add("Add", g.add("Add", *centres), reaches.tolist()), [width, height] * 2)
    if attrs["clip"]:
        boxes = g.add("Clip", boxes, 0, 1)
    return boxes, g.add("Expand", np.array(attrs["variances"], np.float32), [rows, columns, len(priors), 4])


def _ratios_but_one(g: Expansion) -> list[float]:
    ratios = [1.0]
    for ratio in g.attrs["aspect_ratios"]:
        if all(abs(ratio - known) >= _SAME_RATIO for known in ratios):
            ratios += [ratio, 1 / ratio] if g.attrs["flip"] else [ratio]
    return ratios[1:]


@op(
    "prior_box",
    "Detection",
    "Input Image",
    "Boxes Variances",
    {
        **_COMMON,
        "min_sizes": required("floats"),
        "max_sizes": FLOATS,
        "aspect_ratios": (1.0,),
        "flip": False,
        "min_max_aspect_ratios_order": False,
    },
)
def prior_box(g: Expansion, x: Term, image: Term) -> tuple[Term, Term]:
    """SSD's boxes for each cell: a square of each min size, its other aspect ratios, and a larger square."""
    least, most = g.attrs["min_sizes"], g.attrs["max_sizes"]
    if most and len(most) != len(least):
        raise InvalidError(f"it has {len(least)} min_sizes, but {len(most)} max_sizes")
    _check_count(len(least) * max(len(g.attrs["aspect_ratios"]), 1))
    ratios, priors = _ratios_but_one(g), list[_Prior]()
    for at, size in enumerate(map(int, least)):
        oblong = [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for ratio in ratios]
        large = [(side := math.sqrt(size * int(most[at])), side)] if most else []
        others = large + oblong if g.attrs["min_max_aspect_ratios_order"] else oblong + large
        priors += [(0, 0, width, height) for width, height in [(size, size), *others]]
    return _spread(g, x, image, lambda step: priors)


@op(
    "density_prior_box",
    "Detection",
    "Input Image",
    "Boxes Variances",
    {
        **_COMMON,
        "fixed_sizes": required("floats"),
        "fixed_ratios": required("floats"),
        "densities": required("ints"),
        "flatten_to_2d": False,
    },
)
def density_prior_box(g: Expansion, x: Term, image: Term) -> tuple[Term, Term]:
    """Boxes of each size and ratio, on a grid of density × density centres within each cell."""
    sizes, ratios, densities = (g.attrs[name] for name in ("fixed_sizes", "fixed_ratios", "densities"))
    if len(sizes) != len(densities) or min(densities, default=0) < 1:
        raise InvalidError("it takes a density of at least 1 for each of its fixed_sizes")
    _check_count(len(ratios) * sum(density**2 for density in densities))

    def priors_for(step: float) -> list[_Prior]:
        priors = list[_Prior]()
        for (size, density), ratio in product(zip(sizes, densities, strict=True), ratios):
            shift = int(step) // density
            places = [(shift - int(step)) / 2 + at * shift for at in range(density)]
            priors += [(x, y, size * math.sqrt(ratio), size / math.sqrt(ratio)) for y in places for x in places]
        return priors

    boxes, variances = _spread(g, x, image, priors_for)
    # Even without `clip`, a box ends at the image's edge.
    boxes = g.add("Min", g.add("Max", boxes, [0, 0, -np.inf, -np.inf]), [np.inf, np.inf, 1, 1])
    if not g.attrs["flatten_to_2d"]:
        return boxes, variances
    return g.add("Flatten", boxes, axis=3), g.add("Flatten", variances, axis=3)
