"""Model files: the content decides how one is read, and the suffix how one is written."""

import os
from pathlib import Path
from typing import TypeAlias

from opscope_engine.errors import FormatError
from opscope_engine.formats import onnx
from opscope_engine.formats.files import as_path, read_file
from opscope_engine.graph import Net
from opscope_engine.graph.editing import note_loaded, note_saved

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


def load(source: Source) -> Net:
    """Open a model from its path or its bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        path, data, label = None, bytes(source), "the data"
    else:
        path = as_path(source, "a model's path or bytes")
        data, label = read_file(path, "an ONNX model"), repr(str(path))
    try:
        if not data:
            raise FormatError("it is empty; expected an ONNX model")
        net = onnx.read(data, path)
    except FormatError as error:
        raise FormatError(f"cannot open {label}: {error}") from error.__cause__
    if path:
        note_loaded(net, path)
    return net


def serialize(net: Net, format: str) -> bytes:
    """The bytes of the file that `save` would write. `format` is a suffix without its dot."""
    _check_writable(net, format)
    return onnx.to_bytes(net)


def save(net: Net, path: str | os.PathLike[str], *, external_data: bool = False) -> None:
    """Write a net in the format that the suffix names. If that fails, a file that was there stays whole.

    With `external_data`, or when they pass ONNX's 2 GB limit, the weights go into a second file beside it.
    """
    target: Path = as_path(path, "a path to save to")
    _check_writable(net, target.suffix.removeprefix("."))
    onnx.write(net, target, external_data)
    note_saved(net, target)


def _check_writable(net: Net, format: str) -> None:
    if not isinstance(net, Net):
        raise FormatError(f"only a Net can be saved, not a {type(net).__name__}")
    if not isinstance(format, str) or format.lower() != "onnx":
        raise FormatError(f"opscope writes no format {format!r}; expected 'onnx'")
