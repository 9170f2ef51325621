"""A net as a .nb file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine import flat
from opscope_engine.errors import FormatError, placed
from opscope_engine.formats import metadata
from opscope_engine.formats.descriptor import Chunks
from opscope_engine.formats.paddle import container, scales
from opscope_engine.formats.paddle.kernels import is_accelerated, kernel_for
from opscope_engine.formats.paddle.lowering import lowered
from opscope_engine.formats.paddle.op_writer import op_for, restored
from opscope_engine.formats.paddle.passthrough import NetPassthrough, unpacked
from opscope_engine.formats.paddle.program import (
    BLOCK_TYPES,
    KERNEL,
    METADATA,
    NODE_NAME,
    Attr,
    Op,
    op_fields,
)
from opscope_engine.formats.paddle.reader import IO_OPS, LOD_TENSOR, assembled, wiring
from opscope_engine.formats.paddle.renaming import tensors_in
from opscope_engine.graph import Net
from opscope_engine.graph.structure import Parts, names_in_use, parts_of, unused_name
from opscope_engine.ops.paddle.quantization import is_packed_weight
from opscope_engine.ops.paddle.table import SCRATCH_OUTPUTS
from opscope_engine.ops.paddle.terms import DTYPE_NUMBERS
from opscope_engine.tensors import TensorInfo

TARGET = "paddle.target"
"""The key in a net's metadata that says which kernels new nodes get: "x86" or "arm"."""

_IO_KINDS = {"feed": "FEED_MINIBATCH", "fetch": "FETCH_LIST"}
_NEW_PROGRAM: dict[str, Any] = {"blocks": [{"idx": 0, "parent_idx": -1}], "version": {"version": 0}}


def write(net: Net) -> Chunks:
    passthrough = unpacked(NetPassthrough, parts_of(net).extras)
    net = lowered(net)
    parts = parts_of(net)
    tensors = {**net.tensors, **net.outputs}
    _check_tensors(parts, tensors)
    ops = _ops(parts, tensors, passthrough)
    if passthrough.wiring != wiring(parts):
        _check_rewiring(parts, ops)
    names = dict.fromkeys([*parts.constants, *(name for op in ops for name in _variables_of(op))])
    variables = {name: _variable(name, tensors.get(name), name in parts.constants, passthrough) for name in names}
    ops = _with_metadata(parts, tensors, ops, variables)
    ops = _with_scratch(ops, variables, names_in_use(net))
    variables |= {name: _described(name, kind, {"dims": []}, True) for name, kind in _IO_KINDS.items()}

    program = passthrough.program or _NEW_PROGRAM
    first, *others = program["blocks"]
    if others and any(attr.type in BLOCK_TYPES for op in ops for attr in op.attrs.values()):
        ops = _with_file_names(ops, passthrough)
        variables = {
            name: it for name, it in variables.items() if name not in passthrough.file_names
        } | passthrough.variables
    else:
        others = []
    block = {**first, "vars": list(variables.values()), "ops": list(map(op_fields, ops))}
    topology = bytes(flat.build(container.program_schema(), {**program, "blocks": [block, *others]}))
    return container.framed(passthrough.meta_version, passthrough.tool_version, topology, parts.constants)


def _check_tensors(parts: Parts, tensors: Mapping[str, TensorInfo]) -> None:
    if parts.nested:
        raise FormatError("a .nb file cannot hold a subgraph without the net around it")
    for name, info in tensors.items():
        if name in IO_OPS:
            raise FormatError(f"a .nb file needs the name {name!r} for itself, so rename that tensor")
        if info.dtype is not None and info.dtype not in DTYPE_NUMBERS:
            raise FormatError(f"tensor {name!r} is {info.dtype.name}, which a .nb file cannot hold")


def _is_for_arm(parts: Parts, passthrough: NetPassthrough) -> bool:
    target = parts.metadata.get(TARGET, "arm" if passthrough.is_for_arm else "x86")
    if target not in ("arm", "x86"):
        raise FormatError(f"the metadata {TARGET!r} must be 'arm' or 'x86', not {target!r}")
    return target == "arm"


def _ops(parts: Parts, tensors: Mapping[str, TensorInfo], passthrough: NetPassthrough) -> list[Op]:
    for_arm = _is_for_arm(parts, passthrough)
    read_as_float = {name for node in parts.nodes if not node.attrs.get("enable_int8") for name in node.inputs}
    waiting = {
        name: info.quantization
        for name, info in tensors.items()
        if info.quantization and name in read_as_float and is_packed_weight(info)
    }
    for name, quantization in waiting.items():
        if any(quantization.zero_point):
            raise FormatError(f"weight {name!r} has a zero point, which a .nb file cannot hold")
    ops = []
    for node in parts.nodes:
        try:
            if node.op in IO_OPS:
                raise FormatError("a .nb file has that op only for the net's own inputs and outputs")
            op = op_for(node, tensors, for_arm)
        except FormatError as error:
            raise placed(error, node.name, node.op) from None
        ops.append(replace(op, attrs={**op.attrs, **scales.packing_attrs(op, parts.constants, waiting)}))
    for name in waiting:
        raise FormatError(
            f"a .nb file cannot hold the scales of {name!r}: only those for each output channel of a constant "
            "that conv2d, fc, mul or lookup_table reads"
        )

    def io_op(kind: str, column: int, name: str) -> Op:
        attrs = {
            KERNEL: Attr("STRING", kernel_for(kind, (), for_arm)),
            **restored(passthrough.ends.get(f"{kind} {name}", {})),
        }
        source, target = (kind, name) if kind == "feed" else (name, kind)
        return Op(kind, {"X": [source]}, {"Out": [target]}, attrs | {"col": Attr("INT", column)})

    feeds = [io_op("feed", *place) for place in enumerate(parts.inputs)]
    return [*feeds, *ops, *(io_op("fetch", *place) for place in enumerate(parts.outputs))]


