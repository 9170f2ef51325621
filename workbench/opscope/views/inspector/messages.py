"""The parts of a tensor that the inspector has on screen, as `frontend/src/inspector/messages.ts` reads them."""

from typing import Any

import numpy as np

from opscope.state.quantised import Quantised, range_text
from opscope.state.statistics import Statistics, elided, exact_text, glance_at, is_real, is_whole, short_text
from opscope.views.inspector.planes import Cursor, HeatMap, colour_span, heat_map, plane_of
from opscope_engine.tensors import Array

MAP_SIDE = 320
THUMBNAIL_SIDE = 56
GALLERY_PAGE = 12
TABLE_ROWS = 12
SHADES, NAN_CODE, INF_CODE = 126, 253, 254


def figures(array: Array, statistics: Statistics) -> dict[str, Any] | None:
    if not array.size or not is_real(array.dtype):
        return None
    glance = statistics.glance
    numbers = {"min": glance.low, "max": glance.high, "mean": statistics.mean, "std": statistics.std}
    return {
        "numbers": [
            {"label": label, "text": short_text(value), "exact": exact_text(value)}
            if value is not None
            else {"label": label, "text": "–", "exact": "There is no finite value"}
            for label, value in numbers.items()
        ],
        "zeros": statistics.zeros,
        "nans": statistics.nans,
        "infs": statistics.infs,
        "histogram": statistics.histogram,
        "edges": statistics.edges,
    }


def scales(quantised: Quantised, cursor: Cursor) -> dict[str, Any]:
    """Of many scales, the cursor's, and the range of them all."""
    pairs, (lowest, highest), (below, above) = quantised.quantization, quantised.limits, quantised.clipped
    axis = (pairs.axis or 0) % quantised.stored.ndim if len(pairs.scale) > 1 else None
    at = 0 if axis is None else cursor.index[axis]
    return {
        "scale": short_text(pairs.scale[at]),
        "exactScale": exact_text(np.float32(pairs.scale[at])),
        "zeroPoint": str(pairs.zero_point[at]),
        "axis": axis,
        "range": range_text(pairs.scale, lambda scale: short_text(scale, 2)),
        "clipped": below + above,
        "ends": f"{below:,} at {lowest}, and {above:,} at {highest}. An end that stands for 0 does not count.",
    }


def maps(array: Array, cursor: Cursor, shared_span: tuple[float, float] | None, origin: int = 0) -> dict[str, Any]:
    """The large map of the cursor's channel, and the page of thumbnails that holds it.

    With an `origin`, the array holds integers less that number, and the labels put it back.
    """
    plane = plane_of(array, cursor)
    span = shared_span or colour_span(glance_at(plane))
    channels = cursor.size("channels", array.shape)
    first = cursor.at("channels") // GALLERY_PAGE * GALLERY_PAGE
    page = range(first, min(first + GALLERY_PAGE, channels)) if channels > 1 else range(0)
    thumbnails = [heat_map(plane_of(array, cursor.moved(channels=c)), THUMBNAIL_SIDE, shared_span) for c in page]
    return {
        "large": cell_codes(heat_map(plane, MAP_SIDE, span)),
        "span": span,
        "labels": [_label(end + origin, bool(origin) or is_whole(array.dtype)) for end in span],
        "origin": str(origin),
        "first": first,
        "pageSize": GALLERY_PAGE,
        "thumbnails": [cell_codes(thumbnail) for thumbnail in thumbnails],
    }


def table(array: Array, cursor: Cursor, columns: int) -> dict[str, Any]:
    """The page of values that holds the cursor."""
    top = cursor.at("rows") // TABLE_ROWS * TABLE_ROWS
    left = cursor.at("columns") // columns * columns
    page = plane_of(array, cursor)[top : top + TABLE_ROWS, left : left + columns]
    cells = [[elided(exact_text(value)) for value in row] for row in page]
    return {"top": top, "left": left, "pageRows": TABLE_ROWS, "pageColumns": columns, "cells": cells}


def cell_codes(heat: HeatMap) -> dict[str, Any]:
    """A byte for each cell: 0 to 252 for the levels from -1 to 1, then NaN and Inf."""
    cells = heat.cells
    levels = np.rint((np.clip(cells, -1, 1) + 1) * SHADES)
    codes = np.where(np.isnan(cells), NAN_CODE, np.where(np.isinf(cells), INF_CODE, levels))
    return {"shape": cells.shape, "block": heat.block, "cells": codes.astype(np.uint8).tobytes()}


def _label(value: float, whole: bool) -> str:
    return f"{value:.0f}" if whole and abs(value) < 1e6 else short_text(value, 3)
