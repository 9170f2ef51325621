"""TFLite's files, which `schemas/tflite.fbs` describes. The reader and the writer load TFLite's ops, so they wait."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from opscope_engine.formats.tflite.header import recognises

__all__ = ["owners", "read", "recognises", "survey", "to_bytes", "write"]


def _on_first_use(module: str, name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module(f"{__name__}.{module}"), name)(*arguments)


read = _on_first_use("reader", "read")
survey, owners = _on_first_use("marks", "survey"), _on_first_use("marks", "owners")
to_bytes, write = _on_first_use("writer", "to_bytes"), _on_first_use("writer", "write")
