"""ONNX Runtime's .ort files: an ONNX model in a FlatBuffer. They are read, and saved as ONNX or .opsn."""

from opscope_engine.formats.descriptor import Format, has_identifier, on_first_use

FORMAT = Format(
    name="ort",
    label=".ort",
    recognises=lambda data: has_identifier(data, b"ORTM"),
    read=on_first_use(f"{__name__}.reader", "read"),
    annotate=on_first_use(f"{__name__}.annotations", "annotate"),
    owners=on_first_use(f"{__name__}.annotations", "owners"),
)
