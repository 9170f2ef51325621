"""Resizing and sampling of pictures."""

from typing import Any

import numpy as np

from opscope_engine.memory import check_fits
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import chosen, shape_of, values_of
from opscope_engine.ops.paddle.table import FLOATS, op
from opscope_engine.ops.paddle.terms import listed, require_channels_first
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.tensors import Array

_INPUTS = "X OutSize? Scale? SizeTensor?..."
_COMMON = {
    "out_h": -1,
    "out_w": -1,
    "align_corners": False,
    "align_mode": 1,
    "interp_method": Attribute("string", ""),
    "data_layout": "NCHW",
}


def _method(g: Expansion) -> dict[str, Any]:
    """The op's name decides the method, whatever `interp_method` says."""
    aligned = g.attrs["align_corners"]
    if g.op.startswith("nearest"):
        method = {"mode": "nearest", "nearest_mode": "round_prefer_ceil" if aligned else "floor"}
        unaligned = "asymmetric"
    else:
        method = {"mode": "linear"}
        unaligned = "asymmetric" if g.attrs["align_mode"] else "pytorch_half_pixel"
    return {**method, "coordinate_transformation_mode": "align_corners" if aligned else unaligned}


def interpolate(g: Expansion, x: Term, whole: Term | None, scale: Term | None, *parts: Term | None) -> Term:
    """Resizes height and width: to the sizes in an input, or else by a scale, or else to out_h and out_w."""
    require_channels_first(g, "data_layout")
    shape, method = shape_of(x, 4), _method(g)
    factors = np.array(values_of(scale) if scale else g.attrs["scale"], np.float32).ravel()
    if whole or any(parts) or not factors.size or not (factors > 0).all():
        sizes = listed(g, parts, whole, (g.attrs["out_h"], g.attrs["out_w"]))
        return _resized(g, x, sizes, (None, None))
    factors = np.broadcast_to(factors, 2)
    if not all(isinstance(size, int) for size in shape[2:]):
        return g.add("Resize", x, None, factors, axes=(2, 3), **method)
    rounded = [int(size * factor) for size, factor in zip(np.array(shape[2:], np.float32), factors, strict=True)]
    # In the other ops, a scale decides only the sizes. Where to sample follows from those, once they are rounded.
    return _resized(g, x, rounded, tuple(factors) if g.op == "nearest_interp_v2" else (None, None))


def nearest_places(old: int, new: int, scale: float | None, aligned: bool) -> Array:
    """What the runtime rounds down to find each new pixel's source. It works in float32."""
    check_fits("places", (new,), np.dtype(np.int64))
    step = np.float32(old - aligned) / np.float32(max(new - aligned, 1))
    step = step if aligned or scale is None else np.float32(1 / float(scale))
    return (np.arange(new, dtype=np.float32) * step).astype(np.float64) + aligned / 2


def _resized(g: Expansion, x: Term, sizes: Any, scales: tuple[Any, ...]) -> Term:
    given = sizes.data if isinstance(sizes, Term) else np.array(sizes)
    old, new = numbers(shape_of(x)[2:]), None if given is None else numbers(given.ravel().tolist())
    if g.op.startswith("nearest") and old and new and len(new) == 2 and min(*old, *new) > 0:
        aligned = bool(g.attrs["align_corners"])
        sources = [nearest_places(*axis, aligned).astype(np.int64) for axis in zip(old, new, scales, strict=True)]
        exact = [np.arange(length) * size // length for size, length in zip(old, new, strict=True)]
        if aligned or not all(map(np.array_equal, sources, exact)):
            rows, columns = (np.minimum(taken, size - 1) for taken, size in zip(sources, old, strict=True))
            return g.add("Gather", g.add("Gather", x, columns, axis=3), rows, axis=2)
    return g.add("Resize", x, None, None, sizes, axes=(2, 3), **_method(g))


for _suffix, _scale in (("", 0.0), ("_v2", FLOATS)):
    _names = f"nearest_interp{_suffix} bilinear_interp{_suffix}"
    op(_names, "Signal", _INPUTS, attributes={**_COMMON, "scale": _scale}, reads="OutSize Scale SizeTensor")(
        interpolate
    )


@op("grid_sampler", "Signal", "X Grid", "Output", {"align_corners": True, "mode": "bilinear", "padding_mode": "zeros"})
def grid_sampler(g: Expansion, x: Term, grid: Term) -> Term:
    """Samples a picture at the positions in a grid, which run from -1 to 1."""
    mode = chosen(g, "mode", {"bilinear": "linear", "nearest": "nearest"})
    options = {name: g.attrs[name] for name in ("align_corners", "padding_mode")}
    return g.add("GridSample", x, grid, mode=mode, **options)
