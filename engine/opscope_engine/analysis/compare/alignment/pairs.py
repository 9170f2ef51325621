"""The pairs that stand, and the other side's tensors as ours."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.readings import (
    Given,
    Reading,
    best_reading,
    misfit,
    put_back,
    readings,
    rearranged,
)
from opscope_engine.analysis.compare.cache import Lazy
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.values import Values, converted, described, same_grid
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.tensors import Array


@dataclass(frozen=True, eq=False)
class _Form:
    """How to read a partner again, so that it need not be kept."""

    like: Values
    """With our tensor's dtype and quantisation, and the shape to give the partner. It holds no memory."""
    layout: str
    kept: Reading | None
    """If a layout does not say all, as for a dump."""


class Alignment:
    """Every mapping is by our tensor's name. `other` is the other side's net, unless it has only dumps."""

    def __init__(self, ours: Run, other: Wiring | None, given: Mapping[str, Given], layout: str | None) -> None:
        self.ours, self.wiring, self.other, self.given = ours, ours.wiring, other, given
        self.pairs: dict[str, Pair] = {}
        self.taken: Counter[str] = Counter()
        """The other side's tensors that have a partner."""
        self.guesses = 0
        """How many layouts neither the shape nor the values tell."""
        self.votes = Counter([layout] * len(given) if layout else [])
        self._forms: dict[str, _Form] = {}
        self._fitting: dict[str, None] = {}
        self.theirs = Lazy(self.pairs, self._read)
        """The partners, in our layout."""
        self.second = Run(ours.runner, ours.feeds, ours.cache, Lazy(self._fitting, self._handed))
        """Our run with every partner put in, so that each result that it computes has only its own error."""

    def add(self, name: str, pair: Pair, layouts: Collection[str]) -> None:
        """`layouts` are those to try even where the shape fits as it is."""
        like, given = self._like(name, pair.partner), self.given[pair.partner]
        reading = self._best_reading(given, like, pair, layouts)
        shape = reading.values.shape
        is_kept = self.other is None or reading.is_fitted or shape != like.shape
        hollow = replace(like, stored=np.broadcast_to(np.zeros((), like.stored.dtype), shape))
        self._forms[name] = _Form(hollow, reading.layout, reading if is_kept else None)
        self.guesses += reading.is_guess
        self.restore(name, pair)

    def assume(self, name: str, array: Array) -> None:
        """Take these values for an input of which the other side has no dump."""
        values = self.wiring.values(name, array)
        self._forms[name] = _Form(values, "", Reading(values))
        self.restore(name, Pair("", "structure"))
        self.second.forget(name)

    def remove(self, name: str) -> Pair:
        """Call `second.forget` after this and `restore`."""
        pair = self.pairs.pop(name)
        self._fitting.pop(name, None)
        self.taken[pair.partner] -= 1
        if not self.taken[pair.partner]:
            del self.taken[pair.partner]
        return pair

    def restore(self, name: str, pair: Pair) -> None:
        self.pairs[name] = pair
        self.taken[pair.partner] += 1
        theirs, like = self._read(name).values, self._forms[name].like
        is_same_kind = (like.stored.dtype.kind in "OUS") == (theirs.stored.dtype.kind in "OUS")
        rank = len(self.second.shapes.get(name, self.ours.shapes.get(name, theirs.shape)))
        if like.container is not None:
            # Its elements alone, as in a dump, do not make a sequence.
            if self.given[pair.partner].values.container is not None:
                self._fitting[name] = None
        elif is_same_kind and (len(theirs.shape) == rank or self.other is not None):
            self._fitting[name] = None

    def is_fitted(self, name: str) -> bool:
        kept = self._forms[name].kept
        return kept is not None and kept.is_fitted

    def is_rounded_for_us(self, name: str) -> bool:
        """Whether our side must round the partner to take it."""
        like, theirs = self._forms[name].like, self.theirs[name].values
        if not (like.is_real and theirs.is_real) or like.container is not None:
            return False
        if like.quantization:
            return not same_grid(like, theirs)
        return not theirs.quantization and like.stored.dtype.itemsize < theirs.stored.dtype.itemsize

    def as_ours(self, name: str, array: Array) -> Values:
        """Another result for a partner in the other net, in our layout."""
        assert self.other is not None
        form = self._forms[name]
        return rearranged(self.other.values(self.pairs[name].partner, array), form.like.shape, form.layout)

    def as_theirs(self, name: str, values: Values) -> Array | None:
        """Other values for one of our tensors, as the other net stores its partner."""
        form, partner = self._forms[name], self.given[self.pairs[name].partner].values
        array = None if form.kept else put_back(values.real(), partner.shape, form.layout)
        return None if array is None else converted(Values(array), partner.stored.dtype, partner.quantization).stored

    def _read(self, name: str) -> Reading:
        form = self._forms[name]
        reading = form.kept or Reading(
            self.as_ours(name, self.given[self.pairs[name].partner].values.stored), form.layout
        )
        theirs = reading.values
        if theirs.stored.dtype != form.like.stored.dtype or form.like.is_real == theirs.is_real:
            return reading
        # Where only one side knows the scale of its integers, they are the same integers.
        return replace(reading, values=described(theirs.stored, form.like.quantization))

    def _handed(self, name: str) -> Array:
        like = self._forms[name].like
        if like.container is not None:
            return self.given[self.pairs[name].partner].values.whole
        return converted(self._read(name).values, like.stored.dtype, like.quantization).stored

    def _like(self, name: str, partner: str) -> Values:
        """Our tensor; or zeros for one that we cannot compute, so that the nodes after it can still be judged."""
        array = self.second.computed(name)
        array = self.ours.get(name) if array is None else array
        if array is None:
            info, given = self.wiring.net.tensors.get(name), self.given[partner].values.stored
            is_stated = info is not None and info.shape is not None and all(isinstance(dim, int) for dim in info.shape)
            shape = tuple(int(dim or 0) for dim in info.shape or ()) if info and is_stated else given.shape
            array = np.broadcast_to(np.zeros((), info.dtype if info and info.dtype is not None else given.dtype), shape)
        return self.wiring.values(name, array)

    def _best_reading(self, given: Given, like: Values, pair: Pair, layouts: Collection[str]) -> Reading:
        is_twin = self.other is not None and self.other.domains == self.wiring.domains
        if is_twin and pair.is_firm and pair.by == "name" and given.values.stored.dtype == like.stored.dtype:
            # Between nets of one format, another shape is a fault and not a convention.
            return Reading(given.values)
        usual = next((layout for layout, _ in self.votes.most_common(1)), "")
        options = list(readings(given, like, layouts, self.other is None))
        if not options:
            return misfit(given, like, usual)
        reading = best_reading(options, like, usual)
        if len(like.shape) == 4 and not reading.is_guess and (reading.layout or len(options) > 1):
            self.votes[reading.layout] += 1
        return reading
