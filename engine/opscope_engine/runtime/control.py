"""`If`, `Loop`, `Scan` and `SequenceMap`. Each is a generator, so that a run can pause inside a body."""

from collections import ChainMap
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

import numpy as np

from opscope_engine.containers import SEQUENCE, element_of, is_sequence, sequence, tensors_in
from opscope_engine.errors import ShapeError
from opscope_engine.memory import check_room
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.runners import RUNNERS
from opscope_engine.ops.variables import Variables
from opscope_engine.runtime.scheduling.stages import read_only
from opscope_engine.runtime.step import Pause
from opscope_engine.tensors import Array, shape_text

Running: TypeAlias = Generator[Pause, None, list[Array]]

_ARRAY_OVERHEAD = 200


@dataclass(frozen=True)
class Bodies:
    """What the loop lends a control op."""

    run: Callable[[str, Sequence[Array], int], Running]
    """Takes a body's name, its inputs and the number of the iteration."""
    zeros: Callable[[], list[Array]]
    """Zeros in the inferred shapes of the node's outputs, for when no iteration runs to show them."""
    variables: Variables


def run_if(call: Call, inputs: Sequence[Array | None], bodies: Bodies) -> Running:
    branch = "then_branch" if _scalar(inputs[0], "its condition") else "else_branch"
    return (yield from bodies.run(branch, (), 0))


def run_loop(call: Call, inputs: Sequence[Array | None], bodies: Bodies) -> Running:
    limit, condition, *_ = *inputs, None, None
    carried = _present(inputs[2:])
    going = read_only(np.array(True)) if condition is None else condition
    rows, gathered, checked = [], 0, 0
    for iteration in count() if limit is None else range(_scalar(limit, "its trip count")):
        # The specification ignores the body's condition if the node has none; ONNX Runtime heeds it, and so do we.
        if not _scalar(going, "its condition"):
            break
        number = read_only(np.array(iteration, np.int64))
        going, *results = yield from bodies.run("body", [number, going, *carried], iteration)
        carried, row = results[: len(carried)], results[len(carried) :]
        if row:
            rows.append(row)
            gathered += sum(array.nbytes + _ARRAY_OVERHEAD for array in row)
        if gathered > 2 * checked:
            # A loop that does not end must not fill the memory with its scan outputs.
            check_room(checked := gathered)
    if not rows and any(call.wanted[len(carried) :]):
        return carried + [_without_rows(zeros) for zeros in bodies.zeros()[len(carried) :]]
    return carried + [_stacked(column, 0) for column in zip(*rows, strict=True)]


def run_scan(call: Call, inputs: Sequence[Array | None], bodies: Bodies) -> Running:
    if call.opset < 9:
        return (yield from _run_batched_scan(call, inputs, bodies))
    arrays = _present(inputs)
    scanned = call.attrs["num_scan_inputs"]
    states, sequences = arrays[:-scanned], arrays[-scanned:]

    def setting(name: str, position: int) -> int:
        values = call.attrs.get(name) or ()
        return int(values[position]) if position < len(values) else 0

    sequences = [
        _directed(np.moveaxis(array, setting("scan_input_axes", at), 0), setting("scan_input_directions", at))
        for at, array in enumerate(sequences)
    ]
    states, columns = yield from _scan(states, sequences, bodies, first=0)
    if not len(sequences[0]):
        return states + bodies.zeros()[len(states) :]
    return states + [
        _stacked(column[:: -1 if setting("scan_output_directions", at) else 1], setting("scan_output_axes", at))
        for at, column in enumerate(columns)
    ]


