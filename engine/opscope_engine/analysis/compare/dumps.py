"""Tensors that were dumped on a device: a mapping, an .npz file, or a folder with a file for each."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opscope_engine.analysis.compare.alignment.readings import Given
from opscope_engine.analysis.compare.values import Values
from opscope_engine.data.tensors.numpy_files import NPY_MAGIC, read_tensors
from opscope_engine.data.tensors.text_numbers import read_numbers
from opscope_engine.errors import FormatError, InvalidError, OpscopeError
from opscope_engine.files import as_path, read_file
from opscope_engine.memory import check_room
from opscope_engine.tensors import Array, Quantization, as_array, frozen_copy

QUANTIZATION_FILE = "quantization.json"

_TEXT = (".txt", ".csv", ".tsv")
_RAW = (".bin", ".raw", ".dat", ".data", ".f32", ".f16")
_NUMPY = (".npy", ".npz")
_MOST_DECIMALS = 8


def read_dumps(
    source: Mapping[Any, Any] | Path, quantization: Mapping[str, Quantization]
) -> tuple[dict[str, Given], dict[str, str]]:
    """The dumps by name, and likewise the reason for each file of a folder that could not be read."""
    failures: dict[str, str] = {}
    if isinstance(source, Mapping):
        dumps = {str(name): _of_value(str(name), value) for name, value in source.items()}
    elif source.is_dir():
        dumps = _of_folder(source, failures)
        if (source / QUANTIZATION_FILE).is_file():
            quantization = {**read_quantization(source / QUANTIZATION_FILE), **quantization}
    else:
        dumps = _of_file(source, dump_name(source.name))
    by_key = {name_key(name): stated for name, stated in quantization.items()}
    for name, dump in dumps.items():
        dumps[name] = replace(dump, quantization=quantization.get(name) or by_key.get(name_key(name)))
    return dumps, failures


def holds_dumps(path: Path) -> bool:
    """Whether a path is a folder or a file of tensors, as opposed to a model."""
    return path.is_dir() or path.suffix.lower() in (*_NUMPY, *_TEXT, ".raw")


def dump_name(file: str) -> str:
    """Tensor names have dots of their own, so only a known suffix is taken off."""
    stem, suffix = os.path.splitext(file)
    return stem if suffix.lower() in (*_TEXT, *_RAW, *_NUMPY) else file


def name_key(name: str) -> str:
    """What is left of a name however a tool made a file's name of it."""
    return re.sub(r"[\W_]+", "_", name).strip("_")


def read_quantization(path: Path) -> dict[str, Quantization]:
    expected = 'JSON such as {"NAME": {"scale": 0.5, "zero_point": 0}}'
    try:
        return {name: Quantization(**fields) for name, fields in json.loads(read_file(path, expected)).items()}
    except (ValueError, TypeError, AttributeError, RecursionError, InvalidError) as error:
        raise FormatError(f"cannot read {str(path)!r}: {error}; expected {expected}") from None


def _of_value(name: str, value: Any) -> Given:
    if isinstance(value, bytes | bytearray | memoryview):
        return _raw(bytes(value))
    if isinstance(value, str | os.PathLike):
        found = _of_file(as_path(value, "a file of one tensor"), name)
        if len(found) != 1 and name not in found:
            raise FormatError(f"{os.fspath(value)!r} has no array named {name!r}")
        return found.get(name) or next(iter(found.values()))
    try:
        array = as_array(value)
    except InvalidError as error:
        raise InvalidError(f"cannot compare with {name!r}: {error}") from None
    if array.dtype.kind in "cmM" or array.dtype.type is np.void:
        raise InvalidError(f"cannot compare with {name!r}: it is {array.dtype}, not real numbers or text")
    return Given(Values(frozen_copy(array)))


def _of_folder(folder: Path, failures: dict[str, str]) -> dict[str, Given]:
    dumps: dict[str, Given] = {}
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    for file in sorted(files, key=natural_order):
        if file.name == QUANTIZATION_FILE or any(part.startswith(".") for part in file.parts):
            continue
        try:
            found = _of_file(folder / file, dump_name(file.as_posix()))
        except OpscopeError as error:
            failures[dump_name(file.as_posix())] = str(error)
            continue
        for name, dump in found.items():
            dumps[f"{file.as_posix()}:{name}" if name in dumps else name] = dump
    return dumps


def natural_order(path: Path) -> list[tuple[str, int]]:
    return [(text, int(number or -1)) for text, number in re.findall(r"(\D*)(\d*)", path.as_posix())]


def _of_file(path: Path, name: str) -> dict[str, Given]:
    suffix = path.suffix.lower()
    if path.is_file():
        check_room(path.stat().st_size)
    if suffix in _TEXT:
        numbers = read_numbers(path)
        return {name: Given(Values(numbers, resolution=_last_decimal(numbers)), "text")}
    if suffix not in _NUMPY and not (data := read_file(path, "a dumped tensor")).startswith(NPY_MAGIC):
        return {name: _raw(data)}
    content = read_tensors(path)
    arrays = content if isinstance(content, dict) else {name: content}
    return {key: _of_value(key, array) for key, array in arrays.items()}


def _raw(data: bytes) -> Given:
    return Given(Values(np.frombuffer(data, np.uint8)), "bytes")


def _last_decimal(numbers: Array) -> float:
    """The unit of the last decimal that was printed. Values with fewer than three are taken to be exact."""
    finite = numbers[np.abs(numbers) < 1e15].astype(np.float64)
    for decimals in range(2, _MOST_DECIMALS + 1):
        if np.allclose(np.round(finite, decimals), finite, rtol=1e-12, atol=0):
            return 10.0**-decimals if decimals > 2 else 0.0
    return 0.0
