"""What each byte of an .opsn file means."""

import numpy as np

from opscope_engine import flat
from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Marks
from opscope_engine.flat.decoding import BYTES, Decoding, Elements
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.opsn.dtypes import dtype_named
from opscope_engine.formats.opsn.header import check_version, schema
from opscope_engine.formats.opsn.reader import net_of
from opscope_engine.tensors import MAX_RANK


def survey(marks: Marks) -> None:
    """The first damage is the reader's own refusal."""
    data = marks.data
    flat.survey(marks, schema())
    try:
        check_version(data)
        if not marks.damage:
            net_of(data, flat.Table(data, int.from_bytes(data[:4], "little"), schema().root, ()))
    except flat.DamageError as error:
        marks.damage[:] = [error.damage, *(fault for fault in marks.damage if fault != error.damage)]

    data_offset = marks.value(("data_offset",), int, 0)
    for _, keys in marks.tables("Tensor"):
        inline, size = marks.content((*keys, "data")), marks.value((*keys, "extent", "size"), int)
        if inline is not None and inline.kind == "vector":
            inline.kind, inline.decoding = "weights", _decoding(marks, keys)
        if size is not None:
            link = marks.by_keys[(*keys, "extent", "offset")]
            start = data_offset + marks.value(link.keys, int)
            if start + size <= len(data):
                link.target = start
                marks.add(start, size, "weights", (*keys, "extent", "data"), _decoding(marks, keys))


def _decoding(marks: Marks, tensor: Keys) -> Decoding:
    dtype, shape = dtype_named(marks.value((*tensor, "dtype"), str)), marks.value((*tensor, "shape"), np.ndarray)
    if dtype is None or dtype.kind == "O":
        return BYTES
    return Elements(dtype, shape=() if shape is None else tuple(shape[: MAX_RANK + 1].tolist()))


def owners(marks: Marks) -> Owners:
    found = Owners()
    for kind, keys in marks.tables("Function", "Graph", "Node", "Constant", "TensorInfo", "Position"):
        name = marks.value((*keys, "name"), str, "")
        if kind == "Function":
            found.add_function(keys, name)
        elif kind == "Graph" and keys[-1] == "value":
            found.add_subgraph(keys, marks.value((*keys[:-1], "name"), str, ""))
        elif kind == "Node":
            found.add_node(keys, name, marks.value((*keys, "op"), str, ""), marks.values((*keys, "inputs"), str, ""))
        elif kind == "Position":
            found.add_mention(keys, "node" if marks.value((*keys, "kind"), str, "Node") == "Node" else "tensor", name)
        elif kind != "Graph":
            found.add_mention(keys, "tensor", name)
    return found
