"""Opens what a user gives as an input. The content decides what it is, never the suffix."""

import io
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import TensorProto
from PIL import Image

from opscope_engine.data.pictures.files import Picture, as_plain_picture, decode_picture, is_picture
from opscope_engine.data.sound_signatures import is_sound
from opscope_engine.data.sounds import Sound, decode_sound
from opscope_engine.data.tensors.numpy_files import NPY_MAGIC, parse_tensors
from opscope_engine.data.tensors.printed import printed_array
from opscope_engine.errors import FormatError
from opscope_engine.files import as_path, read_file
from opscope_engine.formats.onnx.tensors import take_array
from opscope_engine.graph.history import file_stamp
from opscope_engine.memory import check_room
from opscope_engine.tensors import Array, frozen_copy, natural_array

Content: TypeAlias = Picture | Sound | Array | dict[str, Array] | bytes

_EXPECTED = "a picture, a sound, a tensor (.npy, .npz, .pb or raw) or numbers as text"
_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")
_TYPED_NUMBERS = re.compile(r"\[*[-+]?\.?\d[-+.,eE\d\s\[\]]*")
_OTHER_FILES = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)": "a web page. Download the file that it shows",
    rb"(?i)\s*<(?:\?xml|svg)": "XML or SVG. Save a picture as PNG",
    rb"....ftyp(?:hei|hev|mif|avi)": "a HEIC or AVIF picture. Save it as JPEG or PNG",
    rb"....ftyp": "a video or an MP4 sound. Save a frame as PNG, or the sound as WAV",
    rb"\x1a\x45\xdf\xa3|RIFF....AVI ": "a video or a WebM sound. Save a frame as PNG, or the sound as WAV",
    rb"#!AMR|\x30\x26\xb2\x75\x8e\x66|wvpk": "an AMR, WMA or WavPack sound. Save it as WAV",
    rb"MATLAB \d\.\d MAT|\x89HDF\r\n": "a MATLAB or HDF5 file. Save its array with numpy.save",
    rb"%PDF-": "a PDF document. Save a page as PNG",
    rb"\x80[\4\5]\x95....\0\0\0\0|\x80[\2\3]c[a-z_.]{4}": "a pickle, which could run code. Save arrays with numpy.save",
    rb"\x1f\x8b\x08[\0\x08]": "packed with gzip. Unpack it first",
}


@dataclass(frozen=True, eq=False)
class Source:
    content: Content
    title: str
    """The file's name without its folder, or empty if it came from no file."""
    path: Path | None = None
    stamp: tuple[int, ...] | None = None
    """Of the file, from before it was read."""

    def has_changed(self) -> bool:
        """Whether its path holds another file now."""
        return self.path is not None and file_stamp(self.path) not in (None, self.stamp)

    @property
    def label(self) -> str:
        return repr(self.title) if self.title else f"the {self.kind}"

    @property
    def kind(self) -> str:
        """A key of `settings.APPLICABLE`."""
        kinds = {Picture: "picture", Sound: "sound", bytes: "text or raw data"}
        return kinds.get(type(self.content), "tensor")


def open_source(given: Any, *, title: str = "", raw: bool = False) -> Source:
    """A path, a file's bytes, an open file, a PIL image or an array. `raw` takes the bytes for bare values."""
    if isinstance(given, Image.Image):
        return Source(as_plain_picture(given, "the picture"), title)
    path = stamp = None
    if isinstance(given, str | os.PathLike):
        path = as_path(given, _EXPECTED)
        stamp = file_stamp(path)
        with suppress(OSError):
            check_room(path.stat().st_size)
        data, title = read_file(path, _EXPECTED), path.name
    elif isinstance(given, bytes | bytearray | memoryview):
        data = bytes(given)
    elif isinstance(given, io.IOBase):
        read = given.read()
        data = read.encode() if isinstance(read, str) else read
    else:
        return Source(frozen_copy(natural_array(given)), title)
    label = repr(title) if title else "the data"
    if not data:
        raise FormatError(f"{label} is empty; expected {_EXPECTED}")
    return Source(data if raw else _decoded(data, label, path), title, path, stamp)


def open_typed(text: str, *, raw: bool = False) -> Source:
    """What is typed for an input: a path, or a few numbers such as `16000` or `0.5, 1`."""
    if _TYPED_NUMBERS.fullmatch(text) and not os.path.exists(text):
        with suppress(FormatError):
            return open_source(printed_array(text, "the text"))
    return open_source(text, raw=raw)


def _decoded(data: bytes, label: str, path: Path | None) -> Content:
    if is_picture(data):
        return decode_picture(data, label)
    if is_sound(data):
        return decode_sound(data, label)
    if data.startswith((NPY_MAGIC, *_ZIP_STARTS)):
        return parse_tensors(io.BytesIO(data), label)
    for start, what in _OTHER_FILES.items():
        if re.match(start, data[:200], re.DOTALL):
            raise FormatError(f"{label} is {what}")
    tensor = _as_onnx_tensor(data)
    if tensor is None:
        return data
    try:
        return take_array(tensor, path)
    except FormatError as error:
        raise FormatError(f"cannot read {label}, an ONNX tensor: {error}") from None


def _as_onnx_tensor(data: bytes) -> TensorProto | None:
    """It has no magic. But it starts with its sizes or its type, and other bytes hardly ever parse to the end."""
    if data[0] not in b"\x08\x0a\x10":
        return None
    try:
        tensor = TensorProto.FromString(data)
    except DecodeError:
        return None
    is_tensor = tensor.data_type and len(tensor.ListFields()) > 1 and not len(UnknownFieldSet(tensor))
    return tensor if is_tensor else None
