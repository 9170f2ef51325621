"""A stretch run again with each of its roundings done otherwise, to see how far sound arithmetic can move it."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values, finite, peak, rms
from opscope_engine.analysis.compare.verdict.cases import Case, Part
from opscope_engine.analysis.compare.verdict.limits import EXACT, SUMMING, WEIGHTED, is_rounded
from opscope_engine.graph import Node
from opscope_engine.tensors import Array, is_floating

_NOISE = {"float32": 2.0**-20, "float16": 2.0**-10, "bfloat16": 2.0**-7, "int8": 2.0**-20}
_SMALLEST_HALF = 2.0**-24
_ROUNDED_OTHERWISE = 1 / 8
"""Moving this share of the values by a step has a little more power than rounding them all."""

_HIDDEN_WEIGHT_NOISE = 0.02
_SATURATING = frozenset({"Sigmoid", "Tanh", "Erf", "Gelu", "Elu", "Selu", "Celu", "Softplus", "Mish", "Swish"})
"""Their usual approximations have an absolute error, however small the result."""


def probe(case: Case, part: Part, number: int, watch: Watch) -> Values | None:
    """Each seed is used with both signs, so that a value on an edge falls off it in one of the two."""
    noise = _Noise(case, part, np.random.default_rng(number // 2), -1 if number % 2 else 1)
    instead = {name: noise.of_input(name, array) for name, array in part.inputs.items()} if part is case.ours else {}
    if case.rule.precision == "int8":
        instead |= {name: array for node in part.nodes for name, array in noise.of_weights(node).items()}
    return part.run(instead, watch, noise.of_result)


@dataclass(frozen=True, eq=False)
class _Noise:
    case: Case
    part: Part
    random: np.random.Generator
    sign: int

    def of_input(self, name: str, array: Array) -> Array:
        """Where both sides had the very same input, noise on it only stands for the rounding inside a sum."""
        rule, blur = self.case.rule, self.case.blurs.get(name, 0.0)
        if not is_floating(array.dtype):
            return self._stepped(array) if blur else array
        blur = max(blur, _SMALLEST_HALF) if rule.precision == "float16" else blur
        is_shaken = rule.families & SUMMING or rule.precision != "float32"
        return self._shaken(array, _NOISE[rule.precision] if is_shaken else 0.0, blur / 2, spare_zeros=False)

    def of_weights(self, node: Node) -> dict[str, Array]:
        wiring, shaken = self.part.runner.wiring, {}
        is_weighted = wiring.families[node.name] in WEIGHTED
        is_table = wiring.families[node.name] == "Quantization" or node.op == "Gather"
        for name in node.inputs[:1] if is_table else node.inputs:
            array = wiring.net.constants.get(name)
            if array is None or not (name in wiring.quantizations or (array.ndim > 1 and (is_weighted or is_table))):
                continue
            if is_floating(array.dtype):
                if is_weighted and wiring.weight_grid and array.size:
                    spans = np.ptp(array, tuple(range(1, array.ndim)), keepdims=True)
                    shaken[name] = (array + wiring.weight_grid * spans / 2 * self._uniform(array)).astype(array.dtype)
            elif array.dtype.itemsize <= 2 and array.dtype != bool:
                shaken[name] = np.where(_is_blank(wiring.values(name, array)), array, self._stepped(array))
        return shaken

    def of_result(self, node: Node, name: str, array: Array) -> Array:
        wiring, rule = self.part.runner.wiring, self.case.rule
        family, is_last = wiring.families[node.name], name == self.part.tensor
        if family in EXACT:
            return array
        if not is_floating(array.dtype):
            is_loose = not is_last and is_rounded(wiring.values(name, array), frozenset({family}))
            # A dynamic quantiser's further results are its scale and zero point.
            return self._stepped(array) if is_loose and name == node.outputs[0] and array.dtype.itemsize <= 2 else array
        if name in wiring.steady:
            return array
        numbers, relative = finite(array.astype(np.float64)), _NOISE[rule.precision]
        absolute = relative * rms(numbers) if family in SUMMING else 0.0
        saturates = node.op in _SATURATING or (family == "UnaryOp" and bool(node.domain))
        if saturates or family in ("Recurrent", "Control"):
            absolute += relative
        if rule.precision == "int8" and rule.is_hidden and not is_last:
            absolute += peak(numbers) / 510 + (_HIDDEN_WEIGHT_NOISE * rms(numbers) if family in WEIGHTED else 0.0)
        if rule.precision == "int8" and node.op == "MatMulNBits":
            # Its weights are packed, so their rounding is put on the result. A block spans about four times its RMS.
            absolute += 2 * rms(numbers) / 2 ** node.attrs.get("bits", 4)
        return self._shaken(array, relative, absolute, spare_zeros=not saturates)

    def _shaken(self, array: Array, relative: float, absolute: float, spare_zeros: bool) -> Array:
        numbers = array.astype(np.float64)
        # Whole numbers are sizes, counts and pixels, on which all sides agree.
        if not (relative or absolute) or (array.size and np.array_equal(numbers, np.rint(numbers)) and numbers.any()):
            return array
        with np.errstate(all="ignore"):
            reach = relative * np.abs(finite(numbers)) + (absolute * (numbers != 0) if spare_zeros else absolute)
            # A mask lies at the very end of its type's range.
            largest = float(ml_dtypes.finfo(array.dtype).max)
            moved = np.clip(numbers + reach * self._uniform(array), -largest, largest)
            return np.where(np.isfinite(numbers), moved, numbers).astype(array.dtype)

    def _stepped(self, array: Array) -> Array:
        """Some of a quantised tensor's values one step up or down. Those at an end of the range were clipped."""
        if "int" not in array.dtype.name:
            return array
        limits, draw, codes = ml_dtypes.iinfo(array.dtype), self._uniform(array), array.astype(np.int64)
        moves = (np.abs(draw) < _ROUNDED_OTHERWISE) & (codes > limits.min) & (codes < limits.max)
        return np.asarray(codes + np.sign(draw).astype(np.int64) * moves).astype(array.dtype)

    def _uniform(self, array: Array) -> Array:
        return np.asarray(self.sign * (2 * self.random.random(array.shape, np.float32) - 1))


def _is_blank(weights: Values) -> Array:
    """The channels that are all zero and have a scale of their own. That is made up, so a step means nothing."""
    quantization = weights.quantization
    if quantization is None or len(quantization.scale) == 1:
        return np.array(False)
    axis = (quantization.axis or 0) % len(weights.shape)
    others = tuple(other for other in range(len(weights.shape)) if other != axis)
    return np.asarray(~weights.real().any(others, keepdims=True))
