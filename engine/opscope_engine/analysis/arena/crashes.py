"""The line at which a user's kernel raised."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

from opscope_engine.analysis.arena.shrinking import Arrays
from opscope_engine.ops.user_ops import keywords_for

_MOST_INTERPRETED = 10_000
"""Elements. Python takes too long over more, and a failure is shrunk anyway."""


def crash_line(error: BaseException, function: Callable[..., Any], inputs: Arrays, attrs: Mapping[str, Any]) -> str:
    """Compiled code leaves no frames, so a Numba kernel runs again as Python. It is empty if the line is not found."""
    python = getattr(function, "py_func", function)
    cause = error.__cause__ or error
    if line := _line_in(cause, python):
        return line
    if python is function or sum(array.size for array in inputs if array is not None) > _MOST_INTERPRETED:
        return ""
    try:
        python(*inputs, **keywords_for(function, attrs))
    except Exception as again:
        return _line_in(again, python) if type(again) is type(cause) else ""
    return ""


def _line_in(error: BaseException, function: Callable[..., Any]) -> str:
    """The innermost line in the function's own file or cell."""
    file = getattr(getattr(function, "__code__", None), "co_filename", None)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"line {frames[-1].lineno}, in {frames[-1].name}: {frames[-1].line}" if frames else ""
