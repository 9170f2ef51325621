"""What each byte of an .armnn file means."""

from contextlib import suppress

from opscope_engine import flat
from opscope_engine.flat.annotations import Annotations
from opscope_engine.flat.decoding import Elements
from opscope_engine.formats.armnn.header import schema
from opscope_engine.formats.armnn.reader import Reading
from opscope_engine.formats.armnn.tensors import DTYPES
from opscope_engine.formats.byte_map.owners import Owners


def annotate(annotations: Annotations) -> None:
    flat.annotate_and_read(annotations, schema(), lambda root: Reading(annotations.data, root))
    for _, keys in annotations.tables("ConstTensor"):
        values, shape = (*keys, "data", "data"), annotations.shape((*keys, "info", "dimensions"))
        dtype = DTYPES.get(annotations.value((*keys, "info", "dataType"), str | int, "Float16"))
        if dtype is not None and (vector := annotations.content(values)) and vector.size % dtype.itemsize == 0:
            annotations.set_weights(values, Elements(dtype.newbyteorder("<"), shape=shape))


def owners(annotations: Annotations) -> Owners:
    """A tensor's name depends on the whole file, so a damaged one has no owners."""
    found = Owners()
    if not annotations.damage:
        with suppress(flat.DamageError):
            reading = Reading(annotations.data, flat.root_of(annotations.data, schema()))
            for keys, node in reading.nodes.items():
                found.add_node(keys, node.name, node.op, node.inputs)
            for keys, name in reading.tensors.items():
                found.add_mention(keys, "tensor", name)
    return found
