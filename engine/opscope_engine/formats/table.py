"""The formats that opscope knows. A new one adds its descriptor to `FORMATS`, and all else follows from that."""

from opscope_engine.errors import FormatError
from opscope_engine.flat import Buffer
from opscope_engine.formats import armnn, mnn, onnx, opsn, ort, paddle, parameters, tflite
from opscope_engine.formats.descriptor import Format

FORMATS = (
    onnx.FORMAT,
    tflite.FORMAT,
    mnn.FORMAT,
    armnn.FORMAT,
    paddle.FORMAT,
    ort.FORMAT,
    opsn.FORMAT,
    parameters.FORMAT,
)
"""In the order in which a sentence lists them."""


def format_of(data: Buffer) -> Format:
    return next(known for known in sorted(FORMATS, key=lambda known: known.rank) if known.recognises(data))


def format_named(name: str | None) -> Format | None:
    return next((known for known in FORMATS if known.name == name), None)


def model_formats() -> list[Format]:
    return [known for known in FORMATS if known.is_model]


def model_labels() -> str:
    *others, last = (known.label for known in model_formats())
    return f"{', '.join(others)} or {last}"


def written_names() -> list[str]:
    """As menus list them: first those that hold any net of ONNX ops."""
    ordered = sorted(FORMATS, key=lambda known: (known.lowers, known.rank))
    return [known.name for known in ordered if known.write]


def writer_named(name: object) -> Format:
    known = format_named(name.lower()) if isinstance(name, str) else None
    if known is None or known.write is None:
        expected = " or ".join(map(repr, sorted(written_names())))
        raise FormatError(f"opscope writes no format {name!r}; expected {expected}")
    return known
