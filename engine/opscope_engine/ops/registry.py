"""What a domain is, and the look-up of an op. `domains` lists the built-in ones; a user may add more."""

import difflib
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.declarations import Declaration

RUNTIME_DOMAIN = "com.microsoft"
"""ONNX Runtime's own."""
RUNTIME_OPS = ("SimplifiedLayerNormalization",)
"""Those of its ops that it writes in ONNX's domain."""

_FOR_ONE_CPU = "com.microsoft.nchwc"


@dataclass(frozen=True, eq=False)
class Domain:
    """A set of ops. `declare(op, opset)` is asked only about `names()`, and may raise `UnsupportedError`."""

    name: str
    label: str
    names: Callable[[], Collection[str]]
    declare: Callable[[str, int], Declaration]
    formats: tuple[str, ...] = ()
    """Those whose runtimes have its ops, by name. An .opsn file holds any domain, and ONNX also one that lists none."""
    resizable: bool = False
    """Whether its runtime takes an input of any size, whatever the model declares. So does a net that has its ops."""


DOMAINS: dict[str, Domain] = {}


def register_domain(domain: Domain) -> None:
    DOMAINS[domain.name] = domain
    declaration.cache_clear()


def import_ops(package: str) -> None:
    """Import each module of a package, so that its decorators declare its ops."""
    for module in pkgutil.iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")


def native_format(domain: str) -> str:
    """The format in which a runtime takes the domain's ops, or else opscope's own."""
    return next(iter(DOMAINS[domain].formats if domain in DOMAINS else ()), "opsn")


@lru_cache(maxsize=4096)
def declaration(domain: str, op: str, opset: int) -> Declaration:
    """What `op` means in version `opset` of `domain`."""
    known = DOMAINS.get("" if domain == "ai.onnx" else domain)
    if known is None and domain == _FOR_ONE_CPU:
        raise UnsupportedError(
            f"the file was made for one CPU: ops of the domain {domain!r} lay tensors out for its vector width. "
            "Optimise the original again at the level ORT_ENABLE_EXTENDED"
        )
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
