"""Model files: the content decides how one is read, and the suffix how one is written."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from opscope_engine.atomic import replacing
from opscope_engine.collector import collector_paused
from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.files import as_path
from opscope_engine.formats.content import Content, Source, content_of, release_pages
from opscope_engine.formats.descriptor import Chunks, Format, NoModelError
from opscope_engine.formats.foreign import foreign_kind
from opscope_engine.formats.node_limit import check_node_count
from opscope_engine.formats.table import format_of, model_labels, writer_named
from opscope_engine.graph import Net
from opscope_engine.graph.editing import note_loaded, note_saved
from opscope_engine.graph.mends import take_stated_fits, with_fits_stated
from opscope_engine.graph.signatures import no_such_signature
from opscope_engine.memory import keeping_all


def load(source: Source, signature: str | None = None) -> Net:
    """Open a model from its path, its bytes, or its name on Hugging Face, `hf://OWNER/REPO/FILE`.

    The net keeps its weights, whatever then happens to the file.

    `signature` chooses among a TFLite model's entry points, which `net.signatures` lists.
    """
    try:
        return read_model(replace(content_of(source, _a_model()), signature=signature))
    except MemoryError:
        raise UnsupportedError("there is not enough memory to open the model") from None


def read_model(content: Content) -> Net:
    try:
        if not len(content.data):
            raise FormatError(f"it is empty; expected {_a_model()}")
        if kind := foreign_kind(content.data):
            raise NoModelError(f"it is {kind}")
        with keeping_all(), collector_paused():
            net = format_of(content.data).read(content)
            if content.signature is not None:
                net = with_signature(net, content.signature)
    except NoModelError as error:
        raise FormatError(f"cannot open {content.label}: expected {_a_model()}, but {error}") from None
    except (FormatError, UnsupportedError) as error:
        kind_of_error = FormatError if isinstance(error, FormatError) else UnsupportedError
        raise kind_of_error(f"cannot open {content.label}: {_with_advice(str(error))}") from error.__cause__
    release_pages(content)
    take_stated_fits(net)
    if content.path is not None:
        note_loaded(net, content.path)
    return net


def with_signature(net: Net, key: str) -> Net:
    """Another entry point of the net's model. That model has the net's edits, and a save of the result keeps them."""
    if key == net.signature:
        return net
    if key not in net.signatures:
        raise FormatError(no_such_signature(key, net.signatures))
    return writer_named("tflite").read(Content(serialize(net, "tflite"), None, signature=key))


def _a_model() -> str:
    return f"an {model_labels()} model"


def _with_advice(cause: str) -> str:
    """Each format notices in its own way that a file ends too soon."""
    if not re.search(r"cut (off|short)", cause):
        return cause
    return f"{cause}{'' if cause.endswith(('.', '?')) else '.'} If a download or a copy stopped early, make it again"


def serialize(net: Net, format: str = "opsn") -> bytes:
    """The bytes of the file that `save` would write. `format` is a suffix without its dot."""
    with _within_memory():
        return b"".join(_chunks(writer_named(format), _checked(net)))


def save(net: Net, path: str | os.PathLike[str], *, external_data: bool = False) -> None:
    """Write a net in the format that the suffix names. If that fails, a file that was there stays whole.

    For ONNX: with `external_data`, or when they pass its 2 GB limit, the weights go into a second file beside it.
    """
    target = as_path(path, "a path to save to")
    known, written = writer_named(target.suffix.removeprefix(".")), _checked(net)
    with _within_memory():
        if known.save:
            known.save(written, target, external_data)
        elif external_data:
            raise FormatError(f"external_data is for ONNX; one {target.suffix} file holds all its weights")
        else:
            chunks = _chunks(known, written)
            with replacing(target) as file:
                file.writelines(chunks)
    note_saved(net, target)


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise UnsupportedError(
            "there is not enough memory to save the model. Saving it to an .opsn file takes no copy of its weights"
        ) from None


def _chunks(known: Format, net: Net) -> Chunks:
    assert known.write, "writer_named gives no other"
    return known.write(net)


def _checked(net: Net) -> Net:
    if not isinstance(net, Net):
        raise FormatError(f"only a Net can be saved, not a {type(net).__name__}")
    check_node_count(len(net.nodes))
    return with_fits_stated(net)
