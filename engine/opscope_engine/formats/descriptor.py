"""All that the rest of opscope knows of a format. Each format's package declares one, as `FORMAT`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from opscope_engine.errors import FormatError
from opscope_engine.flat import Buffer
from opscope_engine.flat.annotations import Annotations
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.content import Content
from opscope_engine.graph import Net

Chunks: TypeAlias = Iterable[bytes | bytearray | memoryview]
"""A file in pieces, so that a large net is saved without holding all its bytes at once."""


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    """Its files' suffix, without the dot."""
    label: str
    """As a sentence names it: "an ONNX, TFLite or MNN model"."""
    menu_label: str = ""
    """As menus and the hex view name it, if not by its suffix."""
    recognises: Callable[[Buffer], bool]
    """It should know a damaged file too, so that the file gets the right error."""
    rank: int = 0
    """The lowest is asked first. 0 is for a file identifier; the weaker the sign, the higher the rank."""
    read: Callable[[Content], Net]
    annotate: Callable[[Annotations], None]
    owners: Callable[[Annotations], Owners] = lambda _: Owners()
    signature_owners: Callable[[Annotations, str], Owners] | None = None
    """For a format with several entry points: the owners in the net of one of them."""
    write: Callable[[Net], Chunks] | None = None
    save: Callable[[Net, Path, bool], None] | None = None
    """Only for a format that may put its weights in a second file. The flag is `external_data`."""
    lowers: bool = False
    """Whether its writer turns ONNX's ops into its own."""
    is_model: bool = True
    """A file of parameters can be annotated, but not opened."""


class NoModelError(FormatError):
    """The bytes are in none of the formats. The message follows "expected a model, but"."""


def on_first_use(module: str, name: str) -> Callable[..., Any]:
    """A function that is imported when first called, so that `import opscope` does not load every format's ops."""
    return lambda *arguments: getattr(import_module(module), name)(*arguments)


def has_identifier(data: Buffer, identifier: bytes) -> bool:
    """One wrong byte in a FlatBuffer's identifier is damage, not another format."""
    head = bytes(data[:8])
    # In ONNX, these bytes are the producer's name.
    is_onnx = head[:1] + head[2:3] == b"\x08\x12"
    return not is_onnx and sum(found == right for found, right in zip(head[4:], identifier, strict=False)) >= 3
