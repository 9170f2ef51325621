"""What only the float original knows: the exact weights, and the activation functions that a quantiser dropped."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from opscope_engine.analysis.quantisation.grids import Grid
from opscope_engine.analysis.quantisation.lifting.operators import constants_of
from opscope_engine.analysis.quantisation.model import Model, Weight
from opscope_engine.graph import Net, Node
from opscope_engine.tensors import Array, is_floating

_SUFFIXES = re.compile(r"(_quantized|_(Deq|Q)uantizeLinear(_Input|_Output)?|_Q\d|_Bnb4|/real(_\d+)?)+$")
_SAMPLES = 2048
_FEW = 8
"""So few values may be alike by chance."""

_CLOSE, _ROUNDED = 0.05, 0.25
"""Relative errors: of a bias or a few values, and the most that rounding does to weights that a reader has unpacked."""


def plain_name(name: str) -> str:
    """Without what ONNX Runtime's quantiser appends."""
    return _SUFFIXES.sub("", name)


def with_originals(model: Model, original: Net) -> Model:
    by_size = defaultdict(list)
    for name, array in float_constants(original):
        by_size[array.size].append((name, array))
    weights = {}
    for name, array in model.net.constants.items():
        if name in model.weights:
            weights[name] = _paired(name, model.weights[name], by_size[array.size], False)
        elif array.dtype == np.float32 and array.ndim > 1 and array.size >= _FEW:
            found = _paired(name, Weight(array), by_size[array.size], True)
            if found.exact is not None and not np.allclose(found.exact, array, rtol=1e-5, atol=1e-7):
                weights[name] = found
    writers = {name: node for node in original.nodes for name in node.outputs}
    constants = constants_of(original)
    activations = {
        name: replace(each, bounds=_dropped_bounds(model, name, original, writers, constants))
        for name, each in model.activations.items()
    }
    return replace(model, weights=weights, activations=activations)


def float_constants(net: Net) -> Iterator[tuple[str, Array]]:
    """Also each convolution's, with the batch norm after it folded in, as most quantisers do first."""
    constants, writers = constants_of(net), {name: node for node in net.nodes for name in node.outputs}
    for node in net.nodes:
        if node.op == "Identity" and node.inputs[0] in constants:
            constants[node.outputs[0]] = constants[node.inputs[0]]
    yield from ((name, array) for name, array in constants.items() if is_floating(array.dtype))
    for norm in (node for node in net.nodes if node.op == "BatchNormalization" and not node.domain):
        conv = writers.get(norm.inputs[0])
        if conv and conv.op == "Conv" and {*filter(None, conv.inputs[1:]), *norm.inputs[1:]} <= constants.keys():
            gamma, beta, mean, variance = (constants[name] for name in norm.inputs[1:])
            factor, kernel = gamma / np.sqrt(variance + norm.attrs.get("epsilon", 1e-5)), constants[conv.inputs[1]]
            yield conv.inputs[1], kernel * factor.reshape(-1, *[1] * (kernel.ndim - 1))
            yield norm.inputs[2], (constants.get((*conv.inputs, "")[2], 0) - mean) * factor + beta


def _paired(name: str, weight: Weight, candidates: list[tuple[str, Array]], is_unpacked: bool) -> Weight:
    """By values, in any layout. A spoilt scale leaves the signs, so those decide what may be a partner at all."""
    shape = weight.rounded.shape
    if not weight.rounded.size:
        return weight
    places = np.random.default_rng(0).integers(weight.rounded.size, size=_SAMPLES)
    places = places if weight.rounded.size > _SAMPLES else np.arange(weight.rounded.size)
    ours = weight.rounded.flat[places].astype(np.float64)
    best, least = weight, (True, math.inf)
    for source, array in candidates:
        for laid_out in layouts(array, shape):
            theirs, is_named = laid_out.flat[places].astype(np.float64), source == plain_name(name)
            with np.errstate(all="ignore"):
                error = float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))
                agrees = bool(np.count_nonzero(ours * theirs < 0) <= 0.02 * np.count_nonzero(ours))
            if is_unpacked:
                fits = error < _ROUNDED
            elif weight.is_bias or ours.size < _FEW or not ours.any():
                fits = error < _CLOSE or (is_named and agrees)
            else:
                fits = agrees and (is_named or error < _ROUNDED or bool((ours < 0).any() and (ours > 0).any()))
            rank = (error >= _CLOSE and not is_named, np.nan_to_num(error, nan=1e300, posinf=1e300))
            if fits and rank < least:
                best, least = replace(weight, exact=laid_out, source=source), rank
    return best if best.exact is None else replace(best, exact=np.asarray(best.exact, np.float32, order="C"))


def layouts(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    squeezed, wanted = array.squeeze(), tuple(size for size in shape if size != 1)
    for order in permutations(range(squeezed.ndim)):
        if tuple(squeezed.shape[axis] for axis in order) == wanted:
            yield squeezed.transpose(order).reshape(shape)


def _dropped_bounds(
    model: Model, name: str, original: Net, writers: dict[str, Node], constants: dict[str, Array]
) -> tuple[float, float] | None:
    grid, ours = model.activations[name].rounding, model.writers.get(name)
    if not isinstance(grid, Grid) or ours is None or ours.op in ("Relu", "Clip") or ours.name in model.copies:
        return None
    (low, high), theirs = grid.range, writers.get(plain_name(name))
    if theirs and not theirs.domain and not ours.domain:
        readers = [node for node in original.nodes if plain_name(name) in node.inputs]
        if theirs.op not in ("Relu", "Clip") and len(readers) == 1 and low == 0:
            theirs = readers[0]
        if theirs.op == "Clip":
            given = [constants.get(each) for each in (*theirs.inputs[1:], "", "")[:2]]
            stated = theirs.attrs.get("min", -math.inf), theirs.attrs.get("max", math.inf)
            low, high = (old if new is None else float(new.item()) for new, old in zip(given, stated, strict=True))
            return low, high
        return (0.0, math.inf) if theirs.op == "Relu" else None
    if theirs and theirs.op == ours.op and dict(theirs.attrs) == dict(ours.attrs):
        return None
    # With no name to go by: a sum's grid starts at zero only because its negative half is unwanted.
    is_sum = ours.name in model.products or ours.op.lower() == "add"
    if low != 0 or not is_sum or ours.attrs.get("fused_activation_function", "NONE") != "NONE":
        return None
    return 0.0, 6.0 if abs(high - 6) < 0.03 else math.inf
