"""The bytes that stand for a net: its own file while it is unedited, and else what a save would write."""

from contextlib import suppress
from pathlib import Path

from opscope_engine.errors import OpscopeError
from opscope_engine.formats import serialize
from opscope_engine.formats.byte_map.byte_map import ByteMap, byte_map
from opscope_engine.formats.table import format_named, written_names
from opscope_engine.graph import Net
from opscope_engine.graph.editing import history_of
from opscope_engine.ops import FORMAT_DOMAINS, native_format


def _unedited_file(net: Net) -> Path | None:
    history = history_of(net)
    origin = history.origin
    is_same = origin and not history.edits and origin.metadata == net.metadata and origin.is_unchanged()
    return origin.path if origin and is_same else None


def read_only_format(net: Net) -> str | None:
    """The format of the net's file, if opscope cannot write it and the file still stands for the net."""
    path = _unedited_file(net)
    known = format_named(path.suffix.removeprefix(".").lower()) if path else None
    return known.name if known and known.is_model and not known.write else None


def own_format(net: Net) -> str:
    """That of the net's file, or else of its ops. A net of ONNX ops without a file is at home in .opsn."""
    if read_only := read_only_format(net):
        return read_only
    origin = history_of(net).origin
    if origin and (suffix := origin.path.suffix.removeprefix(".").lower()) in written_names():
        return suffix
    return next((native_format(node.domain) for node in net.nodes if node.domain in FORMAT_DOMAINS), "opsn")


def bytes_of(net: Net, format: str) -> tuple[ByteMap, Path | None]:
    """Also the file, if these are its very bytes. A format that cannot hold the net raises."""
    if path := _unedited_file(net):
        with suppress(OpscopeError):
            if format == own_format(net) and (found := byte_map(path, signature=net.signature)).format == format:
                return found, path
    return byte_map(serialize(net, format), signature=net.signature), None