def _variables_of(op: Op) -> list[str]:
    return [name for name in (*tensors_in(op.inputs), *tensors_in(op.outputs)) if name not in IO_OPS]


def _described(name: str, kind: str | int, tensor: dict[str, Any], is_persistable: bool) -> dict[str, Any]:
    return {"name": name, "type": {"type": kind, "lod_tensor": {"tensor": tensor}}, "persistable": is_persistable}


def _variable(name: str, info: TensorInfo | None, is_constant: bool, passthrough: NetPassthrough) -> dict[str, Any]:
    info, former = info or TensorInfo(), passthrough.variables.get(name, {"type": {"type": LOD_TENSOR}})
    if former["type"].get("type") != LOD_TENSOR:
        return former
    # The runtime turns a packed weight into floats, and wants to find it declared as such.
    dtype = np.dtype(np.float32) if info.dtype is None or (is_constant and is_packed_weight(info)) else info.dtype
    tensor = {
        "data_type": DTYPE_NUMBERS[dtype],
        "dims": [size if isinstance(size, int) else -1 for size in info.shape or ()],
    }
    variable = _described(name, LOD_TENSOR, tensor, is_constant)
    variable["type"]["lod_tensor"]["lod_level"] = former["type"].get("lod_tensor", {}).get("lod_level")
    return variable | {"need_check_feed": former.get("need_check_feed")}


def _with_metadata(
    parts: Parts, tensors: Mapping[str, TensorInfo], ops: list[Op], variables: Mapping[str, Any]
) -> list[Op]:
    """The ops, with attributes for whatever a reader would otherwise get wrong."""
    read_back = assembled(ops, variables, parts.constants)
    names = [(node.name, twin.name) for node, twin in zip(parts.nodes, read_back.nodes, strict=True)]
    # One node's own name may take away the name that another would get.
    spoken_for = {name for name, default in names if name != default}
    ops, first = list(ops), len(parts.inputs)
    for position, (name, default) in enumerate(names, first):
        if name != default or (spoken_for and name not in tensors_in(ops[position].outputs)):
            ops[position] = _with_attrs(ops[position], {NODE_NAME: Attr("STRING", name)})
    stated = metadata.Metadata(
        name=parts.name if parts.name != read_back.name else None,
        metadata=parts.metadata,
        tensors={name: wrong for name, info in tensors.items() if (wrong := _misread(name, info, parts, read_back))},
        overridable=tuple(parts.overridable),
        positions=parts.positions,
    )
    if text := metadata.encoded(stated):
        if not ops:
            raise FormatError("a .nb file without inputs, nodes and outputs has no place for a name or metadata")
        ops[0] = _with_attrs(ops[0], {METADATA: Attr("STRING", text)})
    return ops


def _misread(name: str, info: TensorInfo, parts: Parts, read_back: Parts) -> metadata.TensorFields:
    """The fields that a reader would get wrong. Of an inner tensor, all but the quantisation is inferred."""
    right, got = _fields(info), _fields(read_back.inputs.get(name) or read_back.declared.get(name, TensorInfo()))
    keys = right if name in parts.inputs or name in parts.outputs else ("quantization",)
    return {key: right[key] for key in keys if right[key] != got[key]}


def _fields(info: TensorInfo) -> metadata.TensorFields:
    quantization = info.quantization and [info.quantization.scale, info.quantization.zero_point, info.quantization.axis]
    dtype = None if info.dtype is None else info.dtype.name
    return {"shape": info.shape, "dtype": dtype, "quantization": quantization, "binding_id": info.binding_id}


def _with_attrs(op: Op, attrs: Mapping[str, Attr]) -> Op:
    return replace(op, attrs={**op.attrs, **attrs})


def _with_scratch(ops: list[Op], variables: dict[str, Any], taken: set[str]) -> list[Op]:
    """The ops, with a new variable in each output that serves only training."""
    completed = []
    for op in ops:
        outputs = dict(op.outputs)
        for slot in SCRATCH_OUTPUTS.get(op.type, ()):
            if slot not in outputs:
                name = unused_name(f"{next(iter(tensors_in(op.outputs)), op.type)}.{slot}", taken)
                taken.add(name)
                outputs[slot] = [name]
                variables[name] = _described(name, LOD_TENSOR, {"data_type": "FP32", "dims": []}, False)
        completed.append(replace(op, outputs=outputs))
    return completed


def _check_rewiring(parts: Parts, ops: list[Op]) -> None:
    for node, op in zip(parts.nodes, ops[len(parts.inputs) :], strict=False):
        if any(attr.type in BLOCK_TYPES for attr in op.attrs.values()):
            cause = "its body refers to tensors by name"
        elif is_accelerated(op.value(KERNEL, "STRING", "")):
            cause = "its kernel is for float16 or an accelerator, and needs the conversions that `opt` put around it"
        else:
            continue
        remedy = "so the net cannot be saved as .nb once it is wired differently. Save it as .opsn"
        raise placed(FormatError(f"{cause}, {remedy}"), node.name, node.op)


def _with_file_names(ops: list[Op], passthrough: NetPassthrough) -> list[Op]:
    """The bodies of loops and branches refer to the file's own variables."""

    def former(bound: Mapping[str, list[str]]) -> dict[str, list[str]]:
        return {slot: [passthrough.file_names.get(name, name) for name in names] for slot, names in bound.items()}

    return [replace(op, inputs=former(op.inputs), outputs=former(op.outputs)) for op in ops]
