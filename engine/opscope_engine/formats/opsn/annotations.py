"""What each byte of an .opsn file means."""

from opscope_engine import flat
from opscope_engine.flat import Keys
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.decoding import BYTES, Decoding, Elements
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.opsn.dtypes import dtype_named
from opscope_engine.formats.opsn.header import check_version, schema
from opscope_engine.formats.opsn.reader import net_of


def annotate(annotations: Annotations) -> None:
    """The first damage is the reader's own refusal."""
    data = annotations.data
    flat.annotate(annotations, schema())
    try:
        check_version(data)
        if not annotations.damage:
            net_of(data, flat.root_of(data, schema()))
    except flat.DamageError as error:
        annotations.damage[:] = [error.damage, *(fault for fault in annotations.damage if fault != error.damage)]

    data_offset = annotations.value(("data_offset",), int, 0)
    for _, keys in annotations.tables("Tensor"):
        annotations.set_weights((*keys, "data"), _decoding(annotations, keys))
        if (size := annotations.value((*keys, "extent", "size"), int)) is not None:
            link = annotations.by_keys[(*keys, "extent", "offset")]
            start = data_offset + annotations.value(link.keys, int)
            if start + size <= len(data):
                link.target = start
                annotations.add(start, size, "weights", (*keys, "extent", "data"), _decoding(annotations, keys))


def _decoding(annotations: Annotations, tensor: Keys) -> Decoding:
    dtype = dtype_named(annotations.value((*tensor, "dtype"), str))
    if dtype is None or dtype.kind == "O":
        return BYTES
    return Elements(dtype, shape=annotations.shape((*tensor, "shape")))


def owners(annotations: Annotations) -> Owners:
    found = Owners()
    for kind, keys in annotations.tables("Function", "Graph", "Node", "Constant", "TensorInfo", "Position"):
        name = annotations.text((*keys, "name"))
        if kind == "Function":
            found.add_function(keys, name)
        elif kind == "Graph" and keys[-1] == "value":
            found.add_subgraph(keys, annotations.text((*keys[:-1], "name")))
        elif kind == "Node":
            found.add_node(keys, name, annotations.text((*keys, "op")), annotations.values((*keys, "inputs"), str, ""))
        elif kind == "Position":
            found.add_mention(keys, "node" if annotations.text((*keys, "kind"), "Node") == "Node" else "tensor", name)
        elif kind != "Graph":
            found.add_mention(keys, "tensor", name)
    return found
