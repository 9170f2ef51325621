"""Ops that run subgraphs. Where the file names a subgraph, the node holds a net. A condition holds if it is above 0."""

from collections.abc import Callable, Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.memory import check_room
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, ShapeRule, Slot
from opscope_engine.ops.mnn.table import OPS, TABLES
from opscope_engine.ops.rules.control import checked_body, either, element
from opscope_engine.ops.runners import RUNNERS, Results, Runnable
from opscope_engine.tensors import Array, frozen_copy, shape_text

BODIES = {"If": ("then_graph", "else_graph"), "While": ("body_graph",)}
"""The attributes of each op that hold nets."""

BRANCH_INPUTS = {"then_graph": "then_inputs", "else_graph": "else_inputs"}

_ARRAY_OVERHEAD = 200
_Runner = Callable[[Call, Sequence[Array], Runnable], Results]


def _control(op: str, rule: ShapeRule, first_inputs: str, **attributes: Attribute) -> Callable[[_Runner], None]:
    def register(runner: _Runner) -> None:
        inputs, outputs = (Slot(side, side, variadic=True, mixed=True, minimum=0) for side in ("inputs", "outputs"))
        first = (Slot(name, name) for name in first_inputs.split())
        declared = attributes | dict.fromkeys(BODIES[op], Attribute("graph"))
        OPS.declarations[op] = Declaration(
            op, "Control", (*first, inputs), (outputs,), declared, rule, help=runner.__doc__ or ""
        )
        TABLES[op], RUNNERS["mnn", op] = (f"{op}Param",), runner

    return register


def _number(array: Array, what: str) -> float:
    if array.size != 1:
        raise ShapeError(f"{what} must be a single value, but has the shape {shape_text(array.shape)}")
    return float(array.item())


def _taken(call: Call, branch: str) -> Sequence[int]:
    positions: Sequence[int] = call.attrs.get(BRANCH_INPUTS[branch], range(1, len(call.inputs)))
    if branch not in call.attrs or not all(0 <= position < len(call.inputs) for position in positions):
        raise InvalidError(
            f"it needs a {branch}, whose {BRANCH_INPUTS[branch]} are among its {len(call.inputs)} inputs"
        )
    return positions


def _if_rule(call: Call) -> Sequence[Value]:
    condition, results = element(call, 0), []
    for branch in BODIES["If"]:
        inputs = [call.inputs[position] or Value() for position in _taken(call, branch)]
        results.append(checked_body(call, branch, len(inputs), len(call.wanted)).infer(inputs))
    if isinstance(condition, int):
        return results[condition <= 0]
    return [either(a, b, f"output {at} of the branches") for at, (a, b) in enumerate(zip(*results, strict=True))]


_POSITIONS = Attribute("ints", help="Which of the node's inputs the branch takes. By default, all after the condition.")


@_control("If", _if_rule, "condition", then_inputs=_POSITIONS, else_inputs=_POSITIONS)
def _run_if(call: Call, inputs: Sequence[Array], bodies: Runnable) -> Results:
    """Runs one of two subgraphs."""
    branch = "then_graph" if _number(inputs[0], "its condition") > 0 else "else_graph"
    return (yield from bodies.run(branch, [inputs[position] for position in _taken(call, branch)], 0))


def _while_rule(call: Call) -> Sequence[Value]:
    if "body_graph" not in call.attrs:
        raise UnsupportedError("it has no body_graph. opscope does not run the loops of commands in a static model.")
    limit, condition = element(call, 0), element(call, 1)
    carried = [value or Value() for value in call.inputs[2:]]
    if len(call.wanted) < len(carried):
        raise InvalidError(f"it carries {len(carried)} values, but has only {len(call.wanted)} outputs")
    body = checked_body(call, "body_graph", len(call.inputs), 1 + len(call.wanted))
    # The converter carries sizes through the loop. What comes back untouched keeps its contents.
    for _ in range(3):
        again, *outputs = body.infer([Value((), np.dtype(np.int32)), call.inputs[1] or Value(), *carried])
        merged = [
            old if old.data is not None and new.data is old.data else either(old, new, f"carried value {at}")
            for at, (old, new) in enumerate(zip(carried, outputs, strict=False))
        ]
        if all(old.shape == new.shape and old.data is new.data for old, new in zip(carried, merged, strict=True)):
            break
        carried = merged
    else:
        return [Value(None, value.dtype) for value in outputs]
    begins = isinstance(condition, int) and condition > 0 and isinstance(limit, int) and limit > 0
    never_breaks = again.data is not None and again.data.dtype != object and bool((again.data > 0).all())
    rows = limit if begins and never_breaks else None
    scanned = [Value(None if each.shape is None else (rows, *each.shape), each.dtype) for each in outputs]
    return [*(outputs[: len(carried)] if begins else carried), *scanned[len(carried) :]]


@_control("While", _while_rule, "limit condition")
def _run_while(call: Call, inputs: Sequence[Array], bodies: Runnable) -> Results:
    """As ONNX's Loop. The body takes the step, the condition and the carried values, and gives more to be stacked."""
    limit, going = _number(inputs[0], "its limit"), _number(inputs[1], "its condition")
    carried, rows, gathered, checked = list(inputs[2:]), list[list[Array]](), 0, 0
    step = 0
    while step < limit and going > 0:
        number = frozen_copy(np.array(step, np.int32))
        again, *results = yield from bodies.run("body_graph", [number, inputs[1], *carried], step)
        going, carried, row = _number(again, "the body's condition"), results[: len(carried)], results[len(carried) :]
        if row:
            rows.append(row)
            gathered += sum(array.nbytes + _ARRAY_OVERHEAD for array in row)
        if gathered > 2 * checked:
            # A loop that does not end must not fill the memory.
            check_room(checked := gathered)
        step += 1
    if not rows and any(call.wanted[len(carried) :]):
        raise ShapeError("its body never ran, and MNN cannot stack no results")
    return carried + [_stacked(column) for column in zip(*rows, strict=True)]


def _stacked(column: Sequence[Array]) -> Array:
    if len({(array.shape, array.dtype) for array in column}) > 1:
        raise ShapeError("a result that is stacked must have the same shape and dtype in every step")
    stack = np.stack(column)
    stack.flags.writeable = False
    return stack
