"""What pairing with another net and pairing with dumps share.

Both go along our run, in which each node gets the other side's inputs. So a sound node's result is near its partner,
however wrong the run was before it.
"""

import math
from collections.abc import Collection, Iterable, Mapping

from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.alignment.readings import readings
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values, distance, sample

EQUAL = 2e-6
NEAR = 0.25
"""The greatest distance at which values count as the same tensor. Quantisation alone may come to half of this."""


class Matcher:
    """`named` holds the pairs that are known before any value is."""

    layouts: Collection[str]
    """Those to try even where a shape fits as it is, as [1, 16, 16, 16] does."""

    def __init__(self, alignment: Alignment, named: Mapping[str, Pair], watch: Watch) -> None:
        self.alignment, self.named, self.watch = alignment, dict(named), watch
        self.ours, self.second, self.given = alignment.wiring, alignment.second, alignment.given

    def match(self) -> None:
        for done, name in enumerate(self.ours.tensors):
            self.watch.tell("own errors", done, len(self.ours.tensors))
            array = self.second.computed(name)
            if array is not None and name in self.ours.producers:
                self.seek(name, self.ours.values(name, array))
            elif name in self.named:
                self.add(name, self.named[name])
        self.pair_outputs([name for name in self.ours.outputs if name not in self.alignment.pairs])

    def seek(self, name: str, values: Values) -> None:
        raise NotImplementedError

    def leftovers(self) -> list[str]:
        """The other side's tensors that may be outputs, and have no partner."""
        raise NotImplementedError

    def add(self, name: str, pair: Pair) -> None:
        self.alignment.add(name, pair, self.layouts)

    def pair_outputs(self, names: Iterable[str]) -> None:
        """An output must be compared even if it is nothing like its partner: with the nearest leftover that fits."""
        distances = {
            (name, partner): self.distance(partner, self.ours.values(name, array))
            for name in names
            if name in self.ours.producers and (array := self.second.computed(name)) is not None
            for partner in reversed(self.leftovers())
        }
        for (name, partner), far in sorted(distances.items(), key=lambda entry: entry[1]):
            if far < math.inf and name not in self.alignment.pairs and partner not in self.alignment.taken:
                self.add(name, Pair(partner, "structure"))
                self.second.forget(name)

    def distance(self, partner: str, values: Values) -> float:
        """By the reading that fits best. It is infinite if none has the shape."""
        given, is_dump = self.given[partner], self.alignment.other is None
        if not is_dump and (given.values.is_real != values.is_real or given.values.stored.size != values.stored.size):
            return math.inf
        nearest = math.inf
        for option in readings(given, values, self.layouts, is_dump):
            if (nearest := min(nearest, distance(option.values, values))) <= EQUAL:
                break
        return nearest

    def tail(self, name: str, values: Values) -> dict[str, Values]:
        """What the nodes that may be fused with a tensor's make of these values."""
        nodes = self.ours.tail(name, also=["Shape"])
        steady = {read for node in nodes for read in node.inputs if read in self.ours.steady}
        inputs = {read: self.second[read] for read in steady if read in self.ours.producers and read in self.second}
        results = self.second.runner.stream(nodes, {**inputs, name: values.stored}, self.watch)
        return {later: self.ours.values(later, array) for later, array in results}


def is_telling(values: Values) -> bool:
    """Whether a likeness to these values is more than chance. Sizes, indices and single numbers are often alike."""
    return values.is_real and values.stored.size >= 4 and bool(sample(values).var())
