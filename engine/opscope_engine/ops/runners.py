"""How another format's ops on subgraphs or variables run. Each is a generator, so that a run can pause in a body."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from opscope_engine.ops.call import Call
from opscope_engine.ops.variables import Variables
from opscope_engine.tensors import Array

Results: TypeAlias = Generator[Any, None, list[Array]]


class Runnable(Protocol):
    @property
    def run(self) -> Callable[[str, Sequence[Array], int], Results]:
        """Takes a body's name, its inputs and the number of the iteration."""

    @property
    def variables(self) -> Variables: ...


RUNNERS: dict[tuple[str, str], Callable[[Call, Sequence[Any], Runnable], Results]] = {}
"""By domain and op."""

VARIABLE_NAMES: dict[tuple[str, str], Callable[[Mapping[str, Any]], str]] = {}
"""By domain and op, for the ops that name a variable: that name, from the node's attributes."""
