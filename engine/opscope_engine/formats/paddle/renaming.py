"""One name for each value. Files for ARM write to a few variables again and again, to save memory."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from opscope_engine.formats.paddle.program import Op
from opscope_engine.graph.structure import unused_name
from opscope_engine.ops.paddle.table import SCRATCH_OUTPUTS


def tensors_in(bound: Mapping[str, list[str]]) -> list[str]:
    return [name for names in bound.values() for name in names if name]


def without_scratch(ops: Sequence[Op], constants: Collection[str]) -> list[Op]:
    """The ops without those outputs for training that nothing reads. A batch norm's point at its own weights."""
    needed: set[str] = set()
    kept = []
    for op in reversed(ops):
        outputs = {
            slot: names
            for slot, names in op.outputs.items()
            if slot not in SCRATCH_OUTPUTS.get(op.type, ())
            or any(name in needed and name not in constants for name in names)
        }
        needed.difference_update(tensors_in(outputs))
        needed.update(tensors_in(op.inputs))
        kept.append(replace(op, outputs=outputs))
    return kept[::-1]


def with_single_writes(ops: Sequence[Op], constants: Collection[str]) -> tuple[list[Op], dict[str, str]]:
    """The ops, and the variable behind each new name.

    One value keeps a variable's name: the constant or the one that is fed, else the one fetched, else the first.
    """
    writes = Counter(dict.fromkeys(constants, 1))
    keepers = dict.fromkeys(constants, 1)
    for op in ops:
        writes.update(tensors_in(op.outputs))
        if op.type in ("feed", "fetch"):
            for name in tensors_in(op.outputs if op.type == "feed" else op.inputs):
                keepers.setdefault(name, writes[name])

    taken = {*writes, *(name for op in ops for name in tensors_in(op.inputs))}
    writes = Counter(dict.fromkeys(constants, 1))
    current: dict[str, str] = {}
    variables: dict[str, str] = {}

    def written(variable: str) -> str:
        writes[variable] += 1
        name = variable
        if variable and writes[variable] != keepers.get(variable, 1):
            name = unused_name(f"{variable}#{writes[variable]}", taken)
            taken.add(name)
            variables[name] = variable
        current[variable] = name
        return name

    renamed = []
    for op in ops:
        inputs = {slot: [current.get(name, name) for name in names] for slot, names in op.inputs.items()}
        outputs = {slot: list(map(written, names)) for slot, names in op.outputs.items()}
        renamed.append(replace(op, inputs=inputs, outputs=outputs))
    return renamed, variables
