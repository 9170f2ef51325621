"""The remedies that a user has tried on a study, each with the quality that it gave."""

from dataclasses import dataclass

from opscope_engine.analysis.quantisation.evaluator import judged
from opscope_engine.analysis.quantisation.grids import Dynamic, Grid
from opscope_engine.analysis.quantisation.model import QDQ
from opscope_engine.analysis.quantisation.plan import Plan
from opscope_engine.analysis.quantisation.ranking import Cost, Layer
from opscope_engine.analysis.quantisation.repair.moves import Move, changes_of, float_move, plan_of
from opscope_engine.analysis.quantisation.repair.widening import integer_share, wide_move
from opscope_engine.analysis.quantisation.repair.writing import file_of, is_writable, net_of
from opscope_engine.analysis.quantisation.study import Study
from opscope_engine.errors import InvalidError

REMEDIES = {"weights": "Better weights", "range": "Better range", "wide": "16 bits", "float": "Keep in float"}


@dataclass(frozen=True)
class Trial:
    """All the moves so far. `sqnr` is that of the written net, on the samples that chose no remedy."""

    text: str
    moves: tuple[Move, ...]
    sqnr: float
    integer_share: float


class Trials:
    def __init__(self, study: Study) -> None:
        self.study, self.evaluator, self.model = study, study._evaluator, study._evaluator.model
        self.samples = self.evaluator.held or self.evaluator.fitted
        self.steps = [self._trial("", ())]

    @property
    def plan(self) -> Plan:
        return plan_of(self.model, self.steps[-1].moves)

    def layers(self, cost: Cost) -> list[Layer]:
        return [layer for layer in self.study._layers if layer.name in (cost.together or [cost.layer])]

    def offers(self, cost: Cost) -> list[str]:
        model, layers = self.model, self.layers(cost)
        roundings = [model.activations[first] for layer in layers for first in layer.quantisers]
        has_range = any(isinstance(each.rounding, Grid) and not each.is_fixed for each in roundings)
        applies = {
            "weights": any(model.weights[name].grid for layer in layers for name in layer.weights),
            "range": has_range,
            "wide": has_range and model.form == QDQ,
            "float": any(layer.name in model.nodes for layer in layers),
        }
        return [remedy for remedy in REMEDIES if applies[remedy] and is_writable(model)]

    def attempt(self, cost: Cost, remedy: str) -> None:
        if remedy not in self.offers(cost):
            raise InvalidError(f"there is no remedy {remedy!r} for {cost.layer!r}")
        done, moves = self.steps[-1].moves, self._moves(self.layers(cost), remedy)
        if not moves:
            raise InvalidError(f"“{REMEDIES[remedy]}” would not help {cost.layer!r}")
        if changes_of((*done, *moves)) == changes_of(done):
            raise InvalidError(f"“{REMEDIES[remedy]}” adds nothing to what has been done to {cost.layer!r}")
        self.steps.append(self._trial(REMEDIES[remedy], (*done, *moves)))

    def repair(self, min_sqnr: float) -> None:
        """It starts from the file, and not from what has been tried."""
        repair, moves = self.study._repair(min_sqnr, None)
        text = f"{min_sqnr:g} dB is {repair._verdict}"
        self.steps.append(Trial(text, tuple(moves), repair.sqnr, repair.integer_share))

    def undo(self) -> None:
        self.steps = self.steps[:-1] or self.steps

    def file(self) -> tuple[str, bytes]:
        return file_of(self.model, net_of(self.model, self.plan))

    def _moves(self, layers: list[Layer], remedy: str) -> list[Move]:
        remedies = self.study._remedies
        if remedy == "float":
            return [float_move(dict.fromkeys(name for layer in layers for name in self._computing(layer)))]
        if remedy == "wide":
            firsts = (first for layer in layers for first in layer.quantisers)
            return [move for first in firsts if (move := wide_move(self.model, remedies, first))]
        return [move for move in remedies.moves(layers) if bool(move.grids) == (remedy == "range")]

    def _computing(self, layer: Layer) -> list[str]:
        """A dynamic quantiser goes only if all the products that it feeds are float."""
        model = self.model
        dynamic = [first for first in layer.quantisers if isinstance(model.activations[first].rounding, Dynamic)]
        readers = [node.name for first in dynamic for node in model.readers[first]]
        return readers or ([layer.name] if layer.name in model.nodes else [])

    def _trial(self, text: str, moves: tuple[Move, ...]) -> Trial:
        plan = plan_of(self.model, moves)
        outputs = self.evaluator.real(net_of(self.model, plan) if moves else self.model.file, self.samples)
        return Trial(text, moves, judged(outputs, self.samples).sqnr, integer_share(self.evaluator, plan))
