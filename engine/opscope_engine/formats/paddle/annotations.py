"""What each byte of a .nb file means, and which node or tensor it belongs to."""

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.flat.annotations import Marks
from opscope_engine.formats import parameters
from opscope_engine.formats.byte_map.owners import Owners
from opscope_engine.formats.paddle import container, reader


def survey(marks: Marks) -> None:
    try:
        for section in container.sections(marks.data, marks):
            flat.survey(marks, section.schema, section.start, section.end, keys=section.keys)
        if not marks.damage:
            reader.read_parts(marks.data)
    except flat.DamageError as error:
        marks.damage.append(error.damage)
    except FormatError as error:
        marks.damage.append(flat.Damage(container.HEADER_SIZE, 4, container.PROGRAM, str(error)))
    parameters.mark_weights(marks)


def owners(marks: Marks) -> Owners:
    found, constants = Owners(), set()
    for kind, keys in marks.tables("ParamDesc", "VarDesc"):
        name = marks.value((*keys, "name"), str, "")
        if kind == "ParamDesc":
            constants.add(name)
        if name not in reader.ENDS:
            # A parameter owns the sizes before it too.
            found.add_mention(keys[:-1] if keys[-1] == "param" else keys, "tensor", name)
    try:
        blocks = next(container.sections(marks.data)).root(marks.data).listed("blocks")
        ops = reader.renamed_ops(blocks[0], constants)[0] if blocks else []
    except FormatError:
        # A node's name depends on all the ops before it.
        return found
    nodes = iter(reader.nodes_of(ops, {}))
    for position, op in enumerate(ops):
        keys = (*container.PROGRAM, "blocks", 0, "ops", position)
        if op.type in reader.ENDS:
            found.add_mention(keys, "tensor", reader.end_tensor(op))
        else:
            node = next(nodes)
            found.add_node(keys, node.name, node.op, node.inputs)
    return found
