"""What each byte of a .nb file means, and which node or tensor it belongs to."""

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat.annotations import Annotations
from opscope_engine.formats import parameters
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.paddle import container, reader


def annotate(annotations: Annotations) -> None:
    try:
        for section in container.sections(annotations.data, annotations):
            flat.annotate(annotations, section.schema, section.start, section.end, keys=section.keys)
        if not annotations.damage:
            reader.read_parts(annotations.data)
    except flat.DamageError as error:
        annotations.damage.append(error.damage)
    except FormatError as error:
        annotations.damage.append(flat.Damage(container.HEADER_SIZE, 4, container.PROGRAM, str(error)))
    parameters.annotate_weights(annotations)


def owners(annotations: Annotations) -> Owners:
    found, constants = Owners(), set()
    for kind, keys in annotations.tables("ParamDesc", "VarDesc"):
        name = annotations.text((*keys, "name"))
        if kind == "ParamDesc":
            constants.add(name)
        if name not in reader.IO_OPS:
            # A parameter owns the sizes before it too.
            found.add_mention(keys[:-1] if keys[-1] == "param" else keys, "tensor", name)
    try:
        blocks = next(container.sections(annotations.data)).root(annotations.data).listed("blocks")
        ops = reader.renamed_ops(blocks[0], constants)[0] if blocks else []
    except FormatError:
        # A node's name depends on all the ops before it.
        return found
    nodes = iter(reader.nodes_of(ops, {}))
    for position, op in enumerate(ops):
        keys = (*container.PROGRAM, "blocks", 0, "ops", position)
        if op.type in reader.IO_OPS:
            found.add_mention(keys, "tensor", reader.io_tensor(op))
        else:
            node = next(nodes)
            found.add_node(keys, node.name, node.op, node.inputs)
    return found
