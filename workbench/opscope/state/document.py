"""The net on screen and the one selection that all its views share."""

from dataclasses import dataclass
from typing import Literal

import traitlets

from opscope_engine.graph import Net


@dataclass(frozen=True)
class Selection:
    """A node or tensor. `path` leads to its subgraph, as in `Step.path`; it is empty at the top level."""

    kind: Literal["node", "tensor"]
    name: str
    path: tuple[tuple[str, str], ...] = ()


class Document(traitlets.HasTraits):
    """Views observe `selection`, and set it when the user picks something."""

    selection = traitlets.Instance(Selection, allow_none=True)

    def __init__(self, net: Net) -> None:
        super().__init__()
        self.net = net
