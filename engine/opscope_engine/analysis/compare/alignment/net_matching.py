"""Partners in a net that is wired otherwise. A name is only a hint, since converters fuse and move ops under it.

A pair stands if its values agree. If they do not, it stands if our next layer agrees with the other side's once the
partner is put in, and not before; or if a like op in the same place leaves no other reading.
"""

import heapq
import math
from collections import deque
from collections.abc import Container, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opscope_engine.analysis.compare.alignment.matching import EQUAL, NEAR, Matcher, is_telling
from opscope_engine.analysis.compare.alignment.naming import Pair
from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.alignment.readings import LAYOUTS, readings
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values, converted, distance, sample
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.graph import Node
from opscope_engine.graph.surgery import reads
from opscope_engine.tensors import Array

_NOISE = 2e-4
"""The distance that float32 arithmetic in another order stays below."""

_REACH = 160
"""How many tensors are searched from one place, in either net."""

_TRIED = 6
_UNROLLED = 64
"""How many layers of the other net may stand for a recurrent op or a body."""

_KINDRED = {"MatMul": "Convolution", "Reduction": "Pooling"}


class _Place(NamedTuple):
    """Where one of our tensors lies: after the latest pair that it is computed from."""

    rank: tuple[bool, int] = (False, -2)
    anchor: str = ""
    """That pair's tensor on the other side."""
    layers: int = 0
    """How many ops with weights come after it."""
    slack: int = 1
    has_work: bool = False
    """Whether more than plumbing comes after it."""


