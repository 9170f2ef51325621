"""The search for a cheap plan that meets a budget.

The remedies come in stages, and within a stage the most valuable first. Whole stages are added until the budget holds.
Then each is trimmed, the dearest first: bisection cuts its tail, and what is left is tried without each single move.
"""

from collections.abc import Callable, Iterator, Sequence

from opscope_engine.analysis.quantisation.evaluator import Evaluator
from opscope_engine.analysis.quantisation.ranking import Layer
from opscope_engine.analysis.quantisation.repair.budget import Budget
from opscope_engine.analysis.quantisation.repair.integer import IntegerRemedies
from opscope_engine.analysis.quantisation.repair.moves import Move, plan_of
from opscope_engine.analysis.quantisation.repair.widening import float_moves, leaves_integers, wide_moves

_NEGLIGIBLE = 0.003
"""A rounding whose noise is under this share of what the budget allows is left as it is."""

_AS_GOOD = 0.25
"""In dB. Of plans that miss the budget by nearly the same, the cheapest is the best."""

_HEADROOM = 2.0
"""In dB. A move that keeps the products integer costs so little that it is not worth a miss on other samples."""

_SINGLES = 12
"""So many of a stage's moves, the least valuable, are each tried for whether the plan can do without."""


class Search:
    def __init__(
        self, evaluator: Evaluator, layers: Sequence[Layer], remedies: IntegerRemedies, budget: Budget
    ) -> None:
        self._evaluator, self._budget, self._run = evaluator, budget, evaluator.resuming()
        self._shortfalls: dict[tuple[Move, ...], float] = {}
        self._upper_bounds: dict[tuple[Move, ...], float] = {}
        self._coming = self._proposals(layers, remedies)
        self._stages: list[list[Move]] = []

    def cheapest(self, margin: float) -> list[Move]:
        """Moves that beat the budget by `margin` dB on the fitted samples, or else the best that were tried."""
        if self.shortfall([]) <= -margin:
            return []
        stages = []
        for stage in filter(None, self._each_stage()):
            stages.append(stage)
            if self.shortfall(_joined(stages)) <= -margin:
                for index in reversed(range(len(stages))):
                    stages[index] = self._trimmed(
                        _joined(stages[:index]), stages[index], _joined(stages[index + 1 :]), margin
                    )
                return _joined(stages)
        least = min(self._shortfalls.values())
        # Where only the margin is out of reach, the budget itself must still hold.
        bar = min(least + _AS_GOOD, 0) if least <= 0 else least + _AS_GOOD
        return list(min((moves for moves, miss in self._shortfalls.items() if miss <= bar), key=_expense))

    def _trimmed(self, before: list[Move], moves: list[Move], after: list[Move], margin: float) -> list[Move]:
        """The upper confidence bound must hold, or get no worse. That is not worth going on to the next stage."""
        whole = self.shortfall([*before, *moves, *after], upper_bound=True)
        bar = max(-margin, whole)
        if not any(leaves_integers(self._evaluator.model, move) for move in moves):
            bar = min(bar, max(-margin - _HEADROOM, whole + _AS_GOOD))

        def will_do(some: list[Move]) -> bool:
            plan = [*before, *some, *after]
            return self.shortfall(plan) <= -margin and self.shortfall(plan, upper_bound=True) <= bar

        return _fewest(moves, will_do)

    def shortfall(self, moves: Sequence[Move], upper_bound: bool = False) -> float:
        evaluator, key = self._evaluator, tuple(moves)
        if key not in self._shortfalls:
            evaluator.progress("Searching", len(self._shortfalls), 0)
            outputs = self._run(plan_of(evaluator.model, moves))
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


def _joined(stages: Sequence[Sequence[Move]]) -> list[Move]:
    return [move for stage in stages for move in stage]


def _fewest(moves: list[Move], will_do: Callable[[list[Move]], bool]) -> list[Move]:
    low, high = 0, len(moves)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if will_do(moves[:middle]) else (middle + 1, high)
    kept = moves[:high]
    for move in kept[::-1][:_SINGLES]:
        if will_do(others := [each for each in kept if each is not move]):
            kept = others
    return kept


def _expense(moves: Sequence[Move]) -> tuple[int, int]:
    return sum(len(move.floats) for move in moves), len(moves)
