"""The variables of the notebook that a widget lives in."""

import re
from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython

from opscope_engine.errors import InvalidError


def variable(name: str) -> Any:
    """Looked up by name, never evaluated."""
    variables = _variables()
    if name not in variables:
        raise InvalidError(f"the notebook has no variable {name!r}. Assign the array to a plain name in a cell.")
    return variables[name]


def name_of(wanted: Callable[[Any], bool]) -> str | None:
    """What to type to reach a value: a variable if it has one, or else the output of its cell."""
    names = [name for name, value in _variables().items() if wanted(value)]
    plain = [name for name in names if not name.startswith("_")]
    outputs = [f"Out[{name[1:]}]" for name in names if re.fullmatch(r"_\d+", name)]
    return next(iter(plain + outputs), None)


def plain_variables() -> dict[str, Any]:
    """Without IPython's own, such as the outputs of cells."""
    return {name: value for name, value in _variables().items() if not name.startswith("_")}


def _variables() -> dict[str, Any]:
    shell = get_ipython()
    return {} if shell is None else dict(shell.user_ns)
