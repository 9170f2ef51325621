"""Ops that run other subgraphs. Where the file has a `NAME_subgraph_index`, the node holds a net as `NAME_subgraph`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, ShapeRule, Slot
from opscope_engine.ops.rules.control import checked_body, either, element, iterate
from opscope_engine.ops.runners import RUNNERS, Results, Runnable
from opscope_engine.ops.tflite.options import DOMAIN, attributes_of
from opscope_engine.ops.tflite.table import OPS
from opscope_engine.tensors import Array, shape_text

BODIES: dict[str, tuple[str, ...]] = {}
"""The attributes of each op that hold nets."""

INDEX_SUFFIX = "_index"

_Runner = Callable[[Call, Sequence[Array], Runnable], Results]


def _control(op: str, rule: ShapeRule, *first_inputs: Slot) -> Callable[[_Runner], None]:
    def register(runner: _Runner) -> None:
        options = attributes_of(op)
        BODIES[op] = tuple(name.removesuffix(INDEX_SUFFIX) for name in options if name.endswith(INDEX_SUFFIX))
        attributes = {name: given for name, given in options.items() if not name.endswith(INDEX_SUFFIX)}
        attributes |= dict.fromkeys(BODIES[op], Attribute("graph", required=True))
        inputs, outputs = (Slot(side, side, variadic=True, mixed=True, minimum=0) for side in ("inputs", "outputs"))
        OPS.declarations[op] = Declaration(
            op, "Control", (*first_inputs, inputs), (outputs,), attributes, rule, help=runner.__doc__ or ""
        )
        RUNNERS[DOMAIN, op] = runner

    return register


def _results(call: Call, body: str, first: int = 0) -> tuple[Value, ...]:
    inputs = [value or Value() for value in call.inputs[first:]]
    return checked_body(call, body, len(inputs), len(call.wanted)).infer(inputs)


def _holds(condition: Array) -> bool:
    if condition.size != 1 or condition.dtype != bool:
        raise ShapeError(f"its condition must be one bool, but is {condition.dtype.name} {shape_text(condition.shape)}")
    return bool(condition.item())


def _if_rule(call: Call) -> Sequence[Value]:
    element(call, 0)
    pairs = zip(_results(call, "then_subgraph", 1), _results(call, "else_subgraph", 1), strict=True)
    return [either(a, b, f"output {position} of the branches") for position, (a, b) in enumerate(pairs)]


@_control("IF", _if_rule, Slot("condition", "condition"))
def _run_if(call: Call, inputs: Sequence[Array], bodies: Runnable) -> Results:
    """Runs one of two subgraphs on the inputs after the condition."""
    return (yield from bodies.run("then_subgraph" if _holds(inputs[0]) else "else_subgraph", inputs[1:], 0))


def _while_rule(call: Call) -> Sequence[Value]:
    initial = [value or Value() for value in call.inputs]
    if len(initial) != len(call.wanted):
        raise InvalidError(f"it carries {len(initial)} values, but has {len(call.wanted)} outputs")
    carried, _ = iterate(checked_body(call, "body_subgraph", len(initial), len(initial)), [], initial, [], skipped=0)
    checked_body(call, "cond_subgraph", len(initial), 1).infer(carried)
    return carried


@_control("WHILE", _while_rule)
def _run_while(call: Call, inputs: Sequence[Array], bodies: Runnable) -> Results:
    """Passes the inputs through the body, again and again, for as long as the condition holds of them."""
    carried = list(inputs)
    for iteration in count():
        [going] = yield from bodies.run("cond_subgraph", carried, iteration)
        if not _holds(going):
            break
        carried = yield from bodies.run("body_subgraph", carried, iteration)
    return carried


@_control("STABLEHLO_COMPOSITE", lambda call: _results(call, "decomposition_subgraph"))
def _run_composite(call: Call, inputs: Sequence[Array], bodies: Runnable) -> Results:
    """A named group of ops, such as attention, which a delegate may replace. Here its decomposition runs."""
    return (yield from bodies.run("decomposition_subgraph", inputs, 0))


@_control("CALL_ONCE", lambda call: _results(call, "init_subgraph"))
def _run_once(call: Call, inputs: Sequence[Array], bodies: Runnable) -> Results:
    """Runs a subgraph in the first run alone, to give variables their first values."""
    if bodies.variables.is_due(call.attrs["init_subgraph"].graph):
        yield from bodies.run("init_subgraph", (), 0)
    return []


OPS.declarations["CALL_ONCE"] = replace(OPS.declarations["CALL_ONCE"], inputs=(), outputs=())
