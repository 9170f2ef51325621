"""A format's functions, imported when first called, so that `import opscope` does not load every format's ops."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(module: str, name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module(module), name)(*arguments)
