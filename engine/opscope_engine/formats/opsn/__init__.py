"""Our own format. `schemas/opsn.fbs` and `docs/opsn.md` describe it."""

from opscope_engine.formats.descriptor import Format, has_identifier
from opscope_engine.formats.opsn.annotations import annotate, owners
from opscope_engine.formats.opsn.reader import read
from opscope_engine.formats.opsn.writer import write

FORMAT = Format(
    name="opsn",
    label=".opsn",
    recognises=lambda data: has_identifier(data, b"OPSN"),
    read=read,
    annotate=annotate,
    owners=owners,
    write=write,
)
