"""What each layer's rounding costs the outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from opscope_engine.analysis.quantisation.causes import (
    Cause,
    activation_causes,
    float_values,
    plain_rounding,
    weight_causes,
)
from opscope_engine.analysis.quantisation.evaluator import Evaluator, judged
from opscope_engine.analysis.quantisation.grids import Dynamic
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.analysis.quantisation.plan import Plan, all_exact
from opscope_engine.analysis.quantisation.quality import Metric, Outputs, decibels, score_of

_MEASURED = 24
"""So many of the layers that do most harm alone have their gain measured."""

_PEER = 0.1
"""A layer may hide behind another if its error alone is at least this share of the greatest."""

_SYNERGY = 0.15
"""The share of the error by which layers together must outdo the sum of what each removes."""


@dataclass(frozen=True)
class Cost:
    """One layer's, or that of several which hide one another's."""

    layer: str
    nodes: tuple[str, ...]
    """In the quantised net."""
    gain: float
    """What the outputs gain if it rounds nothing and all else stays: in dB, or in the user's metric."""
    weights: float | None
    """The outputs' SQNR if only its weights are rounded."""
    activations: float | None
    """The outputs' SQNR if only its results are rounded."""
    causes: tuple[Cause, ...]
    measured: bool = True
    """If not, `gain` is estimated from the two figures above."""
    together: tuple[str, ...] = ()
    """The layers, if they are several."""


@dataclass
class Layer:
    """A node, its weights, and the quantisers that begin at it. An input's quantiser is a layer too."""

    name: str
    weights: list[str] = field(default_factory=list)
    quantisers: list[str] = field(default_factory=list)
    weight_noise: float = 0.0
    noises: dict[str, float] = field(default_factory=dict)

    @property
    def noise(self) -> float:
        return self.weight_noise + sum(self.noises.values())

    def tensors(self, model: Model) -> list[str]:
        return [*self.weights, *(name for first in self.quantisers for name in model.quantisers[first])]


def measured_layers(evaluator: Evaluator) -> list[Layer]:
    """Each rounding alone, in a net that is otherwise float: no other's noise or clipping can hide it there."""
    model, layers = evaluator.model, dict[str, Layer]()
    for name in model.weights:
        if readers := model.readers[name]:
            layers.setdefault(readers[0].name, Layer(readers[0].name)).weights.append(name)
    for first in model.quantisers:
        writer = model.writers.get(first)
        is_own = isinstance(model.activations[first].rounding, Dynamic) and len(model.readers[first]) == 1
        if writer and (is_own or writer.name not in model.file._analysis.families):
            # The rounding that a kernel does to its own input.
            writer = model.readers[first][0]
        name = writer.name if writer else first
        layers.setdefault(name, Layer(name)).quantisers.append(first)
    weighted = [layer for layer in layers.values() if layer.weights]
    plans = [all_exact(model, layer.weights) for layer in weighted]
    plans += [all_exact(model, group) for group in model.quantisers.values()]
    noises = evaluator.noises("Rounding each layer alone", plans)
    for layer, noise in zip(weighted, noises, strict=False):
        layer.weight_noise = noise
    by_quantiser = dict(zip(model.quantisers, noises[len(weighted) :], strict=True))
    for layer in layers.values():
        layer.noises = {first: by_quantiser[first] for first in layer.quantisers}
    return sorted(layers.values(), key=lambda layer: -layer.noise)


def ranked(evaluator: Evaluator, layers: Sequence[Layer], metric: Metric | None) -> list[Cost]:
    model, expected = evaluator.model, [each.expected for each in evaluator.probes]

    def score(outputs: Outputs) -> float:
        return score_of(metric, outputs, expected) if metric else decibels(judged(outputs, evaluator.probes).noise)

    before = score([{name: each[name] for name in expected[0]} for each in evaluator.tensors(evaluator.file)])

    def gains(stage: str, sets: Sequence[Sequence[Layer]]) -> list[float]:
        plans = [Plan(exact=frozenset(name for layer in each for name in layer.tensors(model))) for each in sets]
        return [score(outputs) - before for outputs in evaluator.outputs(stage, plans, evaluator.file)]

    suspects = _with_misread(model, layers, len(layers) if metric else _MEASURED)
    found = dict(
        zip((each.name for each in suspects), gains("Sparing each layer", [[each] for each in suspects]), strict=True)
    )
    total = sum(layer.noise for layer in layers)
    costs = {
        layer.name: _cost(
            evaluator, layer, found.get(layer.name, decibels(1 - layer.noise / total)), layer.name in found
        )
        for layer in layers
    }
    peers = [layer for layer in layers if layer.noise >= _PEER * layers[0].noise]
    joint = _together(peers, costs, gains, metric is None)
    return sorted([*costs.values(), *joint], key=lambda cost: -cost.gain)


