"""What a module computed in one run."""

from dataclasses import dataclass

from opscope_engine.analysis.compare.alignment.readings import Given


@dataclass(frozen=True)
class Call:
    reads: tuple[str, ...]
    """The calls and inputs whose results it got."""
    source: str
    """The file and line in the user's code, if any."""
    constants: tuple[Given, ...] = ()
    """Its other tensor arguments, such as a causal mask. Parameters are left out."""


class Trace(dict[str, Given]):
    """The inputs by our names, and then each call's result, in run order."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[str, Call] = {}
        self.outputs: list[str] = []
