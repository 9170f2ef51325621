"""The class names that a model's file carries, and how a list of names lines up with a model's classes."""

import ast
import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress

from opscope_engine.data.labels import checked_class_names, parse_labels
from opscope_engine.data.pictures.files import is_picture
from opscope_engine.data.tables import decode_text
from opscope_engine.errors import FormatError, OpscopeError
from opscope_engine.formats.tflite.passthrough import EXTRA
from opscope_engine.graph.structure import Graph, parts_of

_KEYS = ("names", "id2label", "labels", "class_names", "classes")
_BACKGROUND = ("???", "background", "__background__", "dummy")
_LARGEST_FILE = 1 << 22
_NO_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def stated_class_names(net: Graph) -> dict[int, str]:
    """From its metadata, as Ultralytics writes `names`, or from the zip that ends a TFLite file. Damage gives none."""
    parts = parts_of(net)
    for text in (*(parts.metadata[key] for key in _KEYS if key in parts.metadata), *_packed(parts.extras.get(EXTRA))):
        if names := _literal(text):
            return names
        with suppress(OpscopeError):
            # One line of other text, such as a count of classes, is no list.
            if len(names := parse_labels(text, "the model's labels")) > 1:
                return names
    return {}


def labels_in_upload(title: str, data: bytes) -> dict[int, str]:
    if is_picture(data):
        raise FormatError(f"{title!r} is a picture, not a labels file. The Input tab feeds a picture to the model")
    return parse_labels(decode_text(data, repr(title)), repr(title))


def without_background(names: Mapping[int, str]) -> Mapping[int, str]:
    """For a model whose class 0 is the first after the background."""
    if names.get(0, "").lower() not in _BACKGROUND:
        return names
    return {label - 1: name for label, name in names.items() if label}


def lined_up(names: Mapping[int, str], count: int) -> tuple[Mapping[int, str], str]:
    """The names of `count` classes, and a remark if the numbers differ, as ImageNet's may by a background."""
    listed = max(names, default=-1) + 1
    if listed in (0, count):
        return names, ""
    if listed == count + 1 and (shorter := without_background(names)) is not names:
        return shorter, f"The first label, {names[0]!r}, is left out: the model has no background class."
    if (listed, count) == (1000, 1001):
        shifted = {0: "background"} | {label + 1: name for label, name in names.items()}
        return shifted, "There are 1,000 labels for 1,001 classes, so class 0 is taken for the background."
    return names, f"There are {listed:,} labels for {count:,} classes, so they may not be this model's."


def _literal(text: str) -> dict[int, str]:
    with suppress(*_NO_LITERAL, OpscopeError):
        stated = ast.literal_eval(text)
        return checked_class_names(stated.get("names", stated) if isinstance(stated, dict) else stated)
    return {}


def _packed(data: bytes | None) -> Iterator[str]:
    """A vocabulary and a table of score calibration are text files too."""
    with suppress(
        zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError, ValueError, OpscopeError
    ):
        archive = zipfile.ZipFile(io.BytesIO(data or b""))
        for member in sorted(archive.infolist(), key=lambda member: "label" not in member.filename.lower()):
            name = member.filename.lower()
            is_text = name.endswith((".txt", ".json")) and "vocab" not in name and "calibration" not in name
            if is_text and member.file_size < _LARGEST_FILE:
                yield decode_text(archive.read(member), name)
