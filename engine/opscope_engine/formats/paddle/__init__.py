"""Paddle-Lite's .nb files."""

from opscope_engine.formats.descriptor import Format, on_first_use
from opscope_engine.formats.paddle.container import recognises

FORMAT = Format(
    name="nb",
    label="Paddle-Lite",
    recognises=recognises,
    rank=2,
    read=on_first_use(f"{__name__}.reader", "read"),
    annotate=on_first_use(f"{__name__}.annotations", "annotate"),
    owners=on_first_use(f"{__name__}.annotations", "owners"),
    write=on_first_use(f"{__name__}.writer", "write"),
    lowers=True,
)
