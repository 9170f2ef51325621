"""TFLite's files, which `schemas/tflite.fbs` describes."""

from opscope_engine.formats.descriptor import Format, has_identifier, on_first_use

FORMAT = Format(
    name="tflite",
    label="TFLite",
    recognises=lambda data: has_identifier(data, b"TFL3"),
    read=on_first_use(f"{__name__}.reader", "read"),
    annotate=on_first_use(f"{__name__}.annotations", "annotate"),
    owners=on_first_use(f"{__name__}.annotations", "owners"),
    signature_owners=on_first_use(f"{__name__}.annotations", "owners"),
    write=on_first_use(f"{__name__}.writer", "write"),
    lowers=True,
)

as_first_subgraph = on_first_use(f"{__name__}.signatures", "as_first_subgraph")
