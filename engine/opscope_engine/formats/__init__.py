"""Model files: the content decides how one is read, and the suffix how one is written."""

import os

from opscope_engine.errors import FormatError
from opscope_engine.formats.content import Source, content_of, release_pages
from opscope_engine.formats.files import as_path
from opscope_engine.formats.table import format_of, writer_named
from opscope_engine.graph import Net
from opscope_engine.graph.editing import note_loaded, note_saved

_EXPECTED = "an ONNX model or an .opsn file"


def load(source: Source) -> Net:
    """Open a model from its path or its bytes.

    The weights of an .opsn file of 1 MB or more are mapped, not read. While the net lives, that file may be deleted or
    replaced, as `save` does, but must not be overwritten in place.
    """
    content = content_of(source, _EXPECTED)
    try:
        if not len(content.data):
            raise FormatError(f"it is empty; expected {_EXPECTED}")
        net = format_of(content.data).read(content)
    except FormatError as error:
        raise FormatError(f"cannot open {content.label}: {error}") from error.__cause__
    release_pages(content)
    if content.path is not None:
        note_loaded(net, content.path)
    return net


def serialize(net: Net, format: str = "opsn") -> bytes:
    """The bytes of the file that `save` would write. `format` is a suffix without its dot."""
    return writer_named(format).to_bytes(_checked(net))


def save(net: Net, path: str | os.PathLike[str], *, external_data: bool = False) -> None:
    """Write a net in the format that the suffix names. If that fails, a file that was there stays whole.

    For ONNX: with `external_data`, or when they pass its 2 GB limit, the weights go into a second file beside it.
    """
    target = as_path(path, "a path to save to")
    writer_named(target.suffix.removeprefix(".")).write(_checked(net), target, external_data)
    note_saved(net, target)


def _checked(net: Net) -> Net:
    if not isinstance(net, Net):
        raise FormatError(f"only a Net can be saved, not a {type(net).__name__}")
    return net
