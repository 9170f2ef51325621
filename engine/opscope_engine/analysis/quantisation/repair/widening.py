"""Remedies that give up 8 bits: wider activations, and layers in float. Both go by noise removed for the cost."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opscope_engine.analysis.quantisation.evaluator import Evaluator
from opscope_engine.analysis.quantisation.grids import Dynamic, Grid
from opscope_engine.analysis.quantisation.model import MNN, QDQ, Model, data_input
from opscope_engine.analysis.quantisation.plan import Plan, all_exact, can_be_freed, operand
from opscope_engine.analysis.quantisation.repair.integer import IntegerRemedies
from opscope_engine.analysis.quantisation.repair.moves import Change, Move, float_move
from opscope_engine.analysis.quantisation.repair.ranges import wide_grid

_FLAT_COST = 0.005
"""Of any change, as a share of the multiply-adds."""

_SIZE_COST = 0.25
"""Of all the weights in float, on the same scale."""


def integer_share(evaluator: Evaluator, plan: Plan) -> float:
    """Of the multiply-adds with weights: those whose two operands are integers."""
    model, count = evaluator.model, 0
    for name, node in model.products.items():
        weight = model.weights.get(node.inputs[1])
        # MNN's reader unpacks the weights, so their grid is not known.
        is_integer = (
            weight and (weight.grid or model.form == MNN) and isinstance(operand(model, plan, node), Grid | Dynamic)
        )
        # ONNX Runtime has no integer convolution that writes anything but 8 bits.
        is_unfused = model.form == QDQ and node.op == "Conv" and node.outputs[0] in plan.widened
        count += evaluator.multiply_adds[name] if is_integer and name not in plan.floats and not is_unfused else 0
    return count / (sum(evaluator.multiply_adds.values()) or 1)


def leaves_integers(model: Model, move: Move) -> bool:
    """Whether a layer that was integer is no longer."""
    return bool(move.floats) or any(model.writers[name].op == "Conv" for name in move.widened)


def wide_move(model: Model, remedies: IntegerRemedies, first: str) -> Move | None:
    """Products go on reading 8 bits, so it helps only where something else reads the tensor."""
    like = model.activations[first].rounding
    group = [name for name in model.quantisers[first] if not model.activations[name].is_fixed]
    if model.form != QDQ or not isinstance(like, Grid) or like.bits > 8 or first not in group:
        return None
    readers = [node for name in group for node in model.readers[name] if node.outputs[0] not in group]
    if all(node.name in model.products for node in readers):
        return None
    grid = wide_grid(remedies.spread(first), like, model.activations[first].bounds)
    change = Change(model.writers[first].name, "16-bit", "result in 16 bits" if grid else "result not rounded")
    return Move((change,), remedies.noises[first], widened=dict.fromkeys(group, grid))


def wide_moves(evaluator: Evaluator, remedies: IntegerRemedies) -> list[Move]:
    model, total = evaluator.model, sum(evaluator.multiply_adds.values()) or 1

    def cost(move: Move) -> float:
        writers = (model.writers[name] for name in move.widened)
        return (
            _FLAT_COST + sum(evaluator.multiply_adds.get(node.name, 0) for node in writers if node.op == "Conv") / total
        )

    moves = filter(None, (wide_move(model, remedies, first) for first in model.quantisers))
    return sorted(moves, key=lambda move: -move.worth / cost(move))


def around(model: Model, first: str) -> list[str]:
    """The layers that must all be float for a quantiser to go."""
    group = model.quantisers[first]
    writers = [model.writers[name] for name in group if name in model.writers]
    nodes = [*writers, *(node for name in group for node in model.readers[name])]
    return list(dict.fromkeys(node.name for node in nodes if node.name in model.file._analysis.families))


def float_moves(evaluator: Evaluator, remedies: IntegerRemedies, plan: Plan) -> list[Move]:
    """After the last, nothing is rounded but the net's integer inputs and outputs. `plan` has the integer remedies."""
    model = evaluator.model
    worths: dict[tuple[str, ...], float] = {(name,): noise for name, noise in remedies.weight_noises.items() if noise}
    fed = [node for node in model.products.values() if can_be_freed(model, data_input(node))]
    plans = []
    for node in fed:
        source = data_input(node)
        others = frozenset(each.name for each in model.readers[source] if each is not node)
        plans.append(
            replace(all_exact(model, [source, *model.weights_of(node)], plan), widened={source: None}, floats=others)
        )
    worths |= zip(((node.name,) for node in fed), evaluator.noises("Trying layers in float", plans), strict=True)
    for first, noise in remedies.noises.items():
        if not can_be_freed(model, first) and first in model.writers:
            layers = tuple(around(model, first))
            worths[layers] = worths.get(layers, 0) + noise
    moves = _greedy(worths, _costs(evaluator))
    taken = {name for move in moves for name in move.floats}
    rest = [name for first in model.quantisers for name in around(model, first) if name not in taken]
    return [*moves, float_move(dict.fromkeys(rest))] if rest else moves


def _costs(evaluator: Evaluator) -> dict[str, float]:
    model = evaluator.model
    work, size = (
        sum(evaluator.multiply_adds.values()) or 1,
        sum(each.rounded.size for each in model.weights.values()) or 1,
    )
    return {
        name: _FLAT_COST
        + evaluator.multiply_adds.get(name, 0) / work
        + _SIZE_COST * sum(model.weights[each].rounded.size for each in model.weights_of(node)) / size
        for name, node in model.nodes.items()
    }


def _greedy(worths: Mapping[tuple[str, ...], float], costs: Mapping[str, float]) -> list[Move]:
    left, taken, moves = dict(worths), set[str](), []

    def new(layers: Sequence[str]) -> list[str]:
        return [name for name in layers if name not in taken]

    while left:
        best = max(left, key=lambda layers: left[layers] / sum(costs[name] for name in new(layers)))
        moves.append(float_move(new(best), left[best]))
        taken.update(best)
        left = {layers: worth for layers, worth in left.items() if new(layers)}
    return moves
