"""Paddle-Lite's .nb files."""

from opscope_engine.formats.lazy import on_first_use
from opscope_engine.formats.paddle.container import recognises

__all__ = ["owners", "read", "recognises", "survey", "to_bytes"]

read = on_first_use(f"{__name__}.reader", "read")
survey = on_first_use(f"{__name__}.annotations", "survey")
owners = on_first_use(f"{__name__}.annotations", "owners")
to_bytes = on_first_use(f"{__name__}.writer", "to_bytes")