class NetMatcher(Matcher):
    layouts = LAYOUTS[:2]

    def __init__(self, alignment: Alignment, named: Mapping[str, Pair], watch: Watch) -> None:
        super().__init__(alignment, named, watch)
        assert alignment.other is not None
        self._theirs = alignment.other
        self._places: dict[str, _Place] = {}
        self._due: dict[str, Pair] = {}
        self._hinted = {pair.partner for pair in named.values()}
        self._reserved = {pair.partner for pair in named.values() if pair.is_firm}
        self._has_all_outputs = len(self._theirs.outputs) == len(self.ours.outputs)
        self._unscaled = {node.outputs[0] for name in self.ours.producers for node in self.ours.rescaling(name)[:-1]}
        """Floats that still hold a layer's integer sums. Only a name can tell their partner."""
        self._rounds = self.ours.rounds or self._theirs.rounds

    def seek(self, name: str, values: Values) -> None:
        node, named = self.ours.producers[name], self._due.get(name) or self.named.get(name)
        place = self._places[name] = self._place_after(node)
        if named and (named.is_firm or name in self._due or self.ours.draws(node)):
            self.add(name, replace(named, is_firm=named.is_firm or self.ours.draws(node)))
            return
        hint = named.partner if named and self._is_free(named.partner, name) else ""
        if hint and self.distance(hint, values) <= EQUAL:
            self._settle(name, values, hint)
        elif name not in self.ours.steady:
            self._search(name, values, place, hint)
        if name in self.ours.outputs and name not in self.alignment.pairs and self._has_all_outputs:
            fitting = [other for other in self.leftovers() if self.distance(other, values) < math.inf]
            self.pair_outputs([name] if len(fitting) == 1 else [])

    def add(self, name: str, pair: Pair) -> None:
        super().add(name, replace(pair, is_firm=True) if name in self.ours.outputs else pair)
        if name not in self.ours.steady:
            producer = self._theirs.producers.get(pair.partner)
            position = self._theirs.positions[producer] if producer else -1
            self._places[name] = _Place((self.given[pair.partner].values.is_real, position), pair.partner)

    def leftovers(self) -> list[str]:
        taken = self.alignment.taken
        return [
            name
            for name in self._theirs.outputs
            if name in self.given and name not in taken and name not in self._reserved
        ]

    def match(self) -> None:
        super().match()
        # Outputs of other shapes, as when more boxes are kept, can only go by position.
        left = [name for name in self.ours.outputs if name not in self.alignment.pairs and name in self.ours.producers]
        if len(left) == len(self.leftovers()):
            for name, partner in zip(left, self.leftovers(), strict=True):
                self.add(name, Pair(partner, "structure"))
                self.second.forget(name)

    def _search(self, name: str, values: Values, place: _Place, hint: str) -> None:
        depths = self._downstream(place.anchor, place.layers + place.slack)
        distances: dict[str, float] = {}
        for partner in dict.fromkeys([hint, *depths]):
            # An output that is kept for one of ours may still be the nearest, and then no other is the partner.
            is_open = self._is_free(partner, name) or partner in self._theirs.outputs
            if partner and is_open and (far := self.distance(partner, values)) < math.inf:
                distances[partner] = far
                if far <= EQUAL:
                    break
        best = min(distances, key=lambda other: distances[other] / (2 if other == hint else 1), default="")
        far = distances.get(best, math.inf)
        if far <= (NEAR if self._rounds else _NOISE) and not self._is_free(best, name):
            return
        if far <= EQUAL:
            if self._is_more_than_chance(name, values, best, hint):
                self._settle(name, values, best)
            return
        if not (hint or (place.has_work and name not in self._unscaled)):
            return
        in_place = [other for other in distances if other == hint or depths.get(other) == place.layers]
        in_place = [other for other in in_place if self._is_free(other, name)]
        tail = self.tail(name, values) if distances and not self.ours.quantised_form(name) else {}
        for later in tail.values():
            # A result before its bias or activation is near the one after it, but not the nearest.
            if any(self.distance(other, later) < min(far * 0.9, NEAR) for other in dict.fromkeys([best, *in_place])):
                return
        is_near = far <= _NOISE or (self._rounds and far <= NEAR and best in in_place)
        if is_near and self._is_more_than_chance(name, values, best, hint):
            self._settle(name, values, best)
        else:
            self._seek_faulty(name, values, place, hint, in_place)

    def _seek_faulty(self, name: str, values: Values, place: _Place, hint: str, in_place: list[str]) -> None:
        # If the other side has dropped our op, its input is the partner.
        is_dropped = place.anchor and not place.layers and self.distance(place.anchor, values) < math.inf
        in_place = self._before_joins(name, in_place, hint)
        tried = [*in_place[:_TRIED], *([place.anchor] if is_dropped else [])]
        if not (tried or hint):
            return
        witness = _Witness(self, name, place)
        # Slices of a wrongly joined tensor are equal to other slices, so the same op under one name needs the layer.
        is_same_op = bool(hint) and self._theirs.producers[hint].op == self.ours.producers[name].op
        before = witness.error(values.stored, is_plain=not is_same_op)
        if before <= _NOISE:
            return
        trials = [
            (witness.error(array), partner, array) for partner in tried for array in self._handed(partner, values)
        ]
        least = min((error for error, _, _ in trials), default=math.inf)
        if least <= min(before / 2, NEAR):
            error, partner, array = next(trial for trial in trials if trial[0] <= 2 * least + EQUAL)
            # The partner may be the result of the bias or activation that follows, and then does as well there.
            tail = [] if self.ours.quantised_form(name) else self.ours.tail(name)
            later = [node.outputs[0] for node in tail if not self.ours.is_plumbing(node)]
            if all(witness.error(array, at=each) > error + EQUAL for each in later):
                self._settle(name, values, partner)
        elif before > (NEAR if self._rounds else _NOISE):
            alike = [other for other in dict.fromkeys([hint, *in_place]) if other and self._is_alike(name, other)]
            if hint in alike or len(alike) == 1:
                self._settle(name, values, alike[0])

    def _before_joins(self, name: str, partners: list[str], hint: str) -> list[str]:
        """Leaves out those that join more branches than ours does, as a residual sum, if there are others."""
        counts = {partner: _branches(self._theirs, partner, self.alignment.taken) for partner in partners}
        if len(set(counts.values())) < 2:
            return partners
        most = max(_branches(self.ours, name, self.alignment.pairs), min(counts.values()))
        return [partner for partner in partners if counts[partner] <= most or partner == hint]

    def _settle(self, name: str, values: Values, partner: str) -> None:
        """Where one side quantises the tensor at once, the pair is after that, unless its clipping is an activation."""
        our_form, their_form = self.ours.quantised_form(name), self._theirs.quantised_form(partner)
        pair = Pair(partner, "name" if name == partner else "structure", is_firm=False)
        if their_form and not our_form and self._is_free(their_form, name):
            if not _is_clamped(values, next(iter(self.tail(name, values).values()), None)):
                pair = replace(pair, partner=their_form)
        elif our_form and not their_form and our_form not in self.named:
            later = next((node.outputs[0] for node in self._theirs.tail(partner)), "")
            is_clamped = self._is_free(later, name) and _is_clamped(
                self.given[partner].values, self.given[later].values
            )
            self._due[our_form] = Pair(later, "structure", is_firm=False) if is_clamped else pair
            self._reserved.add(self._due[our_form].partner)
            if not is_clamped:
                return
        self.add(name, pair)

    def _place_after(self, node: Node) -> _Place:
        places = [self._places[name] for name in reads(node) if name in self._places and name not in self.ours.steady]
        place = max(places, key=lambda each: (each.rank, each.layers), default=_Place())
        is_unrolled = self.ours.families[node.name] in ("Recurrent", "Control")
        return place._replace(
            layers=place.layers + self.ours.is_weighted(node),
            slack=_UNROLLED if is_unrolled else place.slack,
            has_work=place.has_work or not self.ours.is_plumbing(node),
        )

    def _downstream(self, anchor: str, layers: int) -> dict[str, int]:
        """The other side's tensors after one, in run order, each with the number of layers on the way."""
        theirs = self._theirs
        # Several reshapes of one tensor are equal, so the pair may be on a side branch.
        for _ in range(_TRIED):
            node = theirs.producers.get(anchor)
            if node and (theirs.is_plumbing(node) or node.op.lower() in ("transpose", "pack", "unpack")):
                anchor = next(iter(theirs.varying_inputs(node)), anchor)
        # In run order, so that the longest way counts: a dynamic quantiser's scale goes round the layer.
        depths = {anchor: 0}
        waiting = [theirs.positions[node] for node in theirs.readers[anchor][:_REACH]]
        while waiting and len(depths) < _REACH:
            node = theirs.nodes[heapq.heappop(waiting)]
            depth = max(depths.get(name, 0) for name in reads(node)) + theirs.is_weighted(node)
            for name in (name for name in node.outputs if name and name not in depths):
                depths[name] = depth
                for reader in theirs.readers[name][:_REACH] if depth <= layers else ():
                    heapq.heappush(waiting, theirs.positions[reader])
        return {name: depth for name, depth in depths.items() if name in self.given and depth <= layers}

    def _is_free(self, partner: str, name: str) -> bool:
        is_kept_for_output = self._has_all_outputs and partner in self._theirs.outputs and name not in self.ours.outputs
        is_taken = partner in self.alignment.taken or partner in self._reserved
        return partner in self.given and not is_taken and not is_kept_for_output

    def _is_more_than_chance(self, name: str, values: Values, partner: str, hint: str) -> bool:
        if partner == hint or is_telling(values):
            return True
        producer = self._theirs.producers.get(partner)
        is_spoken_for = producer is None or partner in self._hinted
        return not is_spoken_for and _kind(self.ours, self.ours.producers[name]) == _kind(self._theirs, producer)

    def _is_alike(self, name: str, partner: str) -> bool:
        """Whether both come from a like op, and as many nodes follow that may be fused."""
        producer = self._theirs.producers.get(partner)
        tails = [
            sum(not side.is_plumbing(node) for node in side.tail(tensor))
            for side, tensor in ((self.ours, name), (self._theirs, partner))
        ]
        return tails[0] == tails[1] and _kind(self.ours, self.ours.producers[name]) == _kind(self._theirs, producer)

    def _handed(self, partner: str, like: Values) -> list[Array]:
        """A partner as our tensor, in each layout that it may have, the nearest first."""
        options = [reading.values for reading in readings(self.given[partner], like, self.layouts, False)]
        options.sort(key=lambda option: distance(option, like))
        return [converted(option, like.stored.dtype, like.quantization).stored for option in options]


