"""The search for the fewest nodes that fail: a bisection from each end, and then of what lies between."""

from collections.abc import Callable, Sequence

from opscope_engine.analysis.reduction.parts import Cutter, Part
from opscope_engine.graph import Node


class Search:
    """`best` fails at any moment, so a search may be interrupted. It starts as `nodes`, which are known to fail."""

    def __init__(self, cutter: Cutter, nodes: Sequence[Node], fails: Callable[[Part], bool]) -> None:
        self._cutter, self._fails = cutter, fails
        self.best = list(nodes)
        self._passing: set[frozenset[Node]] = set()
        self._folds = False

    def shrink(self) -> None:
        """Until no single node can go. The nodes that prepare weights stay with their readers."""
        self._trim(lambda nodes, count: nodes[:count])
        self._trim(lambda nodes, count: nodes[len(nodes) - count :])
        self._thin()

    def fold(self) -> None:
        """Put constants in the place of the nodes that prepare weights, where the failure does not need those."""
        self._folds = True
        self._thin()

    def _movable(self) -> list[Node]:
        return [node for node in self.best if self._folds or not self._cutter.is_steady(node)]

    def _trim(self, kept: Callable[[list[Node], int], list[Node]]) -> None:
        nodes = self._movable()
        passing, failing = 0, len(nodes)
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if self._still_fails(kept(nodes, middle)):
                failing = middle
            else:
                passing = middle

    def _thin(self) -> None:
        before = 0
        # A node may be needed only for the sake of one that has gone since.
        while len(self.best) != before:
            before, nodes = len(self.best), self._movable()
            waiting = [nodes[:1], nodes[-1:], nodes[1:-1]]
            while waiting:
                run = waiting.pop()
                gone = set(run)
                if not self._still_fails([node for node in self._movable() if node not in gone]) and len(run) > 1:
                    waiting += [run[: len(run) // 2], run[len(run) // 2 :]]

    def _still_fails(self, nodes: Sequence[Node]) -> bool:
        chosen = self._cutter.completed(nodes, self._folds)
        if not any(node.outputs for node in chosen) or chosen in self._passing:
            return False
        if len(chosen) >= len(self.best):
            return chosen == set(self.best)
        if not self._fails(self._cutter.part(chosen)):
            self._passing.add(chosen)
            return False
        self.best = [node for node in self._cutter.net.nodes if node in chosen]
        return True
