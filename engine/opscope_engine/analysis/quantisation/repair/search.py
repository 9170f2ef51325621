"""The search for a cheap plan that meets a budget.

The remedies come in stages, and within a stage the most valuable first. So a plan is a prefix of one list, and
bisection finds the shortest that will do in a few runs.
"""

from collections.abc import Iterator, Sequence

from opscope_engine.analysis.quantisation.evaluator import Evaluator
from opscope_engine.analysis.quantisation.ranking import Layer
from opscope_engine.analysis.quantisation.repair.budget import Budget
from opscope_engine.analysis.quantisation.repair.integer import IntegerRemedies
from opscope_engine.analysis.quantisation.repair.moves import Move, plan_of
from opscope_engine.analysis.quantisation.repair.widening import float_moves, wide_moves

_NEGLIGIBLE = 0.003
"""A rounding whose noise is under this share of what the budget allows is left as it is."""

_AS_GOOD = 0.25
"""In dB. Of plans that miss the budget by nearly the same, the cheapest is the best."""


class Search:
    def __init__(
        self, evaluator: Evaluator, layers: Sequence[Layer], remedies: IntegerRemedies, budget: Budget
    ) -> None:
        self._evaluator, self._budget = evaluator, budget
        self._shortfalls: dict[tuple[Move, ...], float] = {}
        self._upper_bounds: dict[tuple[Move, ...], float] = {}
        self._coming = self._proposals(layers, remedies)
        self._stages: list[list[Move]] = []

    def cheapest(self, margin: float) -> list[Move]:
        """Moves that beat the budget by `margin` dB on the fitted samples, or else the best that were tried."""
        done: list[Move] = []
        if self.shortfall(done) <= -margin:
            return done
        for index, stage in enumerate(self._each_stage()):
            if stage and self.shortfall([*done, *stage]) <= -margin:
                needed = self._shortest(done, stage, [], margin)
                wide = self._stages[index - 1] if index and any(move.floats for move in needed) else []
                if not any(move.widened for move in wide):
                    return [*done, *needed]
                # With some layers in float, fewer activations need to be wide.
                integer = done[: -len(wide)]
                return [*integer, *self._shortest(integer, wide, needed, margin), *needed]
            done += stage
        least = min(self._shortfalls.values())
        # Where only the margin is out of reach, the budget itself must still hold.
        bar = min(least + _AS_GOOD, 0) if least <= 0 else least + _AS_GOOD
        return list(min((moves for moves, miss in self._shortfalls.items() if miss <= bar), key=_expense))

    def _shortest(self, before: list[Move], moves: list[Move], after: list[Move], margin: float) -> list[Move]:
        """Within a stage, the upper confidence bound must hold. That is not worth going on to the next stage."""
        low, high = 0, len(moves)
        while low < high:
            middle = (low + high) // 2
            low, high = (
                (low, middle)
                if self.shortfall([*before, *moves[:middle], *after], upper_bound=True) <= -margin
                else (middle + 1, high)
            )
        return moves[:high]

    def shortfall(self, moves: Sequence[Move], upper_bound: bool = False) -> float:
        evaluator, key = self._evaluator, tuple(moves)
        if key not in self._shortfalls:
            evaluator.progress("Searching", len(self._shortfalls), 0)
            outputs = evaluator.simulated(plan_of(evaluator.model, moves), evaluator.fitted)
            self._upper_bounds[key] = self._budget.shortfall(outputs, evaluator.fitted, upper_bound=True)
            self._shortfalls[key] = self._budget.shortfall(outputs, evaluator.fitted)
        return (self._upper_bounds if upper_bound else self._shortfalls)[key]

    def _each_stage(self) -> Iterator[list[Move]]:
        """A stage is worked out only when those before it have not been enough."""
        yield from list(self._stages)
        for stage in self._coming:
            self._stages.append(stage)
            yield stage

    def _proposals(self, layers: Sequence[Layer], remedies: IntegerRemedies) -> Iterator[list[Move]]:
        evaluator, total = self._evaluator, sum(layer.noise for layer in layers)
        least = _NEGLIGIBLE * min(self._budget.least_noise or total / 100, total)
        integer = [*remedies.moves(layers, least), *remedies.stale_biases()]
        yield integer
        noisy = sorted(
            (first for first, noise in remedies.noises.items() if noise > least),
            key=lambda first: -remedies.noises[first],
        )
        equalising = remedies.equalising(integer, noisy)
        yield equalising
        yield wide_moves(evaluator, remedies)
        yield float_moves(evaluator, remedies, plan_of(evaluator.model, integer))


def _expense(moves: Sequence[Move]) -> tuple[int, int]:
    return sum(len(move.floats) for move in moves), len(moves)
