"""The tensors of one comparison: our run, the other side's, and our nodes run again on the other side's inputs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from opscope_engine.analysis.compare.alignment.matching import Matcher
from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.readings import Reading
from opscope_engine.analysis.compare.options import PRECISIONS, Options
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES
from opscope_engine.analysis.compare.values import Values, converted, described, fits_float16, same_grid
from opscope_engine.analysis.compare.verdict.judging import Case
from opscope_engine.analysis.compare.verdict.limits import TOLERANCES, Rule, is_rounded
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.graph import Node
from opscope_engine.tensors import Array


@dataclass(eq=False)
class Evidence:
    """Every mapping is by our tensor's name."""

    runner: Runner
    options: Options
    other: Wiring | None
    runs_on: str | None
    feeds: Mapping[str, Array]
    ours: Mapping[str, Array]
    pairs: dict[str, Pair]
    theirs: dict[str, Reading] = field(default_factory=dict)
    own: dict[str, Array] = field(default_factory=dict)
    handed: dict[str, Array] = field(default_factory=dict)
    """What later nodes read in the second run: the other side's tensor in our form, or else the own result."""
    failures: dict[str, str] = field(default_factory=dict)
    """By node, in the second run."""

    def collect(self, matcher: Matcher, watch: Watch) -> None:
        """The second run."""
        wiring = self.runner.wiring
        self._take(wiring.net.inputs, self.feeds, matcher)
        for done, node in enumerate(wiring.nodes):
            watch.tell("own errors", done, len(wiring.nodes))
            outputs, failure = self.runner.attempt(node, self.handed, watch)
            if failure:
                self.failures[node.name] = failure
            self._take(wiring.results(node), outputs, matcher)

    def case(self, tensor: str, result: Array, tensors: Mapping[str, Array], known: Collection[str]) -> Case:
        """For a paired tensor that was computed from the `known` ones, which have the other side's values."""
        wiring = self.runner.wiring
        nodes, starts = wiring.stretch(tensor, known)
        inputs = {name: tensors[name] for name in (*starts, *self.feeds) if name in tensors}
        ours, theirs = wiring.values(tensor, result), self.theirs[tensor].values
        ends = {
            name: (wiring.values(name, tensors[name]), self.theirs[name].values) for name in starts if name in known
        }
        blurs = {
            name: max(mine.step, other.step)
            for name, (mine, other) in ends.items()
            if _is_requantised(mine, other) or (self.other is None and other.resolution)
        }
        precision = self._precision(tensor, nodes, known, [*ends.values(), (ours, theirs)])
        if any(self.theirs[name].is_fitted for name in (*ends, tensor)):
            precision = "int8"
        families = frozenset(wiring.families[node.name] for node in nodes)
        rule = Rule(precision, self._tolerance(precision), families, is_rounded(ours, families))
        return Case(nodes, inputs, blurs, tensor, ours, theirs, rule)

    @property
    def guesses(self) -> int:
        return sum(reading.is_guess for reading in self.theirs.values())

    @cached_property
    def rescaled(self) -> set[str]:
        """The few tensors with another scale, in two nets of one format that agree on the scales of the rest."""
        wiring = self.runner.wiring
        if self.other is None or self.other.domains != wiring.domains:
            return set()
        sides = {
            name: (wiring.values(name, self.own[name]), self.theirs[name].values)
            for name in self.own.keys() & self.theirs
        }
        quantised = {name: pair for name, pair in sides.items() if all(side.quantization for side in pair)}
        differing = {name for name, pair in quantised.items() if not same_grid(*pair)}
        return differing if len(differing) <= len(quantised) / 3 else set()

    def _take(self, names: Collection[str], results: Mapping[str, Array], matcher: Matcher) -> None:
        wiring = self.runner.wiring
        self.own |= results
        self.handed |= results
        for name in names:
            if name in results:
                matcher.seek(name, self.handed)
            if name not in self.pairs:
                continue
            model = self.own.get(name, self.ours.get(name))
            like = wiring.values(name, self._stand_in(name, matcher) if model is None else model)
            self.theirs[name] = _on_our_scale(matcher.read(name, like), like)
            theirs = self.theirs[name].values
            is_same_kind = (like.stored.dtype.kind in "OUS") == (theirs.stored.dtype.kind in "OUS")
            if is_same_kind and (len(theirs.shape) == len(like.shape) or self.other is not None):
                self.handed[name] = converted(theirs, like.stored.dtype, like.quantization).stored

    def _stand_in(self, name: str, matcher: Matcher) -> Array:
        """Zeros for a tensor that we cannot compute, so that the nodes after it can still be judged."""
        info, given = self.runner.wiring.net.tensors.get(name), matcher.partner(name).stored
        is_stated = info is not None and info.shape is not None and all(isinstance(dim, int) for dim in info.shape)
        shape = tuple(int(dim or 0) for dim in info.shape or ()) if info and is_stated else given.shape
        return np.broadcast_to(np.zeros((), info.dtype if info and info.dtype is not None else given.dtype), shape)

    def _precision(
        self, tensor: str, nodes: list[Node], known: Collection[str], ends: list[tuple[Values, Values]]
    ) -> str:
        """Quantisation that both sides share calls for no wider limits."""
        ours = self.runner.wiring.precision(nodes)
        has_weights = any(map(self.runner.wiring.has_weights, nodes))
        if self.other is self.runner.wiring:
            theirs = ours
        elif self.other is None:
            theirs = "float16" if any(_is_halved(*end) for end in ends) else ours
        else:
            taken = {self.pairs[name].partner for name in known}
            their_nodes, _ = self.other.stretch(self.pairs[tensor].partner, taken)
            theirs = self.other.precision(their_nodes)
            has_weights = has_weights or any(map(self.other.has_weights, their_nodes))
        found = [self.options.precision or "float32", *(side for side in (ours, theirs) if side != "int8")]
        if (ours == "int8") != (theirs == "int8") or any(_is_requantised(*end) for end in ends):
            found.append("int8")
        if has_weights:
            found += self._weight_precisions
        return max(found, key=PRECISIONS.index)

    @cached_property
    def _weight_precisions(self) -> set[str]:
        """Those of both nets, if a converter has rounded the weights of one."""
        if self.other is None or self.other is self.runner.wiring:
            return set()
        counts = [side.weight_precisions.most_common(1) for side in (self.runner.wiring, self.other)]
        found = {precision for count in counts for precision, _ in count}
        # Within one format, a weight or two that differ in this are changed weights.
        is_whole_net = self.other.domains != self.runner.wiring.domains or all(n >= 4 for c in counts for _, n in c)
        return found if len(found) > 1 and is_whole_net else set()

    def _tolerance(self, precision: str) -> float:
        if self.options.tolerance is not None:
            return self.options.tolerance
        runtime = RUNTIMES.get(self.runs_on or "")
        return max(TOLERANCES[precision], runtime.tolerance or 0.0 if runtime else 0.0)


def _on_our_scale(reading: Reading, ours: Values) -> Reading:
    """Where only one side knows the scale of its integers, they are the same integers."""
    theirs = reading.values
    if theirs.stored.dtype != ours.stored.dtype or ours.is_real == theirs.is_real:
        return reading
    return replace(reading, values=described(theirs.stored, ours.quantization))


def _is_requantised(ours: Values, theirs: Values) -> bool:
    return ours.is_real and theirs.is_real and not same_grid(ours, theirs)


def _is_halved(ours: Values, theirs: Values) -> bool:
    """Whether a dump is float16, or was before it was widened."""
    if theirs.quantization is not None or not theirs.is_real or ours.quantization is not None:
        return False
    return theirs.stored.dtype == np.float16 or fits_float16(theirs.stored)