def _run_batched_scan(call: Call, inputs: Sequence[Array | None], bodies: Bodies) -> Running:
    """Opset 8's form: every tensor has a batch axis first, and each sample has its own length."""
    arrays = _present(inputs[1:])
    scanned = call.attrs["num_scan_inputs"]
    states, sequences = arrays[:-scanned], arrays[-scanned:]
    batch, longest = sequences[0].shape[:2]
    lengths = [longest] * batch if inputs[0] is None else inputs[0].ravel().tolist()
    if len(lengths) != batch or not all(0 < length <= longest for length in lengths):
        raise ShapeError(f"it needs {batch} sequence lengths from 1 to {longest}, but has {lengths}")
    if not batch:
        return bodies.zeros()
    directions = call.attrs.get("directions") or (0,) * scanned
    samples = []
    for sample, length in enumerate(lengths):
        cut = [_directed(array[sample, :length], way) for array, way in zip(sequences, directions, strict=True)]
        begun = [state[sample, ...] for state in states]
        finals, columns = yield from _scan(begun, cut, bodies, first=sum(lengths[:sample]))
        padded = [[*column, *[np.zeros_like(column[0])] * (longest - length)] for column in columns]
        samples.append(finals + [_stacked(column, 0) for column in padded])
    return [_stacked(column, 0) for column in zip(*samples, strict=True)]


def _scan(
    states: list[Array], sequences: Sequence[Array], bodies: Bodies, first: int
) -> Generator[Pause, None, tuple[list[Array], list[tuple[Array, ...]]]]:
    """The final states, and for each scan output its value in each iteration."""
    lengths = [len(array) for array in sequences]
    if len(set(lengths)) > 1:
        raise ShapeError(f"the inputs that it scans must have one length, but have {lengths}")
    rows = []
    for at in range(lengths[0]):
        results = yield from bodies.run("body", [*states, *(array[at, ...] for array in sequences)], first + at)
        states, row = results[: len(states)], results[len(states) :]
        rows.append(row)
    return states, list(zip(*rows, strict=True))


def run_sequence_map(call: Call, inputs: Sequence[Array | None], bodies: Bodies) -> Running:
    arrays = _present(inputs)
    lengths = [len(array) for array in arrays if is_sequence(array.dtype)]
    if len(set(lengths)) > 1:
        raise ShapeError(f"the sequences that it maps must have one length, but have {lengths}")
    columns = [tensors_in(array) if is_sequence(array.dtype) else [array] * lengths[0] for array in arrays]
    rows = []
    for iteration, row in enumerate(zip(*columns, strict=True)):
        rows.append((yield from bodies.run("body", row, iteration)))
    return [sequence(column, column[0].dtype) for column in zip(*rows, strict=True)] if rows else bodies.zeros()


def _present(inputs: Sequence[Array | None]) -> list[Array]:
    return [array for array in inputs if array is not None]


def _directed(array: Array, backwards: int) -> Array:
    return array[::-1] if backwards else array


def _scalar(array: Array | None, what: str) -> int:
    if array is None or array.size != 1:
        raise ShapeError(
            f"{what} must be a single value, but has the shape {shape_text(getattr(array, 'shape', None))}"
        )
    return int(array.item())


def _stacked(column: Sequence[Array], axis: int) -> Array:
    for iteration, array in enumerate(column):
        if (array.shape, array.dtype) != (column[0].shape, column[0].dtype):
            raise ShapeError(
                f"a scan output must keep its shape, but is {column[0].dtype} {shape_text(column[0].shape)} "
                f"at first and {array.dtype} {shape_text(array.shape)} in iteration {iteration}"
            )
    if not -column[0].ndim - 1 <= axis <= column[0].ndim:
        raise ShapeError(f"a scan output of rank {column[0].ndim + 1} has no axis {axis}")
    return read_only(np.stack(column, axis))


def _without_rows(array: Array) -> Array:
    return array[:0] if array.ndim else array.reshape(1)[:0]


def zeros_for(value: Value) -> Array:
    """A size that only running could tell becomes 0."""
    shape = [dim if isinstance(dim, int) else 0 for dim in ((0,) if value.shape is None else value.shape)]
    if (element := element_of(SEQUENCE, value.dtype)) is not None:
        return sequence([np.zeros(shape[1:], element)] * shape[0], element)
    return read_only(np.zeros(shape, np.float32 if value.dtype is None else value.dtype))


CONTROL_OPS = ChainMap[tuple[str, str], Callable[..., Running]](
    {("", "If"): run_if, ("", "Loop"): run_loop, ("", "Scan"): run_scan, ("", "SequenceMap"): run_sequence_map}, RUNNERS
)
