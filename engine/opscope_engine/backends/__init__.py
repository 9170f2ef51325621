"""Kernels, by backend. Each backend is imported when it is first asked for, since Numba is slow to load."""

from opscope_engine.backends.protocol import Backend
from opscope_engine.errors import InvalidError

BACKENDS = ("cpu", "reference")

FALLBACKS = {"cuda": ("cpu", "reference"), "cpu": ("reference",)}
"""Who runs an op that a backend has no kernel for, in order of preference."""


def create_backend(name: str, threads: int) -> Backend:
    if name == "cpu":
        from opscope_engine.backends.cpu import CpuBackend

        return CpuBackend(threads)
    if name == "reference":
        from opscope_engine.backends.reference import ReferenceBackend

        return ReferenceBackend()
    raise InvalidError(f"there is no backend {name!r}; choose {' or '.join(map(repr, BACKENDS))}")
