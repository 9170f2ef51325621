"""Which of a model's roundings are done, and how. The empty plan is the file as it is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from opscope_engine.analysis.quantisation.grids import Dynamic, Grid, Rounding
from opscope_engine.analysis.quantisation.model import QDQ, Model, Weight, data_input
from opscope_engine.graph import Node
from opscope_engine.tensors import Array


@dataclass(frozen=True, eq=False)
class Plan:
    grids: Mapping[str, Grid] = field(default_factory=dict)
    """Activations with another range."""
    weights: Mapping[str, Weight] = field(default_factory=dict)
    """Weights that are rounded anew, and biases that are corrected."""
    widened: Mapping[str, Grid | None] = field(default_factory=dict)
    """Activations that are written in 16 bits, or in float. A layer that is still integer rounds them as it reads."""
    floats: frozenset[str] = frozenset()
    """The layers that compute in float, with the original's weights."""
    exact: frozenset[str] = frozenset()
    """Activations and weights that nothing rounds. This is for measuring; no file can say it."""


def all_exact(model: Model, but: Iterable[str] = (), plan: Plan | None = None) -> Plan:
    return replace(plan or Plan(), exact=frozenset({*model.activations, *model.weights} - {*but}))


def with_floats(model: Model, plan: Plan, layers: Iterable[str]) -> Plan:
    """What a float layer writes is not rounded. Nor is what it reads, unless the writer's kernel needs that."""
    nodes = [model.nodes[name] for name in layers]
    freed = [name for node in nodes for name in node.outputs if name in model.activations]
    freed += [name for node in nodes for name in node.inputs if can_be_freed(model, name)]
    floats = plan.floats | {node.name for node in nodes}
    return replace(plan, floats=floats, widened={**plan.widened, **dict.fromkeys(freed)})


def can_be_freed(model: Model, name: str) -> bool:
    """Whether an activation can stay unrounded while its writer stays as it is."""
    if name not in model.activations or name not in model.writers:
        return False
    is_dynamic = isinstance(model.activations[name].rounding, Dynamic)
    return is_dynamic or (model.form == QDQ and model.writers[name].op != "Conv")


def narrow(model: Model, plan: Plan, name: str) -> Rounding:
    return plan.grids.get(name) or model.activations[name].rounding


def written(model: Model, plan: Plan, name: str) -> Rounding | None:
    if name not in model.activations or name in plan.exact:
        return None
    return plan.widened[name] if name in plan.widened else narrow(model, plan, name)


def read(model: Model, plan: Plan, node: Node, name: str) -> Rounding | None:
    """What a node does to a widened tensor before it computes."""
    if name not in plan.widened or name in plan.exact or node.name in plan.floats:
        return None
    return narrow(model, plan, name) if model.form != QDQ or node.name in model.products else None


def operand(model: Model, plan: Plan, node: Node) -> Rounding | None:
    """How the activations that a product computes with are rounded."""
    return read(model, plan, node, data_input(node)) or written(model, plan, data_input(node))


def is_untouched(model: Model, plan: Plan, node: Node) -> bool:
    """Whether a node's operands have the file's grids, so that the file's bias still goes with them."""
    if node.name in plan.floats or any(name in plan.weights or name in plan.exact for name in model.weights_of(node)):
        return False
    source = model.activations.get(data_input(node))
    return source is None or operand(model, plan, node) is source.rounding


def constant(model: Model, plan: Plan, node: Node, name: str) -> Array:
    """The real values with which a node computes."""
    weight = plan.weights.get(name) or model.weights[name]
    if name in plan.exact or node.name in plan.floats:
        return weight.best
    return weight.added if weight.added is not None and is_untouched(model, plan, node) else weight.rounded
