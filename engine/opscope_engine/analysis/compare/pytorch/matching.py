"""Partners among a module's calls. Exporters split, fold and rename them, so only values and their order count.

A tensor pairs with a call that has its values. If none has, it is either a step inside a call, and then a later
tensor agrees as things are; or it is at fault, and then a later tensor agrees once the call's result is put in.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import islice

from opscope_engine.analysis.compare.alignment.matching import EQUAL, NEAR, Matcher, is_telling
from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.alignment.readings import LAYOUTS, readings
from opscope_engine.analysis.compare.pytorch.trace import Trace
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values, converted, distance
from opscope_engine.graph import Node
from opscope_engine.graph.surgery import reads
from opscope_engine.tensors import Array

_NOISE = {"float32": 2e-5, "float16": 3e-3, "bfloat16": 2e-2, "int8": 6e-2}
"""The distance that a sound layer stays below. GELU's two forms are further apart than float32's."""

_AHEAD, _CALLS_AHEAD, _TRIED = 48, 96, 4


class CallMatcher(Matcher):
    def __init__(self, alignment: Alignment, named: Mapping[str, Pair], watch: Watch) -> None:
        inputs = alignment.wiring.net.inputs
        super().__init__(alignment, {n: pair for n, pair in named.items() if pair.by == "user" or n in inputs}, watch)
        assert isinstance(alignment.given, Trace)
        self._trace = trace = alignment.given
        self.layouts = LAYOUTS[:2] if any(self.ours.domains) else ()
        found = {self.ours.precision(self.ours.nodes), *(p for p, _ in self.ours.weight_precisions.most_common(1))}
        found |= {given.values.stored.dtype.name for given in trace.values()}
        self._noise = max(_NOISE.get(precision, 0.0) for precision in found)
        self._order = {name: at for at, name in enumerate(trace.calls)}
        self._readers: dict[str, list[str]] = defaultdict(list)
        self._sized: dict[int, list[str]] = defaultdict(list)
        for name, call in trace.calls.items():
            self._sized[trace[name].values.stored.size].append(name)
            for read in call.reads:
                self._readers[read].append(name)
        self._chosen = {pair.partner for pair in self.named.values()}

    def seek(self, name: str, values: Values) -> None:
        if name in self.named:
            self.add(name, self.named[name])
        elif name in self.ours.outputs:
            fitting = [other for other in self.leftovers() if self.distance(other, values) < math.inf]
            near = [other for other in fitting if self.distance(other, values) <= NEAR]
            self.pair_outputs([name] if near or (len(fitting) == 1 and self._has_all_outputs) else [])
            if name in self.alignment.pairs:
                return
        if name not in self.alignment.pairs and name not in self.ours.steady and is_telling(values):
            partner = self._partner(name, values) or self._finished(name, values)
            if partner and not (partner in self._trace.outputs and self._has_all_outputs):
                self.add(name, Pair(partner, "structure"))

    def leftovers(self) -> list[str]:
        return [name for name in self._trace.outputs if self._is_free(name)]

    def match(self) -> None:
        super().match()
        # Outputs of other shapes can only go by position.
        left = [name for name in self.ours.outputs if name not in self.alignment.pairs and name in self.ours.producers]
        for name, partner in zip(left, self.leftovers(), strict=True) if len(left) == len(self.leftovers()) else ():
            self.add(name, Pair(partner, "structure"))
            self.second.forget(name)

    @property
    def _has_all_outputs(self) -> bool:
        return len(self._trace.outputs) == len(self.ours.outputs)

    def _is_free(self, call: str) -> bool:
        return call not in self.alignment.taken and call not in self._chosen

    def _partner(self, name: str, values: Values) -> str:
        far, best = self._nearest(values, 0)
        if far <= EQUAL:
            return best
        if self.ours.quantised_form(name):
            return ""
        # A result before its bias or activation is near the one after it, but not the nearest.
        is_early = far <= NEAR and any(
            self.distance(best, each) < far * 0.9 for each in self.tail(name, values).values()
        )
        if far <= self._noise and not is_early:
            return best
        stretch, starts = self.ours.stretch(name, self.alignment.pairs)
        if all(self._only_moves(node) for node in stretch):
            return ""
        # A small fault may be diluted until it looks like noise, so it takes clear agreement to end here.
        if (before := self._later_error(name, values.stored, 0, True)) <= self._noise / 10:
            return ""
        calls = list(islice((call for call in self._after(starts) if self.distance(call, values) < math.inf), _TRIED))
        for call in calls:
            options = [reading.values for reading in readings(self.given[call], values, self.layouts, False)]
            for option in sorted(options, key=lambda option: distance(option, values)):
                array = converted(option, values.stored.dtype, values.quantization).stored
                if self._later_error(name, array, self._order[call] + 1, False) <= min(self._noise, before / 3):
                    return call
        # The next layer may be at fault too, and so be no witness.
        if best not in calls or far > NEAR or is_early or before <= self._noise:
            return ""
        return (
            "" if any(self.distance(best, each) < far * 0.9 for each, _ in self._ahead(name, values.stored)) else best
        )

    def _finished(self, name: str, values: Values) -> str:
        """A call whose values an earlier tensor had already: in another shape, or before a bias of zeros.

        Without a partner, the nodes that finish that call would share the blame for a fault in the next.
        """
        ours, pairs = self.ours, self.alignment.pairs
        for start in ours.stretch(name, pairs)[1]:
            if start in pairs and start in ours.producers and (call := pairs[start].partner) in self._trace.calls:
                theirs = self.given[call].values
                is_bias = ours.producers[name].op.lower() == "add" and ours.is_weighted(ours.producers[start])
                is_early = is_bias or self.alignment.theirs[start].values.shape != theirs.shape
                if is_early and theirs.is_real and theirs.shape == values.shape and distance(theirs, values) <= EQUAL:
                    return call
        return ""

    def _nearest(self, values: Values, first: int) -> tuple[float, str]:
        """Among the free calls from the `first` on."""
        far, best = math.inf, ""
        calls = [call for call in self._sized[values.stored.size] if self._order[call] >= first and self._is_free(call)]
        # Views that no tensor of ours stands for stay free for ever, and must not crowd out the calls to come.
        latest = self._order.get(next(reversed(self.alignment.taken), ""), 0)
        calls = sorted(calls, key=lambda call: abs(self._order[call] - latest))[:_CALLS_AHEAD]
        for call in sorted(calls, key=self._order.__getitem__):
            if self.given[call].values.is_real and (found := self.distance(call, values)) < far:
                far, best = found, call
                if far <= EQUAL:
                    break
        return far, best

    def _after(self, starts: list[str]) -> Iterator[str]:
        """The free calls that follow from the partners of these tensors, the nearest first."""
        anchors = [self.alignment.pairs[name].partner for name in starts if name in self.alignment.pairs]
        latest = max(anchors, key=lambda call: self._order.get(call, -1), default="")
        waiting, seen = deque([latest]), {latest}
        while waiting and len(seen) < _CALLS_AHEAD:
            for call in self._readers[waiting.popleft()]:
                if call not in seen:
                    seen.add(call)
                    if self._is_free(call):
                        waiting.append(call)
                        yield call

    def _later_error(self, name: str, array: Array, first: int, is_plain: bool) -> float:
        """How near a later tensor comes to a call. One that was put in agrees with its views, which shows nothing."""
        least = math.inf
        for values, has_work in self._ahead(name, array):
            if (has_work or is_plain) and is_telling(values):
                least = min(least, self._nearest(values, first)[0])
            if least <= self._noise / 10:
                break
        return least

    def _ahead(self, name: str, array: Array) -> Iterator[tuple[Values, bool]]:
        """What the next nodes make of these values, and whether any on the way has computed something."""
        ours, start = self.ours, self.ours.positions[self.ours.producers[name]] + 1
        nodes = list(islice((node for node in ours.nodes[start:] if not ours.steady.issuperset(node.outputs)), _AHEAD))
        written, worked = {result for node in nodes for result in node.outputs}, {name: False}
        for node in nodes:
            if sources := [worked[read] for read in reads(node) if read in worked]:
                worked |= dict.fromkeys(node.outputs, any(sources) or not self._only_moves(node))
        earlier = {read for node in nodes for read in reads(node)} - written - ours.net.constants.keys() - {name}
        inputs = {read: found for read in earlier if (found := self.second.get(read)) is not None}
        for later, result in self.second.runner.stream(nodes, {**inputs, name: array}, self.watch):
            if later in worked and hasattr(result, "dtype"):
                yield ours.values(later, result), worked[later]

    def _only_moves(self, node: Node) -> bool:
        return self.ours.is_plumbing(node) or node.op.lower() in ("transpose", "identity", "slice", "split", "concat")
