"""The table of quantised expansions. Each family's file enters its own."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from opscope_engine.ops.expansion import Expand

FORMS: dict[str, Expand] = {}

_Function = TypeVar("_Function", bound=Expand)


def form(*ops: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        @wraps(function)
        def expand(*args: Any) -> Any:
            # A float32 that overflows is refused or saturates, and needs no warning as well.
            with np.errstate(all="ignore"):
                return function(*args)

        FORMS.update(dict.fromkeys(ops, expand))
        return function

    return register
