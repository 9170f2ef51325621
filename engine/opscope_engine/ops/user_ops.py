"""Ops that a user declares with a plain function: tensors by position, attributes by keyword."""

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.attributes import Attribute, coerce
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import OTHER, Declaration, Slot
from opscope_engine.ops.registry import DOMAINS, RUNTIME_DOMAIN, RUNTIME_OPS, Domain, register_domain
from opscope_engine.ops.rules.operands import broadcast, numbers
from opscope_engine.tensors import DType, Shape

_KINDS = {bool: "int", int: "int", float: "float", str: "string", np.ndarray: "tensor"}

_USER_OPS: dict[str, dict[str, Declaration]] = {}
_BUILT_IN: dict[str, Domain | None] = {}


def add_user_op(domain: str, declaration: Declaration) -> None:
    """It takes the place of an earlier user's op of that name, as when a cell is run again."""
    built_in = _BUILT_IN.setdefault(domain, DOMAINS.get(domain))
    # A program may bring its own version of an op of ONNX Runtime's.
    is_replaceable = domain == RUNTIME_DOMAIN or declaration.op in RUNTIME_OPS
    if built_in and declaration.op in built_in.names() and not is_replaceable:
        raise InvalidError(f"opscope has the op {declaration.op!r} already; give it a kernel with register_kernel")
    _USER_OPS.setdefault(domain, {})[declaration.op] = declaration
    _publish(domain)


def remove_user_op(domain: str, op: str) -> bool:
    if _USER_OPS.get(domain, {}).pop(op, None) is None:
        return False
    _publish(domain)
    return True


def _publish(domain: str) -> None:
    built_in, own = _BUILT_IN[domain], _USER_OPS[domain]

    def declare(op: str, opset: int) -> Declaration:
        return built_in.declare(op, opset) if built_in and op not in own else own[op]

    def names() -> list[str]:
        return list(dict.fromkeys([*(built_in.names() if built_in else ()), *own]))

    register_domain(
        replace(built_in, names=names, declare=declare) if built_in else Domain(domain, domain, names, declare)
    )


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(getattr(function, "py_func", function)).parameters.values())
    except (TypeError, ValueError):
        raise InvalidError(f"expected a Python or Numba function, not {function!r}") from None


def keywords_for(function: Callable[..., Any], attrs: Any) -> dict[str, Any]:
    """Those of the attributes that the function takes."""
    parameters = parameters_of(function)
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
    names = {parameter.name for parameter in parameters}
    return {name: value for name, value in attrs.items() if takes_all or name in names}


def declared_by(
    op: str, function: Callable[..., Any], shape: Callable[..., Any] | None, dtypes: Sequence[DType | None]
) -> Declaration:
    """`dtypes` has one for each output; `None` stands for that of the first input."""
    inputs, attributes = [], {}
    for parameter in parameters_of(function):
        name, default = parameter.name, parameter.default
        if parameter.kind == parameter.VAR_KEYWORD:
            raise InvalidError(f"an op names each of its attributes, so it cannot take **{name}")
        if parameter.kind == parameter.KEYWORD_ONLY or not (default is None or default is parameter.empty):
            attributes[name] = _attribute(parameter)
        else:
            inputs.append(Slot(name, name, default is None, parameter.kind == parameter.VAR_POSITIONAL, mixed=True))
    if not inputs or inputs[0].optional:
        raise InvalidError(f"the function for {op!r} must take a tensor first, as in def f(x, *, alpha=1.0)")
    outputs = tuple(Slot(f"y{at}" if len(dtypes) > 1 else "y", "y", mixed=True) for at in range(len(dtypes)))
    rule = partial(_outputs, shape, dtypes)
    return Declaration(op, OTHER, tuple(inputs), outputs, attributes, rule, help=inspect.getdoc(function) or "")


def _attribute(parameter: inspect.Parameter) -> Attribute:
    default = None if parameter.default is parameter.empty else parameter.default
    is_list = isinstance(default, list | tuple)
    sample = next(iter(default), 0) if is_list and default is not None else default
    kind = _KINDS.get(parameter.annotation if default is None else type(sample))
    if kind is None:
        raise InvalidError(
            f"attribute {parameter.name!r} needs a default that is a number, a string, a tuple of those or an array, "
            "or the annotation int, float or str"
        )
    attribute = Attribute(kind + "s" * is_list)
    canonical = coerce({parameter.name: attribute}, {parameter.name: default}).get(parameter.name)
    return Attribute(attribute.kind, canonical, parameter.default is parameter.empty, is_flag=type(default) is bool)


def _outputs(rule: Callable[..., Any] | None, dtypes: Sequence[DType | None], call: Call) -> list[Value]:
    """The user's rule sees only sizes that are numbers."""
    given = [value for value in call.inputs if value]
    shapes: Sequence[Shape | None] = [None] * len(dtypes)
    if rule is None:
        shapes = [broadcast(call, (value.shape for value in given))] * len(dtypes)
    elif all(numbers(value.shape) is not None for value in given):
        result = rule(*(value and value.shape for value in call.inputs), **keywords_for(rule, call.attrs))
        shapes = list(map(_checked_shape, result if len(dtypes) > 1 else [result]))
    return [Value(shape, dtype or given[0].dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]


def _checked_shape(shape: Any) -> Shape:
    try:
        return tuple(None if size is None else operator.index(size) for size in shape)
    except TypeError:
        raise ShapeError(f"its shape function must give sizes, with None where data decides, not {shape!r}") from None
