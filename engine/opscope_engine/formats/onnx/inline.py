"""Weights that lie inside the model, written from their own arrays.

Protobuf would copy each into its message, and twice more to encode that. So a message holds a placeholder instead,
and the weight takes its place in the encoded bytes.
"""

import secrets

from onnx import TensorProto

from opscope_engine.formats.varints import varint_at
from opscope_engine.tensors import Array

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
"""By wire type. The start and the end of a group are bare tags."""


class InlineWeights:
    def __init__(self) -> None:
        # Random, so that no name or small tensor holds it. It never reaches the file.
        self._prefix = secrets.token_bytes(16)
        self._raws: list[Array] = []

    def add(self, tensor: TensorProto, raw: Array) -> None:
        tensor.raw_data = self._prefix + len(self._raws).to_bytes(8, "little")
        self._raws.append(raw)

    def spliced(self, message: bytes) -> list[bytes | memoryview]:
        """An encoded message with its weights in place, and the lengths around them made right."""
        if message.startswith(self._prefix):
            return [self._raws[int.from_bytes(message[len(self._prefix) :], "little")].data]
        pieces: list[bytes | memoryview] = []
        at, done, last = 0, 0, message.rfind(self._prefix)
        while at < last:
            tag, size = varint_at(message, at, len(message))
            at += size
            if tag & 7 not in (_VARINT, _SIZED):
                at += _FIXED_SIZES.get(tag & 7, 0)
                continue
            number, size = varint_at(message, at, len(message))
            end = at + size + (number if tag & 7 == _SIZED else 0)
            if message.find(self._prefix, at + size, end) >= 0:
                inner = self.spliced(message[at + size : end])
                pieces += [message[done:at] + _varint(sum(map(len, inner))), *inner]
                done = end
            at = end
        return [*pieces, message[done:]]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
