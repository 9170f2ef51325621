"""Arm NN's .armnn files. The reader and the writer need the schema and the ops, so they load on first use."""

from opscope_engine.formats.armnn.header import recognises
from opscope_engine.formats.lazy import on_first_use

__all__ = ["owners", "read", "recognises", "survey", "to_bytes"]

read = on_first_use(f"{__name__}.reader", "read")
survey, owners = (on_first_use(f"{__name__}.annotations", name) for name in ("survey", "owners"))
to_bytes = on_first_use(f"{__name__}.writer", "to_bytes")
