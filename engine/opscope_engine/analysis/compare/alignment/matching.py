"""Partners for the tensors that no name pairs: by their place in the graph, and by their values.

It works along with the second run, in which each node gets the other side's inputs. So a sound node's result is near
its partner however wrong the run was before it, and only a faulty node has to be paired by its place alone.
"""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.readings import LAYOUTS, Given, Reading, best_reading, misfit, readings
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.values import Values, distance, sample
from opscope_engine.analysis.compare.wiring import Wiring, only_changes_layout
from opscope_engine.graph import Node
from opscope_engine.tensors import Array

_NEAR = 0.25
"""The greatest distance at which values count as the same tensor. Quantisation alone may come to half of this."""

_REACH = 12
"""How many of the other net's nodes may stand for one of ours."""

_KINDRED = {"MatMul": "Convolution", "Reduction": "Pooling"}
_TRANSPARENT = ("Shape", "Quantization")


class Matcher:
    def __init__(
        self,
        runner: Runner,
        theirs: Wiring | None,
        given: Mapping[str, Given],
        pairs: dict[str, Pair],
        plain: Mapping[str, Array],
        layout: str | None,
        watch: Watch,
    ) -> None:
        self.pairs = pairs
        self._runner, self._ours, self._theirs, self._watch = runner, runner.wiring, theirs, watch
        self._given, self._plain = given, plain
        taken = {pair.partner for pair in pairs.values()}
        self._free = dict.fromkeys(name for name in given if name not in taken)
        self._is_twin = theirs is not None and theirs.domains == self._ours.domains
        self._series = self._dumped_in_order() if theirs is None else set()
        self._votes = Counter([layout] * len(given) if layout else [])

    def partner(self, name: str) -> Values:
        """As the other side gave it."""
        return self._given[self.pairs[name].partner].values

    def read(self, name: str, ours: Values) -> Reading:
        """The partner of a paired tensor, in our layout."""
        pair = self.pairs[name]
        given, usual = self._given[pair.partner], next((layout for layout, _ in self._votes.most_common(1)), "")
        if self._is_twin and pair.by == "name" and given.values.stored.dtype == ours.stored.dtype:
            # Between nets of one format, another shape is a fault and not a convention.
            return Reading(given.values)
        options = list(readings(given, ours, self._layouts, self._theirs is None))
        if not options:
            return misfit(given, ours, usual)
        reading = best_reading(options, ours, usual)
        if len(ours.shape) == 4 and not reading.is_guess and (reading.layout or len(options) > 1):
            self._votes[reading.layout] += 1
        return reading

    def seek(self, name: str, tensors: Mapping[str, Array]) -> None:
        """Pair a tensor that has just been computed, or one further down its tail, if a partner can be found."""
        if name in self.pairs or not self._free:
            return
        candidates = self._candidates(name)
        values = self._ours.values(name, tensors[name])
        distances = {partner: self._distance(partner, values) for partner in candidates}
        distances = {partner: far for partner, far in distances.items() if far < math.inf}
        if distances:
            self._choose(name, values, distances, self._tail_values(name, tensors))
        if name not in self.pairs and name in self._ours.outputs:
            self._pair_output(name, values)

    def _choose(self, name: str, values: Values, distances: Mapping[str, float], tail: Mapping[str, Values]) -> None:
        partner = min(distances, key=distances.__getitem__)
        if name in self._series and (expected := next(iter(self._free))) in distances:
            # The device may have run two branches in the other order.
            is_swapped = distances[partner] < min(_NEAR, distances[expected]) / 10
            self._pair(name, partner if is_swapped else expected)
            return
        if distances[partner] <= _NEAR:
            # A result before its bias or activation is near the one after it, but not the nearest.
            others = [self._distance(partner, rival) for rival in (*tail.values(), *self._rivals(name))]
            others += [self._distance(later, values) for later in self._their_tail(partner)]
            if min(others, default=math.inf) >= distances[partner] * 0.99 and self._is_telling(
                name, partner, values, distances[partner]
            ):
                self._pair(name, partner)
            return
        is_fused = any(self._distance(other, later) <= _NEAR for later in tail.values() for other in distances)
        if self._theirs is not None and not is_fused:
            self._pair_by_place(name, list(distances), self._theirs)

    def _pair(self, name: str, partner: str) -> None:
        if name not in self.pairs and partner in self._free:
            self.pairs[name] = Pair(partner, "structure")
            del self._free[partner]

    @cached_property
    def _layouts(self) -> set[str]:
        """Those to try even where a shape fits as it is, as [1, 16, 16, 16] does: the ones that other tensors show."""
        if self._theirs is not None:
            return set(LAYOUTS[:2])
        found = set(self._votes)
        shapes = {array.shape for array in self._plain.values() if array.ndim == 4}
        for given in self._given.values():
            if len(given.values.shape) == 4 and given.values.shape not in shapes:
                batch, first, second, third = given.values.shape
                forms = {"NHWC": (batch, third, first, second), "NCHW": (batch, second, third, first)}
                found |= {layout for layout, shape in forms.items() if shape in shapes}
        return found

    def _distance(self, partner: str, values: Values) -> float:
        given = self._given[partner]
        if self._theirs is not None and given.values.is_real != values.is_real:
            return math.inf
        options = readings(given, values, self._layouts, self._theirs is None)
        return min((distance(option.values, values) for option in options), default=math.inf)

    def _candidates(self, name: str) -> list[str]:
        """The free tensors that follow the partners of what `name` is computed from, the nearest first."""
        if self._theirs is None:
            return list(self._free)
        found: dict[str, None] = {}
        front = self._anchors(name)
        for _ in range(_REACH):
            readers = [node for tensor in front for node in self._theirs.readers[tensor]]
            results = dict.fromkeys(tensor for node in readers for tensor in node.outputs)
            front = [tensor for tensor in results if tensor in self._free and tensor not in found]
            found |= dict.fromkeys(front)
        return list(found)

    def _anchors(self, name: str) -> list[str]:
        starts = self._ours.stretch(name, self.pairs)[1]
        return [self.pairs[start].partner for start in starts if start in self.pairs]

    def _tail_values(self, name: str, tensors: Mapping[str, Array]) -> dict[str, Values]:
        tail = self._ours.tail(name, also=["Shape"])
        ahead = self._runner.run(tail, tensors, self._watch)
        names = [later for node in tail for later in self._ours.results(node) if later in ahead]
        return {later: self._ours.values(later, ahead[later]) for later in names}

    def _their_tail(self, partner: str) -> list[str]:
        tail = self._theirs.tail(partner, also=["Shape"]) if self._theirs else []
        return [later for node in tail for later in node.outputs if later in self._given]

    def _rivals(self, name: str) -> list[Values]:
        """A dump has no place in a graph, so any later tensor of its size may be the one."""
        if self._theirs is not None or name not in self._plain:
            return []
        tensors, size = self._ours.tensors, self._plain[name].size
        later = [other for other in tensors[tensors.index(name) + 1 :] if other in self._plain]
        free = [other for other in later if other not in self.pairs and self._plain[other].size == size]
        return [self._ours.values(other, self._plain[other]) for other in free]

    def _is_telling(self, name: str, partner: str, values: Values, far: float) -> bool:
        """Whether the likeness is more than chance. Sizes, indices and single numbers are often alike."""
        if values.is_real and values.stored.size >= 4 and sample(values).var():
            return True
        if self._theirs is None:
            return False
        ours, theirs = self._ours.producers[name], self._theirs.producers[partner]
        return far < 1e-3 and _kind(self._ours, ours) == _kind(self._theirs, theirs)

    def _dumped_in_order(self) -> set[str]:
        """Our unpaired tensors, if there is a numbered dump for each: with or without the inputs and the weights."""
        if len(self._free) < 2 or not all(any(map(str.isdigit, name)) for name in self._free):
            return set()
        unpaired = {name for name in self._ours.tensors if name not in self.pairs}
        computed, varying = unpaired & self._ours.producers.keys(), unpaired - self._ours.steady
        choices = (computed, computed & varying, unpaired, varying)
        return next((names for names in choices if len(names) == len(self._free)), set())

    def _pair_by_place(self, name: str, partners: list[str], theirs: Wiring) -> None:
        """With the result of a like op on the same inputs, which like ops go on to read."""
        node, anchors = self._ours.producers[name], set(self._anchors(name))
        taken = {pair.partner for pair in self.pairs.values()}
        our_tail = self._ours.tail(name)
        our_end = self._ours.results(our_tail[-1])[0] if our_tail else name
        for partner in partners:
            nodes, starts = theirs.stretch(partner, taken)
            if set(starts) != anchors or _kind(theirs, nodes[-1]) != _kind(self._ours, node):
                continue
            if _work(theirs, nodes) != _work(self._ours, self._ours.stretch(name, self.pairs)[0]):
                continue
            their_tail = theirs.tail(partner)
            their_end = theirs.results(their_tail[-1])[0] if their_tail else partner
            if _next_kinds(theirs, their_end) == _next_kinds(self._ours, our_end):
                self._pair(*((name, partner) if len(our_tail) == len(their_tail) else (our_end, their_end)))
                return

    def _pair_output(self, name: str, values: Values) -> None:
        """An output must be compared even if it is nothing like its partner: with the only one left that it can be."""
        ours = [output for output in self._ours.outputs if output not in self.pairs]
        theirs = [other for other in self._free if self._theirs is None or other in self._theirs.outputs]
        fitting = [other for other in theirs if self._distance(other, values) < math.inf]
        if self._theirs is None:
            if len(fitting) == 1 and "out" in fitting[0].lower():
                self._pair(name, fitting[0])
        elif fitting:
            self._pair(name, min(fitting, key=lambda other: self._distance(other, values)))
        elif len(ours) == len(theirs):
            self._pair(name, theirs[ours.index(name)])


def _kind(wiring: Wiring, node: Node) -> str:
    family = "Shape" if only_changes_layout(node) else wiring.families[node.name]
    return _KINDRED.get(family, family)


def _work(wiring: Wiring, nodes: list[Node]) -> set[str]:
    """The kinds of op in a stretch, apart from those that converters add, drop or fuse."""
    kinds = {_kind(wiring, node) for node in nodes if wiring.varying_inputs(node)}
    return kinds - {*_TRANSPARENT, "UnaryOp", "Movement"}


def _next_kinds(wiring: Wiring, tensor: str) -> set[str]:
    kinds, waiting, seen = set(), [tensor], set()
    while waiting:
        for node in wiring.readers[waiting.pop()]:
            if _kind(wiring, node) not in _TRANSPARENT:
                kinds.add(_kind(wiring, node))
            elif node not in seen and node.op.lower() not in ("shape", "rank", "size"):
                seen.add(node)
                waiting += wiring.results(node)
    return kinds
