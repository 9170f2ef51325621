"""How another format's control ops run. Each is a generator, so that a run can pause inside a body."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol, TypeAlias

from opscope_engine.ops.call import Call
from opscope_engine.tensors import Array

Results: TypeAlias = Generator[Any, None, list[Array]]


class Runnable(Protocol):
    @property
    def run(self) -> Callable[[str, Sequence[Array], int], Results]:
        """Takes a body's name, its inputs and the number of the iteration."""


RUNNERS: dict[tuple[str, str], Callable[[Call, Sequence[Any], Runnable], Results]] = {}
"""By domain and op."""
