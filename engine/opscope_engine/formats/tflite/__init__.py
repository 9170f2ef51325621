"""TFLite's files, which `schemas/tflite.fbs` describes. The reader and the writer load TFLite's ops, so they wait."""

from opscope_engine.formats.lazy import on_first_use
from opscope_engine.formats.tflite.header import recognises

__all__ = ["owners", "read", "recognises", "survey", "to_bytes", "write"]

read = on_first_use(f"{__name__}.reader", "read")
survey, owners = (on_first_use(f"{__name__}.annotations", name) for name in ("survey", "owners"))
to_bytes, write = (on_first_use(f"{__name__}.writer", name) for name in ("to_bytes", "write"))
