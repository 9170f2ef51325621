"""MNN's files, which `schemas/mnn.fbs` describes."""

from opscope_engine.formats.descriptor import Format, on_first_use
from opscope_engine.formats.mnn.header import recognises

FORMAT = Format(
    name="mnn",
    label="MNN",
    recognises=recognises,
    rank=4,
    read=on_first_use(f"{__name__}.reader", "read"),
    annotate=on_first_use(f"{__name__}.annotations", "annotate"),
    owners=on_first_use(f"{__name__}.annotations", "owners"),
    write=on_first_use(f"{__name__}.writer", "write"),
    lowers=True,
)
