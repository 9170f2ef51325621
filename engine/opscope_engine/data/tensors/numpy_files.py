"""Tensors in NumPy's files: one in an .npy file, or several by name in an .npz file. Nothing is ever unpickled."""

import io
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import IO

import numpy as np

from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError, UnsupportedError
from opscope_engine.files import as_path
from opscope_engine.memory import check_fits, check_room
from opscope_engine.tensors import Array, TensorInfo
from opscope_engine.units import bytes_text

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK"
_NUMPYS_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)

# What NumPy's header parser, `zipfile` and its decompressors raise on a damaged file.
_DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_tensors(path: str | os.PathLike[str]) -> Array | dict[str, Array]:
    """An .npy file's array, or an .npz file's arrays by name. The content decides which it is."""
    where = repr(os.fspath(path))
    try:
        with open(as_path(path, "an .npy or .npz file"), "rb") as file:
            return parse_tensors(file if file.seekable() else io.BytesIO(file.read()), where)
    except OSError as error:
        raise FormatError(f"cannot read {where}: {error.strerror or error}. Expected an .npy or .npz file") from error


def parse_tensors(file: IO[bytes], where: str) -> Array | dict[str, Array]:
    """`where` names the file in messages. Sizes are checked before anything is allocated."""
    try:
        return _read(file, where)
    except (UnsupportedError, MemoryError) as error:
        raise FormatError(f"{where} does not fit in memory: {error}") from error
    except _DAMAGE as error:
        raise FormatError(f"{where} is cut off or damaged: {error}") from error


def write_tensors(path: str | os.PathLike[str], tensors: Mapping[str, Array]) -> None:
    """Write an .npz file, whole or not at all. Each array is saved as `storable` gives it."""
    # `np.savez` takes names as keywords, so it cannot save a tensor that is named "file".
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in tensors.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            if member.filename != f"{name}.npy":
                raise FormatError(f"an .npz file cannot hold a tensor named {name!r}")
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, storable(array), allow_pickle=False)


def storable(array: Array) -> Array:
    """The same values in one of NumPy's own dtypes: its files would keep bfloat16 or int4 as bare bytes."""
    if array.dtype.kind == "O":
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if "float" in array.dtype.name else np.int8)


def _read(file: IO[bytes], where: str) -> Array | dict[str, Array]:
    start, size = file.read(len(NPY_MAGIC)), file.seek(0, os.SEEK_END)
    if start == NPY_MAGIC:
        return _read_array(file, size, where)
    if not start.startswith(ZIP_MAGIC):
        found = f"starts with {start!r}" if start else "is empty"
        raise FormatError(f"{where} {found}. Expected an .npy or .npz file, as numpy.save and numpy.savez write")

    tensors = {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            # Other methods unpack a block of any size at once.
            if not member.filename.endswith(".npy") or member.compress_type not in _NUMPYS_METHODS:
                raise FormatError(f"{where} is a zip file, but no .npz file: it holds {member.filename!r}")
        unpacked = sum(member.file_size for member in archive.infolist())
        check_room(check_fits("all its arrays", (unpacked,), np.dtype(np.uint8), read=size))
        for member in archive.infolist():
            with archive.open(member) as stream:
                tensors[member.filename.removesuffix(".npy")] = _read_array(stream, member.file_size, where)
    return tensors


def _read_array(file: IO[bytes], size: int, where: str) -> Array:
    """NumPy allocates what the header asks for, however little follows it."""
    file.seek(0)
    major, _ = np.lib.format.read_magic(file)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise FormatError(f"{where} holds pickled Python objects. Save arrays of numbers or text")
    needed, held = math.prod(shape) * max(dtype.itemsize, 1), size - file.tell()
    if needed > held:
        raise FormatError(
            f"{where} is cut off or damaged: it declares {TensorInfo(shape, dtype)}, "
            f"which takes {bytes_text(needed)}, but holds {bytes_text(held)}"
        )
    check_room(needed)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
