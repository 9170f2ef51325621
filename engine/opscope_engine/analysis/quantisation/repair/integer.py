"""Remedies that keep the arithmetic integer. Each is measured alone, and proposed only if it helps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from opscope_engine.analysis.quantisation.evaluator import Evaluator
from opscope_engine.analysis.quantisation.grids import Grid, channel_bounds, spanning
from opscope_engine.analysis.quantisation.model import ONNX, QDQ, Model, Weight, data_input
from opscope_engine.analysis.quantisation.plan import all_exact
from opscope_engine.analysis.quantisation.ranking import Layer
from opscope_engine.analysis.quantisation.repair import ranges
from opscope_engine.analysis.quantisation.repair.moves import Change, Move, plan_of
from opscope_engine.analysis.quantisation.repair.ranges import Spread
from opscope_engine.analysis.quantisation.simulation import Operation
from opscope_engine.graph import Node
from opscope_engine.tensors import Array

_BETTER = 0.9
"""A remedy must leave at most this share of the noise that it is aimed at."""

_ROWS = 64
"""A mean over fewer results than these says too little to correct a bias by."""

_EQUALISED = ("Conv", "CONV_2D", "DEPTHWISE_CONV_2D")
_MOST_GAIN = 16
_HEADROOM = 1.5


class IntegerRemedies:
    def __init__(self, evaluator: Evaluator, layers: Sequence[Layer]) -> None:
        self._evaluator, self._model, self._layers = evaluator, evaluator.model, layers
        self._grids = {
            name: each.rounding for name, each in self._model.activations.items() if isinstance(each.rounding, Grid)
        }
        self._is_symmetric = ranges.is_symmetric(self._grids)
        self._proposed: dict[str, list[Move]] = {}
        self.noises = {first: noise for layer in layers for first, noise in layer.noises.items()}
        self.weight_noises = {layer.name: layer.weight_noise for layer in layers}
        """What is left of each, once all that was proposed is done."""

    @cached_property
    def _observed(self) -> tuple[dict[str, Spread], dict[str, Array]]:
        """From all the fitted samples: each quantiser's values, and the sizes of channels that could be equalised."""
        evaluator, model = self._evaluator, self._model
        # What a pool or a reshape passes on lies within what it got.
        spreads: dict[str, list[Spread]] = {
            name: []
            for name in self._grids
            if name in model.quantisers or name not in model.writers or model.writers[name].name not in model.copies
        }
        sizes = dict[str, Array]()
        pairs = [first for first in model.quantisers if _can_equalise(model, first)]
        for done, sample in enumerate(evaluator.fitted):
            evaluator.progress("Gathering ranges", done, len(evaluator.fitted))
            [tensors] = evaluator.simulator.run(evaluator.exact, [sample.real], whole=True)
            for name, seen in spreads.items():
                seen.append(ranges.spread_of(tensors[name]))
            for first in pairs:
                size = channel_bounds(np.abs(tensors[first]), _result_axis(model.writers[first]))[1]
                sizes[first] = np.maximum(size, sizes.get(first, 0))
        groups = {
            first: [ranges.with_tails(spreads[name]) for name in group if name in spreads]
            for first, group in model.quantisers.items()
        }
        return {first: ranges.joined(each) for first, each in groups.items() if each}, sizes

    def spread(self, first: str) -> Spread:
        return self._observed[0][first]

    def moves(self, layers: Sequence[Layer], least: float = 0.0) -> list[Move]:
        """For the weights and quantisers of these layers whose noise is over `least`; the most valuable first."""
        model = self._model
        trials: dict[str, list[tuple[Move, list[str]]]] = {}
        wanted = []
        for layer in layers:
            if layer.weight_noise > least:
                wanted.append(key := f"weights of {layer.name}")
                if key not in self._proposed:
                    trials[key] = [(move, layer.weights) for move in self._weight_moves(model.nodes[layer.name])]
            for first in (first for first, noise in layer.noises.items() if noise > least or self._is_misread(first)):
                wanted.append(key := f"range of {first}")
                if key not in self._proposed:
                    trials[key] = [(move, list(model.quantisers[first])) for move in self._range_moves(layer, first)]
        flat = [trial for each in trials.values() for trial in each]
        plans = [all_exact(model, tensors, plan_of(model, [move])) for move, tensors in flat]
        noises = dict(
            zip((move for move, _ in flat), self._evaluator.noises("Trying integer remedies", plans), strict=True)
        )
        for key, each in trials.items():
            kind, _, name = key.partition(" of ")
            left = self.noises if kind == "range" else self.weight_noises
            best = min((move for move, _ in each), key=noises.__getitem__, default=None)
            self._proposed[key] = []
            if best and noises[best] < _BETTER * left[name]:
                self._proposed[key], left[name] = [replace(best, worth=left[name] - noises[best])], noises[best]
        found = [move for key in wanted for move in self._proposed[key]]
        return sorted(found, key=lambda move: -move.worth)

    def stale_biases(self) -> list[Move]:
        """For those that were made for other scales than their layers have."""
        model, found = self._model, []
        for node in model.products.values():
            if (name := model.bias_of(node)) and model.weights[name].added is not None:
                change = Change(node.name, "bias", "bias rounded anew, for the scales that the layer has")
                found.append(Move((change,), weights={name: replace(model.weights[name], added=None)}))
        return found

    def equalising(self, done: Sequence[Move], firsts: Sequence[str]) -> list[Move]:
        """Scale small channels up in one convolution, and down again in the next. No two moves share a layer."""
        model, plan = self._model, plan_of(self._model, done)
        trials, taken = [], set[str]()
        for first in (first for first in firsts if _can_equalise(model, first)):
            nodes = [model.writers[first], *model.readers[first]]
            if taken.isdisjoint(node.name for node in nodes) and (move := self._equalised(first, nodes)):
                taken.update(node.name for node in nodes)
                trials.append((move, [first, *move.weights]))
        plans = [
            all_exact(model, tensors, each)
            for move, tensors in trials
            for each in (plan, plan_of(model, [*done, move]))
        ]
        noises = self._evaluator.noises("Equalising channels", plans)
        pairs = zip(trials, noises[::2], noises[1::2], strict=True)
        found = [replace(move, worth=old - new) for (move, _), old, new in pairs if new < _BETTER**2 * old]
        return sorted(found, key=lambda move: -move.worth)

    def _is_misread(self, first: str) -> bool:
        return any(self._model.activations[name].written_as for name in self._model.quantisers[first])

    def _range_moves(self, layer: Layer, first: str) -> Iterator[Move]:
        model, group = self._model, self._model.quantisers[first]
        old = self._grids.get(first)
        if old is None or old.axis is not None:
            return
        if fixed := [self._grids[name] for name in group if model.activations[name].is_fixed]:
            grids = [replace(fixed[0])] if self._is_misread(first) else []
        else:
            spread = self.spread(first)
            grids = ranges.candidates(spread, old, self._is_symmetric or (old.bits == 16 and not old.zero))
            error = ranges.squared_error(spread, old)
            if not self._is_misread(first) and ranges.squared_error(spread, grids[0]) > _BETTER * error:
                return
        for grid in grids:
            text = "range {:.3g} to {:.3g}, in place of {:.3g} to {:.3g}".format(*grid.range, *old.range)
            yield Move((Change(layer.name, "range", text),), grids=dict.fromkeys(group, grid))

    def _weight_moves(self, node: Node) -> Iterator[Move]:
        model, bias = self._model, self._model.bias_of(node)
        for name in (name for name in model.weights_of(node) if name != bias and not model.weights[name].is_bias):
            old = model.weights[name]
            # A table's rows pass on as integers, so their grid is also that of the result.
            if (
                old.grid is None
                or old.exact is None
                or node.op.lower() == "gather"
                or (model.form == ONNX and not old.holders)
            ):
                continue
            new = self._rounded(node, name, old.exact, model.weights[bias].best if bias else None)
            assert new.grid is not None
            is_finer = new.grid.axis is not None and old.grid.axis is None
            is_same = np.allclose(new.rounded, old.rounded, rtol=1e-3, atol=0)
            change = Change(
                node.name,
                *(
                    ("per-channel", "a scale for each channel of the weights")
                    if is_finer
                    else ("weights", "weights rounded anew from the original's")
                ),
            )
            changes, weights = [change] * (not is_same), {} if is_same else {name: new}
            if bias and len(model.readers[bias]) == 1 and node.name in model.products and name == node.inputs[1]:
                exact, shift = model.weights[bias].best, self._mean_error(node, new.rounded - old.exact)
                if shift is not None and shift.shape == exact.shape:
                    changes.append(Change(node.name, "bias", "bias corrected for the weights' mean error"))
                    exact = exact - shift
                weights[bias] = replace(model.weights[bias], rounded=np.asarray(exact), added=None)
            if changes:
                yield Move(tuple(changes), weights=weights)

    def _rounded(self, node: Node, name: str, exact: Array, bias: Array | None) -> Weight:
        model, old = self._model, self._model.weights[name]
        assert old.grid is not None
        assert old.stored is not None
        source = self._grids.get(data_input(node))
        # TFLite's uint8 kernels take one scale.
        allowed = model.form in (QDQ, ONNX) or old.grid.dtype == np.int8
        is_own = allowed and len(model.readers[name]) == 1 and name == (*node.inputs, "")[1]
        axis = model.channel_axis(node) if is_own and old.grid.axis is None else old.grid.axis
        low, high = (exact.min(), exact.max()) if axis is None else channel_bounds(exact, axis)
        is_symmetric = old.grid.dtype.name.startswith("i") and not old.grid.zero.any()
        if (
            old.grid.bits == 8
            and is_symmetric
            and old.grid.axis is None
            and 60 < np.abs(old.stored.astype(int)).max() <= 64
        ):
            # The quantiser kept to 7 bits, against kernels that saturate.
            low, high = 2 * low, 2 * high
        grid = spanning(low, high, old.grid.dtype, is_symmetric, axis)
        if bias is not None and source is not None and source.axis is None and grid.scale.size in (1, bias.size):
            # The bias must fit in 32 bits, with room for the sum, even if the input's scale gets much finer.
            least = np.abs(bias.ravel()) / float(source.scale) / 2**26
            grid = replace(
                grid, scale=np.maximum(grid.scale, least if grid.scale.ndim else least.max()).astype(np.float32)
            )
        stored = grid.stored(exact)
        return replace(old, rounded=grid.real(stored), grid=grid, stored=stored, exact=exact)

    def _mean_error(self, node: Node, error: Array) -> Array | None:
        """What an error in a product's weights adds to each channel of its result, on average."""
        evaluator, model = self._evaluator, self._model
        if model.channel_axis(node) is None or node.attrs.get("beta", 1) != 1:
            return None
        attrs = {key: "NONE" if key == "fused_activation_function" else value for key, value in node.attrs.items()}
        weights = {node.inputs[1]: error} | {
            name: np.zeros_like(model.net.constants[name]) for name in [model.bias_of(node)] if name
        }
        operation = Operation(model.net, replace(node, attrs=attrs), weights, evaluator.simulator.threads)
        results = [
            np.moveaxis(operation.run(each)[node.outputs[0]], _result_axis(node), -1)
            for each in evaluator.tensors(evaluator.exact)
        ]
        rows = sum(each.size // each.shape[-1] for each in results)
        total = np.sum([each.sum(tuple(range(each.ndim - 1)), np.float64) for each in results], 0)
        return (total / rows).astype(np.float32) if rows >= _ROWS else None

    def _equalised(self, first: str, nodes: Sequence[Node]) -> Move | None:
        model, sizes = self._model, self._observed[1][first]
        # Halfway, since what the activations gain, the next layer's weights lose.
        gains = np.sqrt(sizes.max() / np.maximum(sizes, sizes.max() / _MOST_GAIN**2 + 1e-30)).astype(np.float32)
        if np.median(gains) < 1.3:
            return None
        weights = {}
        for node in nodes:
            kernel, bias = model.weights[node.inputs[1]].best, model.bias_of(node)
            is_writer, axis = node is nodes[0], model.channel_axis(node) if node is nodes[0] else _input_axis(node)
            if axis is None or kernel.shape[axis] != gains.size:
                return None
            shape = [-1 if each == axis else 1 for each in range(kernel.ndim)]
            exact = None if bias is None else model.weights[bias].best * (gains if is_writer else 1)
            kernel = kernel * (gains if is_writer else 1 / gains).reshape(shape)
            weights[node.inputs[1]] = self._rounded(node, node.inputs[1], kernel, exact)
            if bias and exact is not None:
                weights[bias] = replace(model.weights[bias], rounded=exact, exact=exact, added=None)
        spread, old = self.spread(first), self._grids[first]
        # The largest channel stays as it is, and the file's calibration may have seen more of it than these samples.
        peak = float(np.clip(np.abs(old.range).max(), sizes.max(), _HEADROOM * sizes.max()))
        grid = spanning(-peak if spread.low < 0 else 0, peak, old.dtype, self._is_symmetric or old.bits == 16)
        text = f"channels scaled by up to {gains.max():.3g}, and back in {nodes[1].name!r}"
        spatial = model.weights[nodes[0].inputs[1]].rounded.ndim - 2 if _result_axis(nodes[0]) == 1 else 0
        change, along = Change(nodes[0].name, "equalise", text), gains.reshape(-1, *[1] * spatial)
        return Move((change,), grids={first: grid}, weights=weights, gains={first: along})


def _result_axis(node: Node) -> int:
    return 1 if node.op == "Conv" else -1


def _input_axis(node: Node) -> int:
    """Of a convolution's weights: the axis that runs over its input's channels."""
    return 3 if node.domain else int(node.attrs.get("group", 1) == 1)


def _can_equalise(model: Model, first: str) -> bool:
    """Whether a tensor goes from one convolution to others with at most a Relu between, which lets a factor through."""
    activation = model.activations[first]
    if (
        model.quantisers[first] != (first,)
        or activation.is_fixed
        or first not in model.writers
        or not model.readers[first]
    ):
        return False
    if not isinstance(activation.rounding, Grid) or activation.bounds not in (None, (0, np.inf)):
        return False
    if model.writers[first].attrs.get("fused_activation_function", "NONE") not in ("NONE", "RELU"):
        return False

    def is_own(name: str) -> bool:
        weight = model.weights.get(name)
        return bool(weight and weight.grid and weight.exact is not None and len(model.readers[name]) == 1)

    nodes = [model.writers[first], *model.readers[first]]
    return all(node.op in _EQUALISED and all(map(is_own, filter(None, node.inputs[1:]))) for node in nodes)
