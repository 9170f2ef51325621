"""Arm NN's .armnn files."""

from opscope_engine.formats.armnn.header import recognises
from opscope_engine.formats.descriptor import Format, on_first_use

FORMAT = Format(
    name="armnn",
    label="Arm NN",
    recognises=recognises,
    rank=3,
    read=on_first_use(f"{__name__}.reader", "read"),
    annotate=on_first_use(f"{__name__}.annotations", "annotate"),
    owners=on_first_use(f"{__name__}.annotations", "owners"),
    write=on_first_use(f"{__name__}.writer", "write"),
    lowers=True,
)
