"""Paddle-Lite's .nb files. All but `recognises` needs the table of ops, so it is imported on first use."""

from pathlib import Path

from opscope_engine import flat
from opscope_engine.flat.marks import Marks
from opscope_engine.formats.owners import Owners
from opscope_engine.formats.paddle.container import recognises
from opscope_engine.graph import Net

__all__ = ["owners", "read", "recognises", "survey", "to_bytes", "write"]


def read(data: flat.Buffer) -> Net:
    from opscope_engine.formats.paddle import reader

    return reader.read(data)


def survey(found: Marks) -> None:
    from opscope_engine.formats.paddle import marks

    marks.survey(found)


def owners(found: Marks) -> Owners:
    from opscope_engine.formats.paddle import marks

    return marks.owners(found)


def to_bytes(net: Net) -> bytes:
    from opscope_engine.formats.paddle import writer

    return writer.to_bytes(net)


def write(net: Net, path: Path, external_data: bool) -> None:
    from opscope_engine.formats.paddle import writer

    writer.write(net, path, external_data)
