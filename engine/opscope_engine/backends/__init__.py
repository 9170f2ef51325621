"""Kernels, by backend. Each backend is imported when it is first asked for, since Numba is slow to load."""

from opscope_engine.backends.protocol import Backend
from opscope_engine.errors import InvalidError, UnsupportedError

BACKENDS = ("cpu", "reference", "cuda")

FALLBACKS = {"cuda": ("cpu", "reference"), "cpu": ("reference",)}
"""Who runs an op that a backend has no kernel for, in order of preference."""


def create_backend(name: str, threads: int) -> Backend:
    if name == "cpu":
        from opscope_engine.backends.cpu import CpuBackend

        return CpuBackend(threads)
    if name == "reference":
        from opscope_engine.backends.reference import ReferenceBackend

        return ReferenceBackend()
    if name == "cuda":
        if reason := unavailable(name):
            raise UnsupportedError(f"the backend 'cuda' cannot be used: {reason}")
        from opscope_engine.backends.cuda.backend import CudaBackend

        return CudaBackend(threads)
    raise InvalidError(f"there is no backend {name!r}; choose {' or '.join(map(repr, BACKENDS))}")


def unavailable(name: str) -> str | None:
    """Why a backend cannot be used on this machine, if it cannot."""
    if name == "cuda":
        from opscope_engine.backends.cuda.availability import obstacle

        return obstacle()
    return None if name in BACKENDS else f"there is no backend {name!r}"
