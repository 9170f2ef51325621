"""The formats that opscope knows. A new one is a row of `FORMATS`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError
from opscope_engine.files import read_file
from opscope_engine.flat import Buffer
from opscope_engine.flat.annotations import Marks
from opscope_engine.formats import armnn, mnn, onnx, opsn, paddle, parameters, tflite
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.content import Content
from opscope_engine.formats.foreign import MODEL_FORMATS
from opscope_engine.formats.onnx import annotations as onnx_marks
from opscope_engine.formats.opsn import annotations as opsn_marks
from opscope_engine.graph import Net

_MOST_PROTOBUF_BYTES = 2**31


@dataclass(frozen=True)
class Writer:
    to_bytes: Callable[[Net], bytes]
    write: Callable[[Net, Path, bool], None]
    """The flag is `save`'s `external_data`."""


@dataclass(frozen=True)
class Format:
    """`name` is its files' suffix. `recognises` should know a damaged file too, so that it gets the right error."""

    name: str
    recognises: Callable[[Buffer], bool]
    read: Callable[[Content], Net]
    survey: Callable[[Marks], None]
    owners: Callable[[Marks], Owners]
    writer: Writer | None


def _in_one_file(to_bytes: Callable[[Net], bytes], write: Callable[[Net, Path], None] | None = None) -> Writer:
    """`write` is for a format that can save a large net without holding all its bytes at once."""

    def save(net: Net, path: Path, external_data: bool) -> None:
        if external_data:
            raise FormatError(f"external_data is for ONNX; one {path.suffix} file holds all its weights")
        if write:
            write(net, path)
        else:
            data = to_bytes(net)
            with replacing(path) as file:
                file.write(data)

    return Writer(to_bytes, save)


def _read_onnx(content: Content) -> Net:
    if len(content.data) > _MOST_PROTOBUF_BYTES:
        raise FormatError(f"expected {MODEL_FORMATS}, but only ONNX could begin so, and no ONNX file passes 2 GB")
    # Protobuf needs bytes. Copying them out of a mapping would make the file resident twice.
    if isinstance(content.data, bytes) or content.path is None:
        return onnx.read(bytes(content.data), content.path)
    return onnx.read(read_file(content.path, "an ONNX model"), content.path)


def _refuse_parameters(content: Content) -> NoReturn:
    raise FormatError("it seems to hold parameters, which opscope.Scope.from_bytes reads, but no net")


FORMATS = (
    Format(
        "opsn",
        opsn.recognises,
        lambda content: opsn.read(content.data),
        opsn_marks.survey,
        opsn_marks.owners,
        _in_one_file(opsn.to_bytes, opsn.write),
    ),
    Format(
        "tflite",
        tflite.recognises,
        lambda content: tflite.read(content.data),
        tflite.survey,
        tflite.owners,
        _in_one_file(tflite.to_bytes, tflite.write),
    ),
    Format("scope", parameters.recognises, _refuse_parameters, parameters.survey, parameters.owners, None),
    Format(
        "nb",
        paddle.recognises,
        lambda content: paddle.read(content.data),
        paddle.survey,
        paddle.owners,
        _in_one_file(paddle.to_bytes),
    ),
    Format(
        "armnn",
        armnn.recognises,
        lambda content: armnn.read(content.data),
        armnn.survey,
        armnn.owners,
        _in_one_file(armnn.to_bytes),
    ),
    Format(
        "mnn",
        mnn.recognises,
        lambda content: mnn.read(content.data, content.path),
        mnn.survey,
        mnn.owners,
        _in_one_file(mnn.to_bytes),
    ),
    # ONNX has no sign of its own, so it comes last and takes the rest.
    Format("onnx", lambda _: True, _read_onnx, onnx_marks.survey, onnx_marks.owners, Writer(onnx.to_bytes, onnx.write)),
)


def format_of(data: Buffer) -> Format:
    return next(known for known in FORMATS if known.recognises(data))


def writer_named(name: object) -> Writer:
    writers = {known.name: known.writer for known in FORMATS if known.writer}
    if not isinstance(name, str) or name.lower() not in writers:
        raise FormatError(f"opscope writes no format {name!r}; expected {' or '.join(map(repr, sorted(writers)))}")
    return writers[name.lower()]
