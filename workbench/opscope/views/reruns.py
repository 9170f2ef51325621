"""Closes what a cell made before it was run again, since ipywidgets keeps each widget until it is closed."""

import gc
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import ipywidgets
from IPython.core.getipython import get_ipython

from opscope.views.notebook_variables import plain_variables

W = TypeVar("W", bound=ipywidgets.Widget)

_CODE = (type, ModuleType, FunctionType, FrameType)
_DEEPEST = 6
_MOST_MEMBERS = 2000
"""A larger container holds data, not widgets."""


@dataclass
class _Made:
    widget: weakref.ref[Any]
    shared: Callable[[Any], object]
    cell: str
    request: str
    is_superseded: bool = False


_made: list[_Made] = []


def close_when_superseded(widget: W, shared: Callable[[W], object]) -> None:
    """Close it once its cell has run again, and no variable leads to it, or to what its parts have `shared`."""
    shell, (cell, request) = get_ipython(), _running_cell()
    if shell is not None and cell:
        _made.append(_Made(weakref.ref(widget), shared, cell, request))
        if _after_cell not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", _after_cell)


def after_each_cell(callback: Callable[[], None]) -> Callable[[], None]:
    """Returns the function that ends this."""
    if (shell := get_ipython()) is None:
        return lambda: None

    def hear(_result: object) -> None:
        # IPython goes through a copy of its list, in which an earlier callback may have closed this one's owner.
        if hear in shell.events.callbacks["post_run_cell"]:
            callback()

    shell.events.register("post_run_cell", hear)
    return lambda: shell.events.unregister("post_run_cell", hear)


def _running_cell() -> tuple[str, str]:
    kernel = getattr(get_ipython(), "kernel", None)
    request = kernel.get_parent() if kernel is not None and hasattr(kernel, "get_parent") else {}
    return request.get("metadata", {}).get("cellId", ""), request.get("header", {}).get("msg_id", "")


def _after_cell(_result: object) -> None:
    cell, request = _running_cell()
    _made[:] = [made for made in _made if getattr(made.widget(), "comm", None) is not None]
    for made in _made:
        made.is_superseded |= made.cell == cell and made.request != request
    if old := [(made.widget(), made.shared) for made in _made if made.is_superseded]:
        held = _reachable(plain_variables().values())
        for widget, shared in old:
            if widget is not None and id(widget) not in held and id(shared(widget)) not in held:
                widget.close()


def _reachable(roots: Iterable[object]) -> set[int]:
    """Code, the shell and its record of outputs lead to everything, so they are not followed."""
    shell = get_ipython()
    seen = {id(shell), id(shell and shell.user_ns), id(shell and shell.user_ns.get("Out"))}
    level = list(roots)
    for _ in range(_DEEPEST):
        fresh = {id(each): each for each in level if id(each) not in seen and gc.is_tracked(each)}
        seen.update(fresh)
        data = (each for each in fresh.values() if not issubclass(type(each), _CODE))
        level = [
            member for members in map(gc.get_referents, data) if len(members) <= _MOST_MEMBERS for member in members
        ]
    return seen
