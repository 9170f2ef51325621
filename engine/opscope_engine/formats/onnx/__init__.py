"""ONNX files.

The reader empties each message of what the `Net` holds. What is left (doc strings, the producer, denotations, fields
of newer versions) goes into the net's extras as passthrough fields, which the writer starts from.
"""

from opscope_engine.formats.descriptor import Format
from opscope_engine.formats.onnx.annotations import annotate, owners
from opscope_engine.formats.onnx.reader import read
from opscope_engine.formats.onnx.writer import save, write

FORMAT = Format(
    name="onnx",
    label="ONNX",
    menu_label="ONNX",
    # ONNX has no sign of its own, so it comes last and takes the rest.
    recognises=lambda _: True,
    rank=100,
    read=read,
    annotate=annotate,
    owners=owners,
    write=write,
    save=save,
)
