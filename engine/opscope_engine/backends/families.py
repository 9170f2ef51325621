"""A backend's kernels register themselves when their modules are imported."""

import functools
import importlib
import pkgutil


@functools.cache
def import_families(backend: str) -> None:
    """Import every module under the `kernels` package of the backend's package."""
    kernels = importlib.import_module(f"{backend}.kernels")
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)
