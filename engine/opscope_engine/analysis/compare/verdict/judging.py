"""The verdict on a stretch of nodes: is its result as near to the other side's as sound arithmetic would leave it?

Fixed limits cannot know that a sum cancels, or that a value sits on the edge of a rounding, a comparison or an NMS.
So a stretch that fails them is run again with rounding noise added, and is cleared if that moves its result as much.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.values import Values, differing, peak, rms
from opscope_engine.analysis.compare.verdict.limits import (
    EXACT,
    SUMMING,
    WEIGHTED,
    Excess,
    Rule,
    excess,
    is_rounded,
    is_within,
)
from opscope_engine.analysis.compare.verdict.metrics import finite_parts
from opscope_engine.graph import Node
from opscope_engine.tensors import Array, is_floating

_NOISE = {"float32": 2.0**-20, "float16": 2.0**-10, "bfloat16": 2.0**-7, "int8": 2.0**-20}
_SMALLEST_HALF = 2.0**-24
_PROBES = 3
"""Each is run with both signs, so that a value on an edge falls off it in one of the two."""

_MARGIN = Excess(worst=3.0, bulk=2.0)
_ROUNDED_OTHERWISE = 1 / 8
_WEIGHT_NOISE = 0.02

_SATURATING = frozenset({"Sigmoid", "Tanh", "Erf", "Gelu", "Elu", "Selu", "Celu", "Softplus", "Mish", "Swish"})
"""Their usual approximations have an absolute error, however small the result."""


@dataclass(frozen=True, eq=False)
class Case:
    """Nodes, the tensors that they start from, and what the other side got."""

    nodes: Sequence[Node]
    inputs: Mapping[str, Array]
    blurs: Mapping[str, float]
    """For the inputs that were rounded on the way here, the step."""
    tensor: str
    result: Values
    theirs: Values
    rule: Rule


def severity(case: Case, runner: Runner, watch: Watch) -> float:
    """The error as a multiple of what is allowed, so that more than 1 is a fault."""
    found = excess(case.result, case.theirs, case.rule)
    if is_within(found, case.rule):
        return found.worst
    spread = Excess(0.0, 0.0)
    worst = max(found) if found.worst <= 1 else found.worst
    is_discrete = not (case.result.is_real or case.rule.rounds) and case.result.shape == case.theirs.shape
    unexplained = differing(case.result, case.theirs) if is_discrete else np.True_
    for probe in _probes(case, runner, watch):
        if is_within(excess(probe, case.theirs, case.rule), case.rule):
            return 1.0
        moved = excess(probe, case.result, case.rule)
        if is_discrete and probe.shape == case.theirs.shape:
            unexplained = unexplained & differing(probe, case.theirs)
            if not unexplained.any():
                return 1.0
            if moved.bulk < 1:
                # A tie or two excuse the indices that they lead to, and no others.
                continue
        if np.isfinite(moved).all():
            spread = Excess(*map(max, spread, moved))
        elif math.isinf(found.worst) and case.rule.precision != "float32" and _is_unsteady(probe, case):
            return 1.0
        ratios = [error / (1 + margin * noise) for error, margin, noise in zip(found, _MARGIN, spread, strict=True)]
        worst = min(worst, max(ratios))
        if worst <= 1:
            break
    return float(worst)


def _is_unsteady(probe: Values, case: Case) -> bool:
    """Whether noise changes what the other side has changed too: how many boxes are kept, or what overflows."""
    return all(finite_parts(side.real(), case.result.real()) is None for side in (probe, case.theirs))


def _probes(case: Case, runner: Runner, watch: Watch) -> Iterator[Values]:
    for seed in range(_PROBES if case.nodes else 0):
        for sign in (1, -1):
            noise = _Noise(case, runner, np.random.default_rng(seed), sign)
            inputs = {name: noise.of_input(name, array) for name, array in case.inputs.items()}
            tensors = runner.run(case.nodes, inputs, watch, noise.of_result)
            if case.tensor in tensors:
                yield runner.wiring.values(case.tensor, tensors[case.tensor])


@dataclass(frozen=True, eq=False)
class _Noise:
    case: Case
    runner: Runner
    random: np.random.Generator
    sign: int

    def of_input(self, name: str, array: Array) -> Array:
        """Both sides had the very same input, so noise on it only stands for the rounding inside a sum."""
        rule, blur = self.case.rule, self.case.blurs.get(name, 0.0)
        if not is_floating(array.dtype):
            return self._stepped(array) if blur else array
        blur = max(blur, _SMALLEST_HALF) if rule.precision == "float16" else blur
        is_shaken = rule.families & SUMMING or rule.precision != "float32"
        return self._shaken(array, _NOISE[rule.precision] if is_shaken else 0.0, blur / 2, spare_zeros=False)

    def of_result(self, node: Node, name: str, array: Array) -> Array:
        wiring, precision = self.runner.wiring, self.case.rule.precision
        family, is_last = wiring.families[node.name], name == self.case.tensor
        if family in EXACT or name in wiring.steady:
            return array
        if not is_floating(array.dtype):
            is_loose = not is_last and is_rounded(wiring.values(name, array), frozenset({family}))
            return self._stepped(array) if is_loose else array
        finite = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        relative = _NOISE[precision]
        absolute = relative * rms(finite) if family in SUMMING else 0.0
        saturates = node.op in _SATURATING or (family == "UnaryOp" and bool(node.domain))
        if saturates or family in ("Recurrent", "Control"):
            absolute += relative
        if precision == "int8" and not is_last:
            absolute += peak(finite) / 510 + (_WEIGHT_NOISE * rms(finite) if family in WEIGHTED else 0.0)
        return self._shaken(array, relative, absolute, spare_zeros=not saturates)

    def _shaken(self, array: Array, relative: float, absolute: float, spare_zeros: bool) -> Array:
        numbers = array.astype(np.float64)
        # Whole numbers are sizes, counts and pixels, on which all sides agree.
        if not (relative or absolute) or (array.size and np.array_equal(numbers, np.rint(numbers)) and numbers.any()):
            return array
        with np.errstate(all="ignore"):
            reach = relative * np.abs(np.nan_to_num(numbers, posinf=0, neginf=0))
            reach = reach + (absolute * (numbers != 0) if spare_zeros else absolute)
            return np.asarray(numbers + reach * self._uniform(array)).astype(array.dtype)

    def _stepped(self, array: Array) -> Array:
        """Some of a quantised tensor's values one step up or down. Those at an end of the range were clipped."""
        if array.dtype.kind not in "iu":
            return array
        limits, draw = np.iinfo(array.dtype), self._uniform(array)
        moves = (np.abs(draw) < _ROUNDED_OTHERWISE) & (array > limits.min) & (array < limits.max)
        return np.asarray(array + np.sign(draw) * moves).astype(array.dtype)

    def _uniform(self, array: Array) -> Array:
        return self.sign * self.random.uniform(-1, 1, array.shape)