class _Witness:
    """Our nodes from a tensor to the end of the next layer, or to an output."""

    def __init__(self, matcher: NetMatcher, name: str, place: _Place) -> None:
        self._matcher, self._name = matcher, name
        ours, second = matcher.ours, matcher.second
        end, way = self._way(ours, name)
        if way and (rescaling := ours.rescaling(end)):
            end, way = rescaling[-1].outputs[0], way + rescaling
        self._ends = (
            {end, *(result for node in ours.tail(end, also=["Shape"]) for result in node.outputs)} if way else set()
        )
        way += ours.tail(end, also=["Shape"]) if way else []
        self._way_results = {result for node in way for result in node.outputs}
        self._inputs: dict[str, Array] = {}
        nodes = set(way)
        waiting = [read for node in way for read in reads(node)]
        while waiting:
            read = waiting.pop()
            producer = ours.producers.get(read)
            if read == name or read in self._inputs or producer in nodes or read in ours.net.constants:
                continue
            if producer and read not in second.shapes and len(nodes) < _REACH:
                nodes.add(producer)
                waiting += reads(producer)
            # A branch that is far from its turn comes from the plain run.
            elif (array := (second if read in second.shapes else matcher.alignment.ours).get(read)) is not None:
                self._inputs[read] = array
        self._nodes = sorted(nodes, key=ours.positions.__getitem__)
        depths = matcher._downstream(place.anchor, place.layers + place.slack + 1)
        named = [matcher.named[each].partner for each in self._ends if each in matcher.named]
        layers = place.layers + any(map(ours.is_weighted, way))
        self._partners = [*named, *(other for other, depth in depths.items() if depth >= layers - 1)]

    def error(self, array: Array, at: str = "", is_plain: bool = False) -> float:
        """How near to a tensor of the other side the layer comes, from these values here or `at` a later tensor.

        With nothing put in, any tensor on the way may show that the mismatch vanishes.
        """
        matcher, nearest = self._matcher, math.inf
        inputs = {**self._inputs, self._name: array, at: array}
        for result, computed in matcher.second.runner.stream(self._nodes, inputs, matcher.watch):
            values = matcher.ours.values(result, array if result == at else computed)
            is_end = result in self._ends
            if is_end or (is_plain and result in self._way_results and is_telling(values)):
                for partner in self._partners:
                    if (far := matcher.distance(partner, values)) <= EQUAL:
                        return far
                    nearest = min(nearest, far) if is_end else nearest
        return nearest

    @staticmethod
    def _way(ours: Wiring, name: str) -> tuple[str, list[Node]]:
        ways: dict[str, list[Node]] = {name: []}
        waiting = deque([name])
        while waiting and len(ways) < _REACH:
            tensor = waiting.popleft()
            if ways[tensor] and (tensor in ours.outputs or ours.is_weighted(ways[tensor][-1])):
                return tensor, ways[tensor]
            for node in ours.readers[tensor]:
                if node.op.lower() not in ("shape", "size", "rank"):
                    found = [result for result in ours.results(node) if result not in ways]
                    ways |= {result: [*ways[tensor], node] for result in found}
                    waiting += found
        last = next(reversed(ways))
        return last, ways[last]


def _branches(wiring: Wiring, tensor: str, paired: Container[str]) -> int:
    """From how many paired tensors values flow into one."""
    read = {name for node in wiring.carriers(tensor, paired) for name in wiring.carried_by(node)}
    return sum(name in paired and name not in wiring.steady for name in read)


def _kind(wiring: Wiring, node: Node | None) -> str:
    family = "" if node is None else "Shape" if wiring.is_plumbing(node) else wiring.families[node.name]
    return _KINDRED.get(family, family)


def _is_clamped(before: Values, after: Values | None) -> bool:
    """Whether one tensor is the other after a ReLU or a clip."""
    if after is None or after.shape != before.shape or not after.stored.size:
        return False
    free, bound = sample(before), sample(after)
    return np.array_equal(free.clip(bound.min(), bound.max()), bound) and not np.array_equal(free, bound)
