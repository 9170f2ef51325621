"""The bytes that stand for a net: its own file while it is unedited, and else what a save would write."""

from contextlib import suppress
from pathlib import Path

from opscope_engine.errors import OpscopeError
from opscope_engine.formats import serialize
from opscope_engine.formats.byte_map.byte_map import ByteMap, byte_map
from opscope_engine.formats.table import written_names
from opscope_engine.graph import Net
from opscope_engine.graph.editing import history_of
from opscope_engine.ops import FORMAT_DOMAINS, native_format


def own_format(net: Net) -> str:
    """That of the net's file, or else of its ops. A net of ONNX ops without a file is at home in .opsn."""
    origin = history_of(net).origin
    if origin and (suffix := origin.path.suffix.removeprefix(".").lower()) in written_names():
        return suffix
    return next((native_format(node.domain) for node in net.nodes if node.domain in FORMAT_DOMAINS), "opsn")


def bytes_of(net: Net, format: str) -> tuple[ByteMap, Path | None]:
    """Also the file, if these are its very bytes. A format that cannot hold the net raises."""
    history = history_of(net)
    origin = history.origin
    if origin and not history.edits and origin.metadata == net.metadata and origin.is_unchanged():
        with suppress(OpscopeError):
            if format == own_format(net) and (found := byte_map(origin.path)).format == format:
                return found, origin.path
    return byte_map(serialize(net, format)), None
