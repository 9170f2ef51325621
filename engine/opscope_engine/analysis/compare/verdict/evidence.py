"""The tensors of one comparison, and the case that each pair makes."""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from opscope_engine.analysis.compare.alignment.pairs import Alignment
from opscope_engine.analysis.compare.options import PRECISIONS, Options
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES
from opscope_engine.analysis.compare.values import Values, fits_float16, same_grid
from opscope_engine.analysis.compare.verdict.cases import Case, Part
from opscope_engine.analysis.compare.verdict.limits import TOLERANCES, Rule, is_rounded
from opscope_engine.analysis.compare.verdict.results import Result, Standard, compare_results
from opscope_engine.graph import Node, Path

_GELU_FORMS = 5e-4
"""GELU by erf and by tanh are at most this far apart, and converters that fuse it take one for the other."""


class Evidence:
    """Every mapping is by our tensor's name. `their_runner` can run parts of the other side's net."""

    def __init__(
        self,
        alignment: Alignment,
        options: Options,
        standard: Standard,
        their_runner: Runner | None,
        runs_on: str | None,
    ) -> None:
        self.alignment, self.options, self.standard = alignment, options, standard
        self.their_runner, self.runs_on = their_runner, runs_on
        self.wiring, self.other, self.pairs = alignment.wiring, alignment.other, alignment.pairs
        self.theirs, self.second = alignment.theirs, alignment.second
        self.ours, self.runner, self.feeds = alignment.ours, alignment.ours.runner, alignment.ours.feeds
        self.causes: dict[str, str] = {}
        """For each input that the other side seems to have been fed otherwise, how."""
        self.inner: dict[tuple[Path, str], Evidence] = {}
        """For each suspect inside a body, by its path and tensor: the evidence in there."""

    def case(self, tensor: str, watch: Watch, run: Run | None = None) -> Case | None:
        """For a pair, from the partners that are put into `run`, or from all. `None` if we cannot compute it."""
        known: Container[str] = self.pairs if run is None else run.put
        taken = self.alignment.taken if run is None else {self.pairs[name].partner for name in run.put}
        run = self.second if run is None else run
        if (array := run.computed(tensor)) is None:
            return None
        nodes, starts = self.wiring.stretch(tensor, known)
        inputs = {name: run[name] for name in starts if name in run}
        inputs |= {name: self.feeds[name] for name in self._fed_constants}
        ours = Part(self.runner, nodes, inputs, tensor, partial(self.wiring.values, tensor))
        ends = {
            name: (self.wiring.values(name, inputs[name]), self.theirs[name].values)
            for name in starts
            if name in known and name in inputs
        }
        their_nodes, their_starts = self.their_stretch(tensor, list(ends), taken)
        result, theirs = ours.read(array), self.theirs[tensor].values
        rule = self._rule(tensor, nodes, their_nodes, {**ends, tensor: (result, theirs)})
        rounded = [name for name in ends if self.alignment.is_rounded_for_us(name)]
        other = self._their_part(tensor, their_nodes, their_starts)
        if other and rounded:
            # Our rounding of an input is not the op's error, so the other side gets the rounded values too.
            put = {name: self.alignment.as_theirs(name, ends[name][0]) for name in rounded}
            instead = {self.pairs[name].partner: array for name, array in put.items() if array is not None}
            if (again := other.run(instead, watch)) is not None:
                other, theirs = replace(other, inputs={**other.inputs, **instead}), again
                rounded = [name for name in rounded if put[name] is None or ends[name][1].quantization]
        rounded += [name for name, (_, dump) in ends.items() if self.other is None and dump.resolution]
        blurs = {name: max(side.step for side in ends[name]) for name in rounded}
        return Case(ours, other, result, theirs, blurs, rule)

    def their_stretch(self, tensor: str, starts: Sequence[str], taken: Container[str]) -> tuple[list[Node], list[str]]:
        """The other net's nodes for our stretch, which has these paired `starts`; and what they start from."""
        partner = self.pairs[tensor].partner
        if self.other is None or any(self.pairs[name].partner == partner for name in starts):
            return [], [partner]
        return self.other.stretch(partner, taken)

    def results(self, run: Run) -> tuple[Result, ...]:
        names = [name for name in self.wiring.outputs if name in self.pairs and name in run]
        ours = {name: self.wiring.values(name, run[name]) for name in names}
        # Dumps show their arithmetic only in their values.
        shown = self.theirs if self.other is None else names
        # Draws that the run has taken from the other side excuse no difference.
        origins = {
            name: replace(origin, is_random=any(map(self.wiring.draws, self.wiring.stretch(name, run.put)[0])))
            for name, origin in self.standard.origins.items()
            if origin.is_random
        }
        standard = replace(self.standard, origins={**self.standard.origins, **origins})
        return compare_results(ours, {name: self.theirs[name].values for name in shown}, standard)

    @cached_property
    def rescaled(self) -> set[str]:
        """The few tensors with another scale, in two nets of one format that agree on the scales of the rest."""
        if self.other is None or self.other is self.wiring or self.other.domains != self.wiring.domains:
            return set()
        agree: dict[str, bool] = {}
        for name in self.pairs:
            if name in self.wiring.quantizations and (array := self.second.computed(name)) is not None:
                sides = self.wiring.values(name, array), self.theirs[name].values
                agree |= {name: same_grid(*sides)} if all(side.quantization for side in sides) else {}
        differing = {name for name, agrees in agree.items() if not agrees}
        return differing if len(differing) <= len(agree) / 3 else set()

    @cached_property
    def _fed_constants(self) -> list[str]:
        return [name for name in self.feeds if name in self.wiring.net.constants]

    def _their_part(self, tensor: str, nodes: list[Node], starts: list[str]) -> Part | None:
        given, runner = self.alignment.given, self.their_runner
        if runner is None or runner.wiring is self.wiring or self.alignment.is_fitted(tensor):
            return None
        inputs = {name: given[name].values.whole for name in starts if name in given}
        inputs |= {name: self.feeds[name] for name in self._fed_constants if name in runner.wiring.net.constants}
        return Part(runner, nodes, inputs, self.pairs[tensor].partner, partial(self.alignment.as_ours, tensor))

    def _rule(
        self, tensor: str, nodes: list[Node], their_nodes: list[Node], ends: dict[str, tuple[Values, Values]]
    ) -> Rule:
        """Quantisation that both sides share calls for no wider limits."""
        ours = self.wiring.precision(nodes)
        has_weights = any(map(self.wiring.has_weights, nodes))
        if self.other is None:
            theirs = "float16" if any(_is_halved(*end) for end in ends.values()) else ours
        else:
            theirs = self.other.precision(their_nodes)
            has_weights = has_weights or any(map(self.other.has_weights, their_nodes))
        is_fitted = any(map(self.alignment.is_fitted, ends))
        found = [self.options.precision or "float32", *(side for side in (ours, theirs) if side != "int8")]
        if (ours == "int8") != (theirs == "int8") or is_fitted or any(_is_requantised(*end) for end in ends.values()):
            found.append("int8")
        precision = max([*found, *(self._weight_precisions if has_weights else ())], key=PRECISIONS.index)
        families = frozenset(self.wiring.families[node.name] for node in nodes)
        is_hidden = self.other is None or is_fitted or self.options.precision == "int8"
        ops = [{node.op for node in side} for side in (nodes, their_nodes)]
        is_approximated = self.other is not None and ops[0] != ops[1] and any(map(_is_gelu, (*nodes, *their_nodes)))
        slack = _GELU_FORMS if is_approximated and self.options.tolerance is None else 0.0
        rounds = is_rounded(ends[tensor][0], families)
        return Rule(precision, self._tolerance(precision), families, rounds, is_hidden, slack)

    @cached_property
    def _weight_precisions(self) -> set[str]:
        """Those of both nets, if a converter has rounded the weights of one."""
        if self.other is None or self.other is self.wiring:
            return set()
        counts = [side.weight_precisions.most_common(1) for side in (self.wiring, self.other)]
        found = {precision for count in counts for precision, _ in count}
        # Within one format, a weight or two that differ in this are changed weights.
        is_whole_net = self.other.domains != self.wiring.domains or all(n >= 4 for c in counts for _, n in c)
        return found if len(found) > 1 and is_whole_net else set()

    def _tolerance(self, precision: str) -> float:
        if self.options.tolerance is not None:
            return self.options.tolerance
        runtime = RUNTIMES.get(self.runs_on or "")
        return max(TOLERANCES[precision], runtime.tolerance or 0.0 if runtime else 0.0)


def _is_gelu(node: Node) -> bool:
    return "gelu" in f"{node.op} {node.attrs.get('opType', '')}".lower()


def _is_requantised(ours: Values, theirs: Values) -> bool:
    return ours.is_real and theirs.is_real and not same_grid(ours, theirs)


def _is_halved(ours: Values, theirs: Values) -> bool:
    """Whether a dump is float16, or was before it was widened."""
    if theirs.quantization is not None or not theirs.is_real or ours.quantization is not None:
        return False
    return theirs.stored.dtype == np.float16 or fits_float16(theirs.stored)
