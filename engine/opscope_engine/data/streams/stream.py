"""What sounds and prompts have in common, for those that drive a model through one."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.tensors import Array


class Stream:
    """It holds no position, so that several runs can share it. They keep `chosen`, one `_choice` for each run."""

    _unit = "frame"
    _notes: tuple[str, ...] = ()
    _length: int | None = None
    """The most runs that it has."""

    def _feeds_after(self, chosen: Sequence[int]) -> Mapping[str, Any] | None:
        """`None` at the end."""
        raise NotImplementedError

    def _choice(self, outputs: Mapping[str, Array]) -> int:
        """What later feeds need to know of a run."""
        return 0

    def _caption(self, chosen: Sequence[int]) -> str:
        return ""


def check_net(net: object, who: str) -> None:
    if not isinstance(net, Net):
        raise InvalidError(f"{who} takes a Net as its second argument, not a {type(net).__name__}. See opscope.load")


def check_counts(**counts: object) -> None:
    for name, count in counts.items():
        if count is not None and (isinstance(count, bool) or not isinstance(count, Integral) or count < 1):
            raise InvalidError(f"{name} must be a whole number from 1 up, not {count!r}")
