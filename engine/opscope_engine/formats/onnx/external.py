"""Weights that lie in a file beside the model."""

import hashlib
import os
from pathlib import Path

from onnx import TensorProto

from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError
from opscope_engine.formats.onnx.wire import text
from opscope_engine.formats.weight_files import weight_file
from opscope_engine.memory import check_kept
from opscope_engine.tensors import Array

_ALIGNMENT = 4096
"""Other runtimes map a weight into memory only if it starts on a page."""


def read_external(tensor: TensorProto, model: Path | None, most: int) -> bytes:
    """The tensor's bytes; `most` bounds them where the file states no length."""
    entries = {entry.key: text(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries["length"]) if "length" in entries else None
        with weight_file(location, model).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            length = min(most, size - offset) if length is None else length
            if offset < 0 or length < 0 or offset + length > size:
                raise FormatError(
                    f"its values are expected at bytes {offset:,} to {offset + length:,} of {location!r}, "
                    f"which has {size:,}. Is that file cut off?"
                )
            check_kept(length)
            file.seek(offset)
            return file.read(length)
    except (OSError, ValueError) as error:
        raise FormatError(f"its values cannot be read from {location!r}: {error}") from None


class WeightFile:
    """Collects the tensors for one weight file."""

    def __init__(self) -> None:
        self._tensors: list[tuple[TensorProto, Array]] = []

    def add(self, tensor: TensorProto, raw: Array) -> None:
        self._tensors.append((tensor, raw))

    def write(self, model: Path) -> None:
        """Write the file beside `model`, and point the tensors at it.

        Two files cannot be replaced at once, and other models may read a weight file that is already there. So one
        is never overwritten: if the usual name is taken, the new file is named after its contents.
        """
        if not self._tensors:
            return
        digest = hashlib.sha256()
        for _, raw in self._tensors:
            digest.update(raw.size.to_bytes(8, "little"))
            digest.update(raw.data)
        path = model.with_name(f"{model.name}.data")
        if os.path.lexists(path):
            path = model.with_name(f"{model.name}.{digest.hexdigest()[:16]}.data")
        with replacing(path) as file:
            for tensor, raw in self._tensors:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                tensor.data_location = TensorProto.EXTERNAL
                for key, value in (("location", path.name), ("offset", file.tell()), ("length", raw.size)):
                    tensor.external_data.add(key=key, value=str(value))
                file.write(raw.data)
