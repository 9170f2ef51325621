"""Tensors in NumPy's files: one in an .npy file, or several by name in an .npz file. Nothing is ever unpickled."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import IO

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.atomic import replacing
from opscope_engine.formats.files import as_path
from opscope_engine.tensors import Array

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK"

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
            return _read(file if file.seekable() else io.BytesIO(file.read()), where)
    except OSError as error:
        raise FormatError(f"cannot read {where}: {error.strerror or error}. Expected an .npy or .npz file") from error
    except MemoryError as error:
        raise FormatError(f"{where} declares an array that does not fit in memory: {error}") from error
    except _DAMAGE as error:
        if "allow_pickle" in str(error):
            raise FormatError(f"{where} holds pickled Python objects. Save arrays of numbers or text") from error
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
    start = file.read(len(NPY_MAGIC))
    file.seek(0)
    if start == NPY_MAGIC:
        return np.lib.format.read_array(file, allow_pickle=False)
    if not start.startswith(ZIP_MAGIC):
        found = f"starts with {start!r}" if start else "is empty"
        raise FormatError(f"{where} {found}. Expected an .npy or .npz file, as numpy.save and numpy.savez write")

    tensors = {}
    with zipfile.ZipFile(file) as archive:
        for member in archive.namelist():
            if not member.endswith(".npy"):
                raise FormatError(f"{where} is a zip file, but no .npz file: it holds {member!r}")
            with archive.open(member) as stream:
                tensors[member.removesuffix(".npy")] = np.lib.format.read_array(stream, allow_pickle=False)
    return tensors
