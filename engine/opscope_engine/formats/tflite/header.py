"""How a TFLite file is told from others."""

from opscope_engine.flat import Buffer

IDENTIFIER = b"TFL3"
VERSION = 3


def recognises(data: Buffer) -> bool:
    """One wrong byte in the identifier is damage, not another format. In ONNX, these bytes are the producer's name."""
    head = bytes(data[:8])
    if head[:1] + head[2:3] == b"\x08\x12":
        return False
    return sum(found == right for found, right in zip(head[4:], IDENTIFIER, strict=False)) >= 3
