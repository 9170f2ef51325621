"""One stretch of nodes on both sides, ready to be judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from opscope_engine.analysis.compare.runner import Change, Runner, Watch
from opscope_engine.analysis.compare.values import Values
from opscope_engine.analysis.compare.verdict.limits import Rule
from opscope_engine.graph import Node
from opscope_engine.tensors import Array


@dataclass(frozen=True, eq=False)
class Part:
    """One side's nodes, and the tensors that they start from."""

    runner: Runner
    nodes: Sequence[Node]
    inputs: Mapping[str, Array]
    tensor: str
    read: Callable[[Array], Values]
    """Gives a result in our layout."""

    def run(self, instead: Mapping[str, Array], watch: Watch, change: Change | None = None) -> Values | None:
        """The result with other values for some inputs or constants. `None` if a node fails."""
        array = self.runner.result(self.tensor, self.nodes, {**self.inputs, **instead}, watch, change)
        return None if array is None else self.read(array)


@dataclass(frozen=True, eq=False)
class Case:
    ours: Part
    other: Part | None
    """If the other side is another net, and can run."""
    result: Values
    theirs: Values
    """From the same numbers as `result`, as far as the other side can be given them."""
    blurs: Mapping[str, float]
    """For our inputs that are rounded otherwise than the other side's all the same, the step."""
    rule: Rule
