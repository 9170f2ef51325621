"""Partners among dumps, which have no place in a graph: by name, by their values, or in order."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from opscope_engine.analysis.compare.alignment.matching import EQUAL, NEAR, Matcher, is_telling
from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.alignment.shortlist import Shortlist
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values

_SEARCHED = 64
"""How many dumps or later tensors are tried for one tensor, in their order."""


class DumpMatcher(Matcher):
    def __init__(self, alignment: Alignment, named: Mapping[str, Pair], watch: Watch) -> None:
        super().__init__(alignment, named, watch)
        taken = {pair.partner for pair in named.values()}
        self._free = dict.fromkeys(name for name in self.given if name not in taken)
        self._series = self._dumped_in_order()
        self._later: dict[int, dict[str, None]] = defaultdict(dict)
        """By size, our tensors that have no name to go by and are still to come."""
        for name in self.ours.tensors:
            if name not in named and name in alignment.ours.shapes:
                self._later[math.prod(alignment.ours.shapes[name])][name] = None
        self.layouts = self._shown_layouts()
        self._shortlists: dict[object, Shortlist] = {}

    def seek(self, name: str, values: Values) -> None:
        self._later[values.stored.size].pop(name, None)
        if name in self.named:
            self._follow_name(name, values, self.named[name])
            return
        distances = {}
        for partner in self._candidates(values):
            if (far := self.distance(partner, values)) < math.inf:
                distances[partner] = far
            if far <= EQUAL or (self._series and len(distances) >= _SEARCHED):
                break
        if not distances:
            return
        partner = min(distances, key=distances.__getitem__)
        if name in self._series and (expected := next(iter(self._free))) in distances:
            # The device may have run two branches in the other order.
            is_swapped = distances[partner] < min(NEAR, distances[expected]) / 10
            self.add(name, Pair(partner if is_swapped else expected, "structure"))
        elif (
            distances[partner] <= NEAR
            and is_telling(values)
            and self._is_nearest(name, values, partner, distances[partner])
        ):
            self.add(name, Pair(partner, "structure"))

    def add(self, name: str, pair: Pair) -> None:
        super().add(name, pair)
        self._free.pop(pair.partner, None)
        for shortlist in self._shortlists.values():
            shortlist.take(pair.partner)

    def leftovers(self) -> list[str]:
        return list(self._free)

    def _candidates(self, values: Values) -> Iterable[str]:
        if self._series:
            return self._free
        if not is_telling(values):
            return ()
        if (key := (values.shape, values.stored.dtype)) not in self._shortlists:
            self._shortlists[key] = Shortlist(self.given, self._free, values, self.layouts)
        return self._shortlists[key].nearest(values)

    def _follow_name(self, name: str, values: Values, pair: Pair) -> None:
        """A device that fuses an activation dumps its result under the name of the layer before."""
        far = self.distance(pair.partner, values)
        if pair.by == "name" and 1e-4 < far < math.inf:
            distances = {later: self.distance(pair.partner, each) for later, each in self.tail(name, values).items()}
            fused = min(distances, key=distances.__getitem__, default="")
            if fused and distances[fused] < min(far / 4, NEAR):
                self.named.setdefault(fused, replace(pair, by="structure"))
                return
        self.add(name, pair)

    def _is_nearest(self, name: str, values: Values, partner: str, far: float) -> bool:
        """A result before its bias or activation is near the one after it, but not the nearest."""
        if far <= EQUAL:
            return True
        later = [other for other, _ in zip(self._later[values.stored.size], range(_SEARCHED), strict=False)]
        rivals = [
            *self.tail(name, values).values(),
            *(self.ours.values(each, self.alignment.ours[each]) for each in later),
        ]
        return all(self.distance(partner, rival) >= far * 0.99 for rival in rivals)

    def _shown_layouts(self) -> set[str]:
        found = set(self.alignment.votes)
        shapes = {shape for shape in self.alignment.ours.shapes.values() if len(shape) == 4}
        for given in self.given.values():
            if len(given.values.shape) == 4 and given.values.shape not in shapes:
                batch, first, second, third = given.values.shape
                forms = {"NHWC": (batch, third, first, second), "NCHW": (batch, second, third, first)}
                found |= {layout for layout, shape in forms.items() if shape in shapes}
        return found

    def _dumped_in_order(self) -> set[str]:
        """Our unpaired tensors, if there is a numbered dump for each: with or without the inputs and the weights."""
        if len(self._free) < 2 or not all(any(map(str.isdigit, name)) for name in self._free):
            return set()
        unpaired = {name for name in self.ours.tensors if name not in self.named}
        computed, varying = unpaired & self.ours.producers.keys(), unpaired - self.ours.steady
        choices = (computed, computed & varying, unpaired, varying)
        return next((names for names in choices if len(names) == len(self._free)), set())
