"""A net from a .nb file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opscope_engine import flat
from opscope_engine.errors import FormatError
from opscope_engine.formats import metadata, parameters
from opscope_engine.formats.content import Content
from opscope_engine.formats.node_limit import check_listed_nodes
from opscope_engine.formats.paddle import container, scales, slots
from opscope_engine.formats.paddle.bookkeeping import is_bookkeeping
from opscope_engine.formats.paddle.kernels import decides_result, is_for_arm, kernel_alias
from opscope_engine.formats.paddle.passthrough import NetPassthrough, NodePassthrough, checksum, packed
from opscope_engine.formats.paddle.program import DEFAULTED, KERNEL, METADATA, NODE_NAME, Op, op_of
from opscope_engine.formats.paddle.renaming import tensors_in, with_single_writes, without_scratch
from opscope_engine.graph import Net, Node
from opscope_engine.graph.order import with_unique_names
from opscope_engine.graph.structure import Parts, from_parts
from opscope_engine.ops.paddle import OPS
from opscope_engine.ops.paddle.quantization import KERNEL_ALIAS
from opscope_engine.ops.paddle.table import DOMAIN, OPSET
from opscope_engine.ops.paddle.terms import DTYPES
from opscope_engine.tensors import Array, TensorInfo, frozen_copy

IO_OPS = ("feed", "fetch")
LOD_TENSOR = 7
_MOST_DIMS = 64


def read(content: Content) -> Net:
    program = next(container.sections(content.data))
    check_listed_nodes(content.data, program.schema, ["blocks", "ops"], program.start)
    return from_parts(Net, read_parts(content.data))


def read_parts(data: flat.Buffer) -> Parts:
    program, *rest = (section.root(data) for section in container.sections(data))
    params = rest[0].listed("params") if container.meta_version(data) == 1 else rest
    # The file aligns nothing, and kernels need aligned weights.
    constants = {name: frozen_copy(array) for name, array in parameters.arrays_of(params).items()}
    block, *others = program.listed("blocks") or [None]
    if block is None:
        raise program.refusal("blocks", "the program has no blocks")
    ops, file_names = renamed_ops(block, constants)
    variables = {table["name"]: flat.plain(table) for table in block.listed("vars")}
    parts = assembled(ops, variables, constants, reused={*file_names.values()})
    for op in ops:
        if (text := op.value(METADATA, "STRING")) is not None:
            with metadata.damage_in(f"the attribute {METADATA!r} of its {op.type} op"):
                metadata.restore(metadata.decoded(text), parts)

    fields = {name: flat.plain(program[name]) for name in ("version", "op_version_map")}
    first = {name: block[name] for name in ("idx", "parent_idx", "forward_block_idx")}
    passthrough = NetPassthrough(
        container.meta_version(data),
        container.tool_version(data),
        any(is_for_arm(op.value(KERNEL, "STRING", "")) for op in ops),
        fields | {"blocks": [first, *flat.plain(others)]},
        {name: variable for name, variable in variables.items() if others or _says_more(variable)},
        {f"{op.type} {io_tensor(op)}": _io_attrs(op) for op in ops if op.type in IO_OPS},
        file_names if others else {},
        wiring(parts),
    )
    parts.extras = packed(passthrough)
    return parts


def renamed_ops(block: flat.Table, constants: Collection[str]) -> tuple[list[Op], dict[str, str]]:
    tables = block.listed("ops")
    ops = [op_of(table) for table in tables]
    for table, op in zip(tables, ops, strict=True):
        side = "outputs" if op.type == "feed" else "inputs"
        if op.type in IO_OPS and len(tensors_in(getattr(op, side))) != 1:
            raise table.refusal(side, f"a {op.type} op must name exactly one variable")
    return with_single_writes(without_scratch(ops, constants), constants)


def io_tensor(op: Op) -> str:
    return tensors_in(op.outputs if op.type == "feed" else op.inputs)[0]


def wiring(parts: Parts) -> int:
    nodes = [(node.op, node.inputs, node.outputs) for node in parts.nodes]
    interface = {"inputs": sorted(parts.inputs), "outputs": sorted(parts.outputs)}
    return checksum({"nodes": nodes, "constants": sorted(parts.constants), **interface})


def assembled(
    ops: Sequence[Op], variables: Mapping[str, Any], constants: dict[str, Array], reused: Collection[str] = ()
) -> Parts:
    """The shape that a `reused` variable declares is that of any one of its values."""
    parts = Parts(constants=constants, opsets={DOMAIN: OPSET})
    by_column = sorted((op for op in ops if op.type in IO_OPS), key=lambda op: op.value("col", "INT", 0))
    for op in by_column:
        name = io_tensor(op)
        if op.type == "fetch":
            parts.outputs.append(name)
        else:
            parts.inputs[name] = _input_info(_info(variables.get(name)))
    for op in ops:
        for name in tensors_in(op.outputs) if op.type not in IO_OPS else ():
            if name in variables and name not in reused:
                parts.declared[name] = _info(variables[name])
        for name, quantization in (*scales.packed_weights(op, constants).items(), *scales.int8_tensors(op, constants)):
            parts.declared[name] = replace(parts.declared.get(name, TensorInfo()), quantization=quantization)
    parts.nodes = nodes_of(ops, constants)
    return parts


def _info(variable: Mapping[str, Any] | None) -> TensorInfo:
    if variable is None or variable["type"].get("type") != LOD_TENSOR:
        return TensorInfo()
    tensor = variable["type"].get("lod_tensor", {}).get("tensor", {})
    sizes = tensor.get("dims", [])
    if len(sizes) > _MOST_DIMS:
        raise FormatError(f"the variable {variable['name']!r} has more than {_MOST_DIMS} dimensions")
    # No dimensions is also how `opt` says that it does not know them.
    shape = tuple(size if size >= 0 else None for size in sizes) or None
    return TensorInfo(shape, DTYPES.get(tensor.get("data_type", 0)))


def _input_info(info: TensorInfo) -> TensorInfo:
    """Open sizes get symbols, so that the shapes behind them can be followed."""
    if info.shape is None:
        return info
    letters = "NCHW" if len(info.shape) == 4 else ["N", *(f"D{axis}" for axis in range(1, len(info.shape)))]
    return replace(
        info, shape=tuple(letter if size is None else size for size, letter in zip(info.shape, letters, strict=True))
    )


def _says_more(variable: Mapping[str, Any]) -> bool:
    kind = variable["type"]
    is_plain = kind.get("type") == LOD_TENSOR and not kind.get("lod_tensor", {}).get("lod_level")
    return not is_plain or bool(variable.get("need_check_feed"))


def _io_attrs(op: Op) -> dict[str, Any]:
    return {name: attr for name, attr in op.attrs.items() if name not in ("col", METADATA)}


def nodes_of(ops: Sequence[Op], constants: Mapping[str, Array]) -> list[Node]:
    return with_unique_names([_node(op, constants) for op in ops if op.type not in IO_OPS])


def _node(op: Op, constants: Mapping[str, Array]) -> Node:
    declared = OPS.declarations.get(op.type)
    known = declared.attributes if declared else {}
    inputs, strange_inputs = slots.by_position("input", declared.inputs if declared else (), op.inputs)
    outputs, strange_outputs = slots.by_position("output", declared.outputs if declared else (), op.outputs)
    elsewhere = {METADATA, NODE_NAME, DEFAULTED, *op.value(DEFAULTED, "STRINGS", ())}
    elsewhere.update(map(scales.scale_attribute, scales.packed_weights(op, constants)))
    own = {name: attr for name, attr in op.attrs.items() if name not in elsewhere}
    hidden = {name: attr for name, attr in own.items() if name not in known and is_bookkeeping(op.type, name, attr)}
    shown = {name: attr for name, attr in own.items() if name not in hidden}
    attrs = {name: attr.value for name, attr in shown.items()} | strange_inputs | strange_outputs
    if decides_result(op.type, alias := kernel_alias(op)):
        attrs.setdefault(KERNEL_ALIAS, alias)
    types = {name: attr.type for name, attr in shown.items()}
    # Defaults that a save added are not kept, so the next save must add them again, as it does after an edit.
    unedited = None if DEFAULTED in op.attrs else checksum(attrs)
    extras = packed(NodePassthrough(hidden, types, unedited, op.is_target))
    return Node(op.value(NODE_NAME, "STRING", ""), op.type, inputs, outputs, attrs, DOMAIN, _extras=extras)
