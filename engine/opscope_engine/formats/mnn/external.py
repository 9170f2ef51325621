"""Weights that lie in `MODEL.weight`. They are put where they would be in a file that held them itself."""

import os
from pathlib import Path

import numpy as np

from opscope_engine.formats.mnn.blobs import storage_of
from opscope_engine.formats.mnn.passthrough import Fields, put
from opscope_engine.formats.weight_files import WeightFileError, weight_file
from opscope_engine.memory import check_kept
from opscope_engine.ops.mnn.parameters import FieldPath, weight_fields
from opscope_engine.tensors import Array


def take_in(op: Fields, model: Path | None) -> None:
    """`external` is an offset, and then the sizes of parts that follow one another."""
    main = op.get("main", {})
    if len(main.get("external", ())) < 2:
        return
    offset, *sizes = main.pop("external").tolist()
    op.pop("externalPath", None)
    for size, (path, dtype) in zip(sizes, _parts(op["main_type"], main), strict=False):
        if size:
            put(main, path, _read(model, offset, size, np.dtype(dtype)))
        offset += size


def _parts(table: str, main: Fields) -> list[tuple[FieldPath, str]]:
    if table == "Blob":
        field, dtype = storage_of(main)
        return [((field,), dtype)]
    if "quanParameter" not in main:
        return [(path, "<f4") for path in weight_fields("", table)]
    is_half = main["quanParameter"].get("scaleStorage") == "FP16"
    alpha = (("quanParameter", "alphaFp16"), "<u2") if is_half else (("quanParameter", "alpha"), "<f4")
    return [(("quanParameter", "buffer"), "i1"), alpha, (("bias",), "<f4"), (("quanParameter", "index"), "<u4")]


def _read(model: Path | None, offset: int, size: int, dtype: np.dtype) -> Array:
    name = f"{model.name if model else 'MODEL'}.weight"
    path = weight_file(name, model)
    try:
        with path.open("rb") as file:
            length = os.fstat(file.fileno()).st_size
            if min(offset, size) < 0 or offset + size > length or size % dtype.itemsize:
                raise WeightFileError(
                    f"{dtype.name} weights are expected at bytes {offset:,} to {offset + size:,} of {name!r}, "
                    f"which has {length:,}. Is that file cut off?"
                )
            check_kept(size)
            file.seek(offset)
            return np.frombuffer(file.read(size), dtype)
    except OSError as error:
        raise WeightFileError(f"its weights cannot be read from {name!r}: {error.strerror}") from None
