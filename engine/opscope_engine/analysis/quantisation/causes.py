"""Why a rounding costs what it does, from the float values that it gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.quantisation.evaluator import Evaluator
from opscope_engine.analysis.quantisation.grids import HALF_MAX, Grid, Half, channel_bounds
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.graph import Node
from opscope_engine.tensors import Array

_SAMPLED = 2**15
_BULK = 99.9
_UNEVEN = 4
"""A range so many times wider than is needed wastes two bits."""


@dataclass(frozen=True)
class Cause:
    kind: str
    text: str
    figures: tuple[tuple[str, float], ...] = ()
    """By name: `dict(cause.figures)`."""


def _cause(kind: str, text: str, **figures: float) -> Cause:
    return Cause(kind, text, tuple((name, float(value)) for name, value in figures.items()))


def float_values(evaluator: Evaluator, name: str) -> list[Array]:
    return [each[name] for each in evaluator.tensors(evaluator.exact) if each[name].size]


def pooled(arrays: Sequence[Array]) -> Array:
    """A random choice of the finite values, and then the least and the greatest of each array."""
    rng, count = np.random.default_rng(0), _SAMPLED // max(len(arrays), 1) + 1
    flat = [array.ravel("K") for array in arrays]
    picked = [each if each.size <= count else each[rng.integers(each.size, size=count)] for each in flat]
    values = np.concatenate([np.zeros(1), *picked, *([each.min(), each.max()] for each in flat)])
    return values[np.isfinite(values)]


def channels_of(model: Model, name: str, arrays: Sequence[Array]) -> tuple[Array, Array] | None:
    """The least and the greatest value of each of an activation's channels."""
    if not arrays or arrays[0].ndim < 2:
        return None
    is_last = any(node.domain in ("tflite", "armnn") for node in model.net.nodes) or arrays[0].ndim < 4
    bounds = [channel_bounds(array, -1 if is_last else 1) for array in arrays]
    bounds = [each for each in bounds if each[0].shape == bounds[0][0].shape]
    return np.min([low for low, _ in bounds], 0), np.max([high for _, high in bounds], 0)


def activation_causes(evaluator: Evaluator, group: Sequence[str]) -> Iterator[Cause]:
    model = evaluator.model
    rounding = model.activations[group[0]].rounding
    for each in (model.activations[name] for name in group):
        if each.written_as and isinstance(each.rounding, Grid) and each.rounding.axis is None:
            wrote, read = float(each.written_as.scale.max()), float(each.rounding.scale)
            text = f"its integers are written with the scale {wrote:.3g} and read with {read:.3g}"
            yield _cause("scale mismatch", text, written=wrote, read=read)
            break
    arrays = float_values(evaluator, group[0])
    values = pooled([array for name in group for array in float_values(evaluator, name)])
    peak = float(np.abs(values).max())
    if isinstance(rounding, Half):
        if peak > HALF_MAX:
            yield _cause("float16 overflow", f"values reach {peak:.3g}, and float16 ends at 65,504", peak=peak)
        return
    low, high = rounding.range if isinstance(rounding, Grid) else (min(values.min(), 0), max(values.max(), 0))
    if isinstance(rounding, Grid) and arrays:
        yield from _clipping(rounding, arrays, values)
        yield from _concatenated(evaluator, group, high - low)
    least, most = np.percentile(values, [100 - _BULK, _BULK])
    whole, bulk = np.ptp(values), max(most, 0) - min(least, 0)
    if high - low > 2 * whole > 0:
        text = f"the range is {low:.3g} to {high:.3g}, but values go only from {values.min():.3g} to {values.max():.3g}"
        yield _cause("range too wide", text, ratio=(high - low) / whole)
    elif high - low > _UNEVEN * bulk > 0:
        text = (
            f"outliers stretch the range to {low:.3g} to {high:.3g}; 99.8% of values lie in {least:.3g} to {most:.3g}"
        )
        yield _cause("outliers", text, ratio=(high - low) / bulk, peak=peak)
    if channels := channels_of(model, group[0], arrays):
        yield from _uneven(*channels, "activations")


