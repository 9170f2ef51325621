"""The workbench's boxes that hold one view each: its tabs, and the places of its graph and its canvas."""

from collections.abc import Callable
from html import escape
from typing import Generic, TypeVar

import ipywidgets
import traitlets

from opscope.views.view import View, WithOwnLayout, error_text

V = TypeVar("V", bound=View)

_WIDE = "ops-wide-tab"


class Panes(ipywidgets.Box, WithOwnLayout):
    """The graph and the tabs, side by side."""


class _Failure(ipywidgets.HTML, WithOwnLayout):
    def close(self) -> None:
        super().close()
        self.style.close()


class Slot(ipywidgets.Box, WithOwnLayout):
    """A place for one view, or for none.

    When a box's children change, ipywidgets draws all later ones anew, and fails in the browser if one of those is a
    box that is still loading. So boxes stay where they are, and only what is in a slot comes and goes.
    """

    def __init__(self, view: View | None = None) -> None:
        super().__init__()
        self.add_class("ops-slot")
        self.show(view)

    def show(self, view: View | None) -> None:
        self.children = [] if view is None else [view]


class LazyTab(Slot, Generic[V]):
    """Its view is made when it is first needed. A `wide` one takes room from the graph while it is open."""

    def __init__(self, make: Callable[[], V], wide: bool) -> None:
        super().__init__()
        self._make, self.wide = make, wide
        self.made: V | None = None
        self._failure: _Failure | None = None

    @property
    def view(self) -> V:
        if self.made is None:
            self.made = self._make()
            self.show(self.made)
        return self.made

    def come_up(self) -> None:
        try:
            view = self.view
        except Exception as error:
            # A click on a tab has no cell, and there is no view to show the error.
            self._close_failure()
            self._failure = _Failure(escape(error_text(error)))
            self.children = [self._failure]
        else:
            view._tab_turned(is_open=True)

    def close(self) -> None:
        if self.made is not None:
            self.made.close()
        self._close_failure()
        super().close()

    def _close_failure(self) -> None:
        if self._failure is not None:
            self._failure.close()


class Tabs(ipywidgets.Tab, WithOwnLayout):
    """It tells each view when its tab is opened and left, and `panes` when to give it room."""

    children: tuple[ipywidgets.Widget, ...]
    titles: tuple[str, ...]

    def __init__(self, title: str, view: View, panes: ipywidgets.Box) -> None:
        super().__init__([view], titles=[title])
        self.add_class("ops-workbench-tabs")
        self._panes = panes
        self.observe(self._turn, "selected_index")

    def add(self, title: str, make: Callable[[], V], *, wide: bool = False) -> LazyTab[V]:
        tab, titles = LazyTab(make, wide), (*self.titles, title)
        self.children = (*self.children, tab)
        self.titles = titles
        return tab

    def turn_to(self, tab: LazyTab[V]) -> None:
        self.selected_index = self.children.index(tab)

    @property
    def open_view(self) -> View:
        opened = self.children[self.selected_index or 0]
        return opened.view if isinstance(opened, LazyTab) else opened

    def close(self) -> None:
        for child in self.children:
            child.close()
        super().close()

    def _turn(self, change: traitlets.Bunch) -> None:
        left, opened = (None if index is None else self.children[index] for index in (change.old, change.new))
        if isinstance(left, LazyTab) and left.made is not None:
            left.made._tab_turned(is_open=False)
        if isinstance(opened, LazyTab):
            opened.come_up()
        if isinstance(opened, LazyTab) and opened.wide:
            self._panes.add_class(_WIDE)
        else:
            self._panes.remove_class(_WIDE)
