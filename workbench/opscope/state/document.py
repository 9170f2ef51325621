"""The net on screen, and the state that all its views share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import traitlets

from opscope_engine.graph import Analysis, Net

GraphPath: TypeAlias = tuple[tuple[str, str], ...]
"""The way down to a subgraph, as (node, attribute) pairs. It is empty at the top level."""


@dataclass(frozen=True)
class Selection:
    """A node or tensor. `path` leads to its subgraph, as in `Step.path`."""

    kind: Literal["node", "tensor"]
    name: str
    path: GraphPath = ()


@dataclass(frozen=True)
class Position:
    """Where a run stands: at `node`, in its before half or, if `done`, its after half.

    Nodes run in order, so those ahead of `node` in its graph have finished. `error` says why the run failed here.
    """

    node: Selection
    done: bool = False
    error: str | None = None


@dataclass(frozen=True)
class Highlight:
    """A node's colour, a `tag` of a word or two on its box, a `note` for its tooltip, and its entry in the legend."""

    colour: str
    tag: str
    note: str = ""
    legend: str = ""


Request: TypeAlias = Literal["toggle_breakpoint", "run_to"]


class Document(traitlets.HasTraits):
    """One net and what its views share. Views observe the traits, which any thread may set.

    - `selection`: what the user picked. Any view sets it.
    - `position`: where the run stands, or `None` outside a run. The stepper sets it, and the graph follows it.
    - `breakpoints`: a frozenset of node `Selection`s. The stepper sets it, and the graph marks them.
    - `analysis`: the net analysed with the run's concrete input shapes, so that edges show real sizes. The stepper
      sets it. While it is `None`, the graph shows the shapes that the net declares.
    - `highlights`: a dict from `Selection` to `Highlight`, the most important first. The graph shows these colours
      instead of its op families, and the other nodes in grey. `None` brings the families back.

    The graph asks for `"toggle_breakpoint"` and `"run_to"` through `request`. It offers them only once a stepper
    has set `on_request` to a function of the request and the node.
    """

    selection = traitlets.Instance(Selection, allow_none=True)
    position = traitlets.Instance(Position, allow_none=True)
    breakpoints = traitlets.Instance(frozenset, args=())
    analysis = traitlets.Instance(Analysis, allow_none=True)
    highlights = traitlets.Instance(dict, allow_none=True)
    on_request = traitlets.Callable(None, allow_none=True)

    def __init__(self, net: Net) -> None:
        super().__init__()
        self.net = net

    def request(self, request: Request, node: Selection) -> None:
        """Pass a view's request on to the stepper, if there is one."""
        handler: Callable[[Request, Selection], None] | None = self.on_request
        if handler is not None:
            handler(request, node)