def _clipping(grid: Grid, arrays: Sequence[Array], values: Array) -> Iterator[Cause]:
    (low, high), step = grid.range, float(grid.scale.max())
    with np.errstate(all="ignore"):
        beyond = [np.maximum(array - high, low - array).clip(0).astype(np.float64) for array in arrays]
    count = sum(each.size for each in beyond)
    # Rounding alone has an error of a twelfth of a step squared.
    if sum(np.square(each).sum() for each in beyond) / count > step**2 / 12:
        share = sum(np.count_nonzero(each > step / 2) for each in beyond) / count
        text = f"{100 * share:.2g}% of values are clipped: they go from {values.min():.3g} to {values.max():.3g}"
        yield _cause("clipping", f"{text}, and the range from {low:.3g} to {high:.3g}", share=share, low=low, high=high)


def _concatenated(evaluator: Evaluator, group: Sequence[str], width: float) -> Iterator[Cause]:
    model = evaluator.model
    for node in (model.writers[name] for name in group if name in model.writers):
        if node.op.lower().startswith("concat"):
            spans = {name: float(np.ptp(pooled(float_values(evaluator, name)))) for name in node.inputs}
            name = min(spans, key=spans.__getitem__)
            if max(spans.values()) > _UNEVEN * spans[name] > 0:
                text = f"{node.name!r} puts its inputs under one scale: {name!r} spans {spans[name]:.3g} of {width:.3g}"
                yield _cause("shared scale", text, ratio=width / spans[name])


def _uneven(low: Array, high: Array, what: str) -> Iterator[Cause]:
    sizes = np.maximum(-low, high)
    usual = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 0
    if sizes.max() > _UNEVEN * usual > 0:
        text = f"one scale serves all the {what}: channel {sizes.argmax()} reaches {sizes.max():.3g}"
        text += f", and the median one {usual:.3g}"
        yield _cause("uneven channels", text, ratio=sizes.max() / usual, channel=int(sizes.argmax()))


def weight_causes(model: Model, node: Node) -> Iterator[Cause]:
    for name in model.weights_of(node):
        weight = model.weights[name]
        grid, exact = weight.grid, weight.exact
        if exact is None or not exact.size:
            continue
        peak = float(np.abs(exact).max())
        if grid is None or weight.stored is None:
            if peak > HALF_MAX >= np.abs(weight.rounded[np.isfinite(weight.rounded)]).max(initial=0):
                yield _cause("float16 overflow", f"{name!r} reaches {peak:.3g}, and float16 ends at 65,504", peak=peak)
        elif weight.is_bias:
            if (needed := float(np.abs(exact / grid.scale).max())) > grid.limits[1]:
                text = f"the bias needs integers up to {needed:.3g}, and {grid.dtype.name} ends at {grid.limits[1]:.3g}"
                yield _cause("bias overflow", text, needed=needed)
        elif (steps := np.abs(grid.round(exact) - weight.rounded) / grid.scale.max()).max() > 1.5:
            factor = float(np.linalg.norm(weight.rounded) / (np.linalg.norm(exact) or 1))
            text = f"the weights' integers do not go with their scale: they stand for {factor:.3g} times the original's"
            yield _cause("scale mismatch", text, factor=factor, steps=steps.max())
        elif grid.axis is None and name == (*node.inputs, "")[1] and (axis := model.channel_axis(node)) is not None:
            yield from _uneven(*channel_bounds(exact, axis), "weights")


def plain_rounding(what: str, exact: Array, rounded: Array) -> Cause:
    """Where nothing stands out."""
    with np.errstate(all="ignore"):
        sqnr = float(20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(exact - rounded)))
    return _cause(
        "rounding",
        f"plain rounding, which leaves its {what} at {sqnr:.1f} dB" if np.isfinite(sqnr) else "none",
        sqnr=sqnr,
    )
