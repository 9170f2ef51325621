"""ONNX files.

The reader empties each message of what the `Net` holds. What is left (doc strings, the producer, denotations, fields
of newer versions) goes into the net's extras as a "husk", which the writer fills again.
"""

from opscope_engine.formats.onnx.reader import read
from opscope_engine.formats.onnx.writer import to_bytes, write

__all__ = ["read", "to_bytes", "write"]