def _with_misread(model: Model, layers: Sequence[Layer], count: int) -> list[Layer]:
    """Also those whose scale is not the one that the next layer's bias was made for, which shows only with both."""
    stale = set[str | None]()
    for node in model.products.values():
        bias = model.weights.get(model.bias_of(node) or "")
        if bias and bias.added is not None:
            stale.update(model.quantiser_of.get(name) for name in node.inputs)
    return [layer for rank, layer in enumerate(layers) if rank < count or stale.intersection(layer.quantisers)]


def _together(
    peers: Sequence[Layer],
    costs: dict[str, Cost],
    gains: Callable[[str, Sequence[Sequence[Layer]]], list[float]],
    in_decibels: bool,
) -> list[Cost]:
    """The fewest of the harmful layers that, spared together, remove more error than they do one by one."""
    sizes = sorted({min(2**power, len(peers)) for power in range(1, 7)} - {1})
    found = dict(zip(sizes, gains("Sparing layers together", [peers[:size] for size in sizes]), strict=True))

    def removed(gain: float) -> float:
        return max(1 - 10 ** (-gain / 10) if in_decibels else gain, 0)

    for size, gain in found.items():
        members = [costs[layer.name] for layer in peers[:size]]
        # Independent errors add up, but for chance. Those that hide one another are far from that.
        apart = sum(removed(each.gain) for each in members)
        margin = _SYNERGY if in_decibels else _SYNERGY * gain
        if gain >= 0.8 * max(found.values()) and removed(gain) > max(apart + margin, 2 * apart) > 0:
            text = f"sparing any one of these {size} layers gains at most {max(each.gain for each in members):.3g}"
            cause = Cause(
                "together", f"{text}{' dB' * in_decibels}, since the others lose the same", (("layers", size),)
            )
            nodes = tuple(dict.fromkeys(name for each in members for name in each.nodes))
            names, causes = tuple(each.layer for each in members), (cause, *members[0].causes)
            return [Cost(f"{names[0]} and {size - 1} more", nodes, gain, None, None, causes, together=names)]
    return []


def _cost(evaluator: Evaluator, layer: Layer, gain: float, is_measured: bool) -> Cost:
    model = evaluator.model
    groups = [model.quantisers[first] for first in layer.quantisers]
    names = [layer.name, *model.absorbed.get(layer.name, ())]
    names += [node for name in layer.weights for node in model.weights[name].nodes]
    for name in (name for group in groups for name in group):
        names += [model.writers[name].name] if name in model.writers else [node.name for node in model.readers[name]]
        names += model.activations[name].nodes
    of_weights = list(weight_causes(model, model.nodes[layer.name])) if layer.weights else []
    of_results = [cause for group in groups for cause in activation_causes(evaluator, group)]
    if layer.weight_noise > sum(layer.noises.values()):
        weight = max((model.weights[name] for name in layer.weights), key=lambda each: each.rounded.size)
        causes = (of_weights or [plain_rounding("weights", weight.best, weight.rounded)]) + of_results
    else:
        exact = next(iter(float_values(evaluator, groups[0][0])), np.zeros(1, np.float32))
        with np.errstate(all="ignore"):
            rounded = model.activations[groups[0][0]].rounding.round(exact)
        causes = (of_results or [plain_rounding("result", exact, rounded)]) + of_weights
    # An integer input is rounded for both models, so it has no figure.
    is_rounded = any(name not in model.file.inputs or not model.activations[name].is_fixed for name in layer.quantisers)
    return Cost(
        layer.name,
        tuple(name for name in dict.fromkeys(names) if name in model.file._analysis.families),
        gain,
        decibels(layer.weight_noise) if layer.weights else None,
        decibels(sum(layer.noises.values())) if is_rounded else None,
        tuple(causes),
        is_measured,
    )
