"""The domains that opscope knows, and the look-up of an op in them."""

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.declarations import Declaration


@dataclass(frozen=True)
class Domain:
    """A set of ops. `declare(op, opset)` is asked only about `names()`, and may raise `UnsupportedError`."""

    names: Callable[[], Collection[str]]
    declare: Callable[[str, int], Declaration]


DOMAINS: dict[str, Domain] = {}


def register_domain(name: str, domain: Domain) -> None:
    DOMAINS[name] = domain
    declaration.cache_clear()


@lru_cache(maxsize=4096)
def declaration(domain: str, op: str, opset: int) -> Declaration:
    """What `op` means in version `opset` of `domain`."""
    known = DOMAINS.get("" if domain == "ai.onnx" else domain)
    if known is None:
        raise UnsupportedError(f"opscope knows no ops of the domain {domain!r}")
    if op not in known.names():
        by_lower = {name.lower(): name for name in known.names()}
        close = difflib.get_close_matches(str(op).lower(), by_lower, n=1, cutoff=0.75)
        place = f" in the domain {domain!r}" if domain else ""
        hint = f". Did you mean {by_lower[close[0]]!r}?" if close else ""
        raise UnsupportedError(f"unknown op {op!r}{place}{hint}")
    return known.declare(op, opset)


def homes_of(op: str) -> list[str]:
    """The domains that have an op of this name. If ONNX's own does, no other is asked."""
    return [""] if op in DOMAINS[""].names() else [name for name, domain in DOMAINS.items() if op in domain.names()]
