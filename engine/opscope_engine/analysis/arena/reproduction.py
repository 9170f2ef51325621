"""Python that runs one case again, with its very values."""

import inspect
from typing import Any

from opscope_engine.analysis.arena.arena import Arena, Result
from opscope_engine.formats.python.literals import Code, Literals, Unwritable


def reproduction(arena: Arena, result: Result, baseline_name: str | None, elide: bool) -> str:
    """A baseline function is called by `baseline_name`, or else stood in for by its values. Empty if it has neither.

    With `elide`, the bytes of large tensors are left out.
    """
    literals = Literals(elide)
    tensors = {f"x{at}": array for at, array in enumerate(result.inputs) if array is not None}
    inputs = [None if array is None else Code(f"x{at}") for at, array in enumerate(result.inputs)]
    baseline: Any = arena._baseline
    if callable(baseline) and baseline_name:
        baseline = Code(baseline_name)
    elif callable(baseline) and result.right:
        right = {f"right{at}": array for at, array in enumerate(result.right)}
        tensors |= right
        baseline = Code("lambda *inputs: " + literals.of(tuple(map(Code, right)) if len(right) > 1 else Code("right0")))
    try:
        lines = [f"{name} = {literals.of(array)}" for name, array in tensors.items()]
        keywords = _not_default({"baseline": baseline, **_settings(arena, result)})
        lines.append(literals.call("opscope.Arena", [arena.op, [inputs]], keywords) + ".check()")
    except Unwritable:
        return ""
    body = "\n".join(lines)
    imports = ["from base64 import b64decode"] * ("b64decode(" in body) + ["import numpy as np", "import opscope"]
    return "\n".join([*imports, "", body, ""])


def _settings(arena: Arena, result: Result) -> dict[str, Any]:
    scales = {
        name: stated.quantization if stated.dtype is None else (stated.dtype, stated.quantization)
        for name, stated in arena._scales.items()
    }
    return {
        "attrs": {name: [value] for name, value in result.case.attrs.items()} or None,
        "backend": arena.backend,
        "tolerance": arena.tolerance,
        "layouts": (result.case.layout,),
        "constants": tuple(sorted(arena._constants)),
        "outputs": arena._outputs,
        "quantization": scales or None,
        "domain": arena._domain,
        "opset": arena._opset,
        "threads": arena._threads,
    }


def _not_default(keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(Arena).parameters
    return {name: value for name, value in keywords.items() if value != parameters[name].default}
