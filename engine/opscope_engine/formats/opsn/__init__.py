"""Our own format. `schemas/opsn.fbs` and `docs/opsn.md` describe it."""

from opscope_engine.formats.opsn.header import recognises
from opscope_engine.formats.opsn.reader import read
from opscope_engine.formats.opsn.writer import to_bytes, write

__all__ = ["read", "recognises", "to_bytes", "write"]
