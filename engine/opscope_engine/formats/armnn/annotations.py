"""What each byte of an .armnn file means."""

from contextlib import suppress

import numpy as np

from opscope_engine import flat
from opscope_engine.flat.annotations import Marks
from opscope_engine.flat.decoding import Elements
from opscope_engine.formats.armnn.header import schema
from opscope_engine.formats.armnn.reader import Reading
from opscope_engine.formats.armnn.tensors import DTYPES, MOST_DIMENSIONS
from opscope_engine.formats.byte_map.owners import Owners


def _reading(marks: Marks) -> Reading:
    """Only for a file in which the walk has found no damage."""
    return Reading(marks.data, flat.Table(marks.data, int.from_bytes(marks.data[:4], "little"), schema().root, ()))


def survey(marks: Marks) -> None:
    flat.survey(marks, schema())
    if not marks.damage:
        try:
            _reading(marks)
        except flat.DamageError as error:
            marks.damage.append(error.damage)
    for _, keys in marks.tables("ConstTensor"):
        values, sizes = marks.content((*keys, "data", "data")), marks.value((*keys, "info", "dimensions"), np.ndarray)
        dtype = DTYPES.get(marks.value((*keys, "info", "dataType"), str | int, "Float16"))
        if values is not None and values.kind == "vector" and dtype is not None and values.size % dtype.itemsize == 0:
            shape = () if sizes is None else tuple(sizes[: MOST_DIMENSIONS + 1].tolist())
            values.kind, values.decoding = "weights", Elements(dtype.newbyteorder("<"), shape=shape)


def owners(marks: Marks) -> Owners:
    """A tensor's name depends on the whole file, so a damaged one has no owners."""
    found = Owners()
    if not marks.damage:
        with suppress(flat.DamageError):
            reading = _reading(marks)
            for keys, node in reading.nodes.items():
                found.add_node(keys, node.name, node.op, node.inputs)
            for keys, name in reading.tensors.items():
                found.add_mention(keys, "tensor", name)
    return found
