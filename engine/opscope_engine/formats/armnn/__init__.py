"""Arm NN's .armnn files. The reader and the writer need the schema and the ops, so they load on first use."""

from pathlib import Path

from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError
from opscope_engine.flat import Buffer
from opscope_engine.flat.marks import Marks
from opscope_engine.formats.armnn.header import recognises
from opscope_engine.formats.owners import Owners
from opscope_engine.graph import Net

__all__ = ["owners", "read", "recognises", "survey", "to_bytes", "write"]


def read(data: Buffer) -> Net:
    from opscope_engine.formats.armnn import reader

    return reader.read(data)


def to_bytes(net: Net) -> bytes:
    from opscope_engine.formats.armnn import writer

    return writer.to_bytes(net)


def write(net: Net, path: Path, external_data: bool) -> None:
    if external_data:
        raise FormatError("external_data is for ONNX; an .armnn file holds its weights")
    data = to_bytes(net)
    with replacing(path) as file:
        file.write(data)


def survey(found: Marks) -> None:
    from opscope_engine.formats.armnn import marks

    marks.survey(found)


def owners(found: Marks) -> Owners:
    from opscope_engine.formats.armnn import marks

    return marks.owners(found)
