"""MNN's files, which `schemas/mnn.fbs` describes. The reader and the writer load MNN's ops, so they wait."""

from opscope_engine.formats.lazy import on_first_use
from opscope_engine.formats.mnn.header import recognises

__all__ = ["owners", "read", "recognises", "survey", "to_bytes"]

read = on_first_use(f"{__name__}.reader", "read")
survey, owners = (on_first_use(f"{__name__}.annotations", name) for name in ("survey", "owners"))
to_bytes = on_first_use(f"{__name__}.writer", "to_bytes")
