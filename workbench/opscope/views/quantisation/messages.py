"""What the browser is told of a study, and the graph's colours."""

from typing import Any

import numpy as np

from opscope.state.document import Highlight, Selection
from opscope.views.quantisation.trials import REMEDIES, Trials
from opscope_engine.analysis.compare.report.names import short_names
from opscope_engine.analysis.quantisation.causes import channels_of, float_values, pooled
from opscope_engine.analysis.quantisation.grids import Dynamic, Grid, Rounding, channel_bounds
from opscope_engine.analysis.quantisation.plan import written
from opscope_engine.analysis.quantisation.ranking import Cost
from opscope_engine.analysis.quantisation.repair.moves import changes_of
from opscope_engine.analysis.quantisation.repair.writing import caveat, is_writable
from opscope_engine.tensors import Array

_BINS, _MOST_CHANNELS, _MOST_ROWS = 64, 128, 200

# Light to dark in one hue, which every kind of colour vision orders alike.
_HEAT = ((3.0, "#b33000"), (1.0, "#f07c1e"), (0.3, "#f5c77e"), (-np.inf, "#a3a3a3"))


def report(trials: Trials) -> dict[str, Any]:
    ranking, now = trials.study.ranking[:_MOST_ROWS], trials.steps[-1]
    short, changes = short_names(cost.layer for cost in ranking), changes_of(now.moves)
    changed = {change.layer for change in changes}
    rows = [
        {
            "layer": cost.layer,
            "label": short(cost.layer),
            "gain": f"{'' if cost.measured else '~'}{cost.gain:+z.1f}",
            "part": max(cost.gain, 0) / max(ranking[0].gain, 1e-9),
            "weights": cost.weights,
            "activations": cost.activations,
            "cause": cost.causes[0].kind,
            "changed": not changed.isdisjoint(cost.together or [cost.layer]),
        }
        for cost in ranking
    ]
    return {
        "rows": rows,
        "before": trials.steps[0].sqnr,
        "now": now.sqnr,
        "share": now.integer_share,
        "changes": len(changes),
        "last": now.text,
        "samples": len(trials.samples),
        "heldBack": bool(trials.evaluator.held),
        # What was assumed to read the samples goes last, since only two lines show.
        "notes": list(filter(None, [caveat(trials.model, trials.plan), *reversed(trials.study._notes)])),
        "writable": is_writable(trials.model),
    }


def detail(trials: Trials, cost: Cost) -> dict[str, Any]:
    model, plan, layer = trials.model, trials.plan, trials.layers(cost)[0]
    plots = []
    for first in layer.quantisers[:1]:
        gains = next((move.gains[first] for move in trials.steps[-1].moves if first in move.gains), None)
        arrays = [each if gains is None else each * gains for each in float_values(trials.evaluator, first)]
        title = "Input" if isinstance(model.activations[first].rounding, Dynamic) else "Result"
        plots.append(_plots(title, pooled(arrays), written(model, plan, first), channels_of(model, first, arrays)))
    if layer.weights:
        name = max(layer.weights, key=lambda each: model.weights[each].rounded.size)
        weight, axis = plan.weights.get(name) or model.weights[name], model.channel_axis(model.nodes[layer.name])
        grid = None if layer.name in plan.floats else weight.grid
        plots.append(
            _plots("Weights", pooled([weight.best]), grid, None if axis is None else channel_bounds(weight.best, axis))
        )
    layers = cost.together or (cost.layer,)
    return {
        "layer": cost.layer,
        "causes": [cause.text for cause in cost.causes],
        "changes": list(
            dict.fromkeys(each.text for each in changes_of(trials.steps[-1].moves) if each.layer in layers)
        ),
        "remedies": [[remedy, REMEDIES[remedy]] for remedy in trials.offers(cost)],
        "plots": plots,
    }


def _plots(
    title: str, values: Array, rounding: Rounding | None, channels: tuple[Array, Array] | None
) -> dict[str, Any]:
    bounds = rounding.range if isinstance(rounding, Grid) else None
    low, high = min(float(values.min()), *bounds or [0]), max(float(values.max()), *bounds or [0])
    high = high if high > low else low + 1
    bars = []
    if channels is not None:
        # Neighbours share a bar where there are too many to draw.
        parts = np.array_split(np.nan_to_num(np.stack(channels, 1)), min(len(channels[0]), _MOST_CHANNELS))
        bars = [[float(part[:, 0].min()), float(part[:, 1].max())] for part in parts]
    return {
        "title": title,
        "span": [low, high],
        "range": bounds,
        "counts": np.histogram(values.astype(np.float64), _BINS, (low, high))[0].tolist(),
        "channels": bars,
    }


def highlights(trials: Trials) -> dict[Selection, Highlight]:
    """A node that several entries name takes the costliest one's colour."""
    found: dict[Selection, Highlight] = {}
    for cost in trials.study.ranking:
        least, colour = next((least, colour) for least, colour in _HEAT if cost.gain >= least)
        legend = f"Costs {least:g} dB or more" if least > 0 else "Costs less"
        for name in cost.nodes:
            tag = f"{cost.gain:z.1f} dB" if least > 0 and name in (cost.together or [cost.layer]) else ""
            found.setdefault(Selection("node", name), Highlight(colour, tag, cost.causes[0].text, legend))
    return found
