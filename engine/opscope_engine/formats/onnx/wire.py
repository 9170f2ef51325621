"""From bytes to ONNX's model message, or to the reason why they are none."""

from google.protobuf.message import DecodeError
from onnx import ModelProto

from opscope_engine.errors import FormatError
from opscope_engine.formats.content import Content
from opscope_engine.formats.descriptor import NoModelError
from opscope_engine.formats.varints import MOST_VARINT_BYTES, varint_at

_VARINT, _SIZED = 0, 2
_IR_VERSION_TAG = 0x08
_MOST_BYTES = 2**31


def parse(content: Content) -> ModelProto:
    if len(content.data) > _MOST_BYTES:
        raise NoModelError("only ONNX could begin so, and no ONNX file passes 2 GB")
    data = content.take()
    foreign = f"it begins with {data[:16]!r}"
    try:
        model = ModelProto.FromString(data)
    except DecodeError:
        raise (FormatError(_damage(data)) if data[0] == _IR_VERSION_TAG else NoModelError(foreign)) from None
    if not model.HasField("graph"):
        model.DiscardUnknownFields()
        if model.ir_version and model.ByteSize() == len(data):
            raise FormatError(f"it is cut off at byte {len(data):,}; expected an ONNX model's graph there")
        raise NoModelError(foreign)
    if not model.opset_import:
        raise FormatError(
            f"it ends at byte {len(data):,} without the opsets that an ONNX model must name: "
            "it is cut off, or older than ONNX 1.0"
        )
    return model


def _damage(data: bytes) -> str:
    """Follows the model's own fields to the one that breaks."""
    at = 0
    while at < len(data):
        start = at
        tag, at = _next_number(data, at)
        field = ModelProto.DESCRIPTOR.fields_by_number.get(tag >> 3 & 0xFFFF)
        if field is None or tag & 7 not in (_VARINT, _SIZED):
            return f"it is damaged, or no ONNX model: expected one of a model's fields at byte {start:,}"
        size, at = _next_number(data, at)
        at += size if tag & 7 == _SIZED else 0
        if at > len(data):
            return (
                f"it is cut off: it ends at byte {len(data):,}, "
                f"but the ONNX model's {field.name} is expected to reach byte {at:,}"
            )
        try:
            ModelProto.FromString(data[start:at])
        except DecodeError:
            return f"the ONNX model's {field.name} is damaged or nested too deeply, between bytes {start:,} and {at:,}"
    return "it is a damaged ONNX model"


def _next_number(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and the offset after it, which lies past the end if the number is cut off."""
    value, size = varint_at(data, at, len(data))
    return value, at + size if size else min(at + MOST_VARINT_BYTES, len(data) + 1)


def text(value: str | bytes) -> str:
    """Protobuf hands over a string field as bytes if it is not UTF-8."""
    if isinstance(value, bytes):
        raise FormatError(f"it is damaged: expected UTF-8 text, but found {value[:40]!r}")
    return value
