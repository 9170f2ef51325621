"""The tensor arena that TensorFlow Lite Micro plans for a net: the part that it calls the head."""

import math
from dataclasses import dataclass

from opscope_engine.errors import UnsupportedError
from opscope_engine.formats.tflite.passthrough import EXTRA, opened
from opscope_engine.formats.tflite.signatures import place_of
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import captures, parts_of, subgraphs
from opscope_engine.units import counted

_ALIGNMENT = 16
_LEFT_OUT = (
    "It leaves out kernels' scratch buffers, and the arena's tail: the interpreter's records, each op's data, "
    "and variables. Weights stay in flash."
)


@dataclass(frozen=True)
class Buffer:
    """A tensor's place. It lives from step `first` to `last`, where step 0 sets the inputs and step 1 is a node."""

    name: str
    size: int
    offset: int
    first: int
    last: int


@dataclass(frozen=True)
class TensorArena:
    """`peak` holds the tensors that live at `peak_node`, where they take the most. Gaps may make `size` larger."""

    size: int
    buffers: tuple[Buffer, ...]
    peak_node: str
    peak: tuple[Buffer, ...]
    notes: tuple[str, ...]


def plan_arena(analysis: Analysis) -> TensorArena:
    """The largest tensor first, each at the lowest offset that is free for all its life."""
    lives, nodes = lifetimes(analysis), analysis.net.nodes
    # A variable's handle lies in the tail.
    handles = {name for node in nodes if node.op == "VAR_HANDLE" for name in node.outputs}
    sizes, unknown = {}, []
    for name in lives:
        if (size := 0 if name in handles else tensor_bytes(analysis, name)) is not None:
            sizes[name] = -(-size // _ALIGNMENT) * _ALIGNMENT
        elif name in analysis.net.inputs:
            raise UnsupportedError(f"no arena can be planned: the size of input {name!r} is not known. Give it a feed")
        else:
            unknown.append(name)
    stored = _stored_order(analysis)
    buffers: list[Buffer] = []
    # Of equal sizes, its planner takes the one with the higher index first.
    for name in sorted(filter(sizes.get, lives), key=lambda name: (sizes[name], stored.get(name, 0)), reverse=True):
        (first, last), offset = lives[name], 0
        taken = [(each.offset, each.size) for each in buffers if each.first <= last and first <= each.last]
        for start, size in sorted(taken):
            if start - offset >= sizes[name]:
                break
            offset = max(offset, start + size)
        buffers.append(Buffer(name, sizes[name], offset, first, last))

    def alive(step: int) -> tuple[Buffer, ...]:
        return tuple(each for each in buffers if each.first <= step <= each.last)

    step = max(range(1, len(nodes) + 1), key=lambda step: sum(each.size for each in alive(step)), default=0)
    notes = [_LEFT_OUT]
    if unknown:
        tensors = f"{counted(len(unknown), 'tensor')} of a size that only a run tells, such as {unknown[0]!r}"
        notes.insert(0, f"This is a lower bound, without {tensors}.")
    if not stored:
        notes.append("The net is planned as it stands. Converting it to TFLite changes its tensors.")
    if bodies := sum(bool(subgraphs(node)) or node.op in ("IF", "WHILE") for node in nodes):
        notes.append(f"The tensors inside {counted(bodies, 'node')} with subgraphs are left out too.")
    size = max((each.offset + each.size for each in buffers), default=0)
    return TensorArena(size, tuple(buffers), nodes[step - 1].name if step else "", alive(step), tuple(notes))


def lifetimes(analysis: Analysis) -> dict[str, tuple[int, int]]:
    """The first and last step of each tensor that is no weight."""
    parts = parts_of(analysis.net)
    lives = dict.fromkeys(parts.inputs, (0, 0))
    for step, node in enumerate(parts.nodes, 1):
        lives.update((name, (lives[name][0], step)) for name in (*node.inputs, *captures(node)) if name in lives)
        lives.update((name, (step, step)) for name in node.outputs if name)
    return lives | {name: (lives[name][0], len(parts.nodes)) for name in parts.outputs if name in lives}


def tensor_bytes(analysis: Analysis, name: str) -> int | None:
    info = analysis.tensors.get(name)
    if info is None or info.shape is None or info.dtype is None:
        return None
    sizes = [size for size in info.shape if isinstance(size, int)]
    return math.prod(sizes) * info.dtype.itemsize if len(sizes) == len(info.shape) else None


def _stored_order(analysis: Analysis) -> dict[str, int]:
    """Each tensor's index in the TFLite file that the net came from."""
    extras = parts_of(analysis.net).extras
    if EXTRA not in extras:
        return {}
    model = opened(extras[EXTRA])
    tensors = model["subgraphs"][place_of(analysis.net, model)]["tensors"]
    return {tensor.get("name", ""): index for index, tensor in enumerate(tensors)}
