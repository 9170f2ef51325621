"""Remedies for reshapes, resizes and slices whose constant sizes were written for another input shape.

Before an input's shape changes, the shapes around each such node are noted. They show which input axes each of the
node's sizes came from, and so what it must become.
"""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field, replace
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opscope_engine.errors import InvalidError, OpscopeError, UnsupportedError, placed
from opscope_engine.graph import drafting, surgery
from opscope_engine.graph.builder import Growing
from opscope_engine.graph.editing import Editable, one_change
from opscope_engine.graph.history import Fit
from opscope_engine.graph.inference import Analysis, value_of
from opscope_engine.graph.sizes import Sizes, hard_coded
from opscope_engine.graph.structure import Node, copied, parts_of, unused_name
from opscope_engine.ops import dims
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Dim, Shape, TensorInfo, shape_text

_FITS_KEY = "opscope.fits"
"""In a file's metadata, while mends are due."""

_ARITHMETIC = {
    "": ("Shape", "Gather", "Mul", "Div", "Concat"),
    "tflite": ("SHAPE", "GATHER", "MUL", "FLOOR_DIV", "CONCATENATION"),
}
"""The ops with which a domain works sizes out in a run."""


class Mendable(Growing):
    """What a mend needs of a `Net`."""

    connect: Callable[..., None]
    set_attrs: Callable[..., None]


M = TypeVar("M", bound=Mendable)


@dataclass(frozen=True)
class Mend:
    """What is wrong with the hard-coded sizes of `node`. `apply()` edits the net so that they follow its input."""

    node: str
    description: str
    apply: Callable[[], None] = field(repr=False, compare=False)


@dataclass(frozen=True)
class _Size:
    """`value`, which is `times × the product of the sizes of tensor along axes ÷ over`."""

    value: Dim
    tensor: str = ""
    axes: tuple[int, ...] = ()
    times: int = 1
    over: int = 1
    per: str = ""
    """A tensor by whose first size it is divided too."""

    @classmethod
    def following(cls, tensor: str, shape: Shape, axes: Sequence[int], times: int = 1, over: int = 1) -> "_Size":
        value = dims.floor_divide(dims.product([times, *(shape[axis] for axis in axes)]), over)
        return cls(value, tensor, tuple(axes), times, over)


_Merges: TypeAlias = dict[tuple[int, ...], list[_Size]]
"""For former sizes that an earlier Reshape merged into one, such as height and width, what each has become."""


def _numbers(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if all its sizes are numbers above 0."""
    numbers = tuple(size for size in shape or () if isinstance(size, int) and size)
    return numbers if numbers == shape else None


def current_fits(net: Editable) -> dict[str, Fit]:
    """A node keeps the fit that it had for as long as it keeps its sizes. An open batch is noted as 1."""
    fits, tensors, batch = {}, net._analysis.tensors, _batch(net).value
    for node in net.nodes:
        if (sizes := hard_coded(net, node)) is None:
            continue
        earlier, read = net._history.fits.get(node.name), node.inputs[sizes.source_slot]
        if earlier and earlier.sizes == sizes.values:
            fits[node.name] = earlier
        elif node.name not in net._analysis.problems and read in tensors:
            source, result = tensors[read].shape, tensors[node.outputs[0]].shape
            if source and result and isinstance(batch, str) and source[0] == result[0] == batch:
                source, result = (1, *source[1:]), (1, *result[1:])
            if (before := _numbers(source)) and (after := _numbers(result)):
                fits[node.name] = Fit(sizes.values, before, after, batch if isinstance(batch, int) else 1)
    return fits


def with_fits_stated(net: M) -> M:
    """The net as a file is to hold it: if mends are due, with what it takes to find them again."""
    if not net._history.fits or not find_mends(net):
        return net
    stated = json.dumps({name: astuple(fit) for name, fit in net._history.fits.items()}, separators=(",", ":"))
    return copied(net, metadata={**net.metadata, _FITS_KEY: stated})


def take_stated_fits(net: Editable) -> None:
    """For a net that has just been read. Notes that are damaged stay in its metadata, and are not used."""
    with suppress(KeyError, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        fits = {
            name: Fit(tuple(map(int, sizes)), tuple(map(int, source)), tuple(map(int, result)), int(batch))
            for name, (sizes, source, result, batch) in json.loads(net.metadata[_FITS_KEY]).items()
        }
        if all(min(fit.source) > 0 and min(fit.result) > 0 for fit in fits.values()):
            net._history = replace(net._history, fits=fits)
            del net.metadata[_FITS_KEY]


def _batch(net: Editable) -> _Size:
    for name, info in net.inputs.items():
        if info.shape:
            return _Size.following(name, info.shape, [0])
    return _Size(0)


def find_mends(net: Mendable) -> list[Mend]:
    """One pass over the net, which goes on from each such node as if it had been mended."""
    parts = parts_of(net)
    if not any(_is_suspect(net, node) for node in parts.nodes):
        return []
    analysis = Analysis(net, net._analysis.scope, net._analysis.outer)
    analysis.values = {name: net._analysis.values[name] for name in (*parts.inputs, *parts.constants)}
    mends: list[Mend] = []
    merges: _Merges = {}
    for node in parts.nodes:
        try:
            outputs, faulty = analysis.infer(node), False
        except OpscopeError:
            outputs, faulty = tuple(value_of(parts.declared.get(name, TensorInfo())) for name in node.outputs), True
        sizes = hard_coded(net, node)
        source = analysis.find(node.inputs[sizes.source_slot]) if sizes else None
        result = None if faulty or not outputs else outputs[0].shape
        if sizes and source and source.shape and (plan := _plan(net, node, sizes, source.shape, result, merges)):
            wanted = tuple(size.value for size in plan)
            if wanted != result:
                description = (
                    f"node {node.name!r} ({node.op}) has the sizes {shape_text(sizes.values)} hard-coded, but its "
                    f"input is now {shape_text(source.shape)}. The mend makes it give {shape_text(wanted)}."
                )
                mends.append(Mend(node.name, description, partial(_apply, net, node, net.inputs, plan)))
                outputs = (Value(wanted, source.dtype), *outputs[1:])
        analysis.record(node, outputs)
    return mends


def _is_suspect(net: Editable, node: Node) -> bool:
    if (sizes := hard_coded(net, node)) is None:
        return False
    shape = net._analysis.tensors.get(node.inputs[sizes.source_slot], TensorInfo()).shape
    is_doubted = node.name in net._history.fits or node.name in net._analysis.problems
    return is_doubted or bool(shape and _guessed_fit(sizes, shape))


def _plan(
    net: Editable, node: Node, sizes: Sizes, shape: Shape, result: Shape | None, merges: _Merges
) -> list[_Size] | None:
    """The sizes that the node should give for an input of `shape`. `result` is what it gives now, if anything."""
    tensor, fit = node.inputs[sizes.source_slot], net._history.fits.get(node.name)
    if fit is None or fit.sizes != sizes.values:
        fit = _guessed_fit(sizes, shape)
    if fit is None or len(fit.source) != len(shape) or fit.source == shape:
        return None
    if sizes.kind == "reshape":
        if math.prod(fit.source) != math.prod(fit.result):
            return None
        plan = _reshaped(tensor, shape, fit, merges, _batch(net))
        count = dims.product(shape)
        return None if isinstance(count, int) and count != dims.product(size.value for size in plan) else plan
    axes = _axes(sizes, len(shape))
    if len(fit.result) != len(shape) or len(axes) != len(sizes.values):
        return None
    if sizes.kind == "slice":
        whole = [
            axis for axis, size in zip(axes, sizes.values, strict=True) if size == fit.source[axis] == fit.result[axis]
        ]
        plan = [_Size(size) for size in (result if result and len(result) == len(shape) else fit.result)]
        for axis in whole:
            plan[axis] = _Size.following(tensor, shape, [axis])
        return plan if any(shape[axis] != fit.source[axis] for axis in whole) else None
    return [_resized(tensor, shape, axis, fit) if axis in axes else _Size(shape[axis]) for axis in range(len(shape))]


def _axes(sizes: Sizes, rank: int) -> list[int]:
    """The axis of each of a resize's or a slice's sizes."""
    return [axis % rank for axis in sizes.axes or range(min(len(sizes.values), rank))]


def _guessed_fit(sizes: Sizes, shape: Shape) -> Fit | None:
    """A net that was changed elsewhere has no notes, but a batch size written into a reshape still shows."""
    result = sizes.values
    source = _numbers((result[0], *shape[1:])) if sizes.kind == "reshape" and shape[0] != result[0] else None
    return (
        Fit(result, source, result) if source and min(result) > 0 and math.prod(source) == math.prod(result) else None
    )


def _resized(tensor: str, shape: Shape, axis: int, fit: Fit) -> _Size:
    """A whole factor is kept. Any other size is taken to be meant, as when a picture is scaled for a classifier."""
    old, new = fit.source[axis], fit.result[axis]
    if shape[axis] != old and (new % old == 0 or old % new == 0):
        return _Size.following(tensor, shape, [axis], max(new // old, 1), max(old // new, 1))
    return _Size(new)


def _reshaped(tensor: str, shape: Shape, fit: Fit, merges: _Merges, batch: _Size) -> list[_Size]:
    """Within each run of axes that hold the same elements before and after, one size takes up the change.

    A run that splits what an earlier node merged gets those sizes back instead, and one that splits off the batch
    gets the net's.
    """
    plan = [_Size(size) for size in fit.result]
    for inputs, outputs in _runs(fit.source, fit.result):
        if all(shape[axis] == fit.source[axis] for axis in inputs):
            continue
        if len(inputs) > 1:
            former = tuple(fit.source[axis] for axis in inputs)
            merges[former] = [_Size.following(tensor, shape, [axis]) for axis in inputs]
        parts = merges.get(tuple(fit.result[axis] for axis in outputs), [])
        if parts and dims.product(part.value for part in parts) == dims.product(shape[axis] for axis in inputs):
            plan[outputs[0] : outputs[-1] + 1] = parts
            continue
        count = dims.product(shape[axis] for axis in inputs)
        share = dims.floor_divide(count, batch.value)
        is_batched = outputs[0] == 0 and len(outputs) > 1 and fit.result[0] == fit.batch != batch.value
        if is_batched := is_batched and share is not None and dims.product([batch.value, share]) == count:
            plan[0], outputs = batch, outputs[1:]
        takers = [axis for axis in outputs if fit.sizes[axis : axis + 1] == (-1,)] or [
            axis for axis in outputs if fit.result[axis] > 1
        ]
        taker = (takers or outputs)[0]
        others = math.prod(fit.result[axis] for axis in outputs if axis != taker)
        plan[taker] = _Size.following(tensor, shape, inputs, over=others)
        if is_batched:
            plan[taker] = replace(plan[taker], value=dims.floor_divide(share, others), per=batch.tensor)
    return plan


def _runs(source: Sequence[int], result: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    runs: list[tuple[list[int], list[int]]] = []
    i = j = 0
    while i < len(source) and j < len(result):
        inputs, outputs = [i], [j]
        while (left := math.prod(source[i : inputs[-1] + 1])) != (right := math.prod(result[j : outputs[-1] + 1])):
            shorter = inputs if left < right else outputs
            shorter.append(shorter[-1] + 1)
        runs.append((inputs, outputs))
        i, j = inputs[-1] + 1, outputs[-1] + 1
    runs[-1][0].extend(range(i, len(source)))
    return runs


def _apply(net: Mendable, found: Node, inputs: dict[str, TensorInfo], plan: Sequence[_Size]) -> None:
    """`found` and `inputs` are the node and the net's inputs that the plan was made for. Pickles hold this call."""
    node = surgery.node_named(net, found.name)
    sizes = hard_coded(net, node)
    if sizes is None or (node.op, node.inputs[:1], net.inputs) != (found.op, found.inputs[:1], inputs):
        raise InvalidError(f"the net has changed since the mend for node {node.name!r} was found; call mends() again")
    wanted, attrs = _written(node, sizes, plan)
    is_constant = all(isinstance(size, int) for size in wanted)
    can_compute = node.domain in _ARITHMETIC and sizes.kind != "slice"
    if not is_constant and not can_compute:
        cause = f"it cannot give {shape_text([size.value for size in plan])}, since it takes only numbers as sizes"
        raise placed(UnsupportedError(f"{cause}. Give the input fixed sizes, and mend it then"), node.name, node.op)
    slot = 1 if sizes.slot is None and not is_constant else sizes.slot
    with one_change(net):
        if slot is None:
            attrs |= dict(zip(sizes.attrs, wanted if len(sizes.attrs) > 1 else [tuple(wanted)], strict=True))
        else:
            dtype = np.int32 if sizes.slot is None else net.constants[node.inputs[slot]].dtype
            axes = range(len(plan)) if sizes.kind == "reshape" else _axes(sizes, len(plan))
            value = np.array(wanted, dtype) if is_constant else _computed(net, node, [plan[at] for at in axes], dtype)
            net.connect(node.name, slot, value, check=False)
            if sizes.kind == "reshape":
                attrs |= {name: tuple(wanted) if is_constant else None for name in sizes.attrs if name in node.attrs}
        if attrs:
            net.set_attrs(node.name, check=False, **attrs)


def _written(node: Node, sizes: Sizes, plan: Sequence[_Size]) -> tuple[list[Dim], dict[str, Any]]:
    """The plan as the op takes it, with numbers for open sizes where it has such; and a mask to go with it."""
    wanted = [size.value for size in plan]
    if sizes.kind == "resize":
        return [wanted[axis] for axis in _axes(sizes, len(plan))], {}
    if sizes.kind == "slice":
        ends: list[Dim] = list(sizes.values)
        bits = 0
        for at, axis in enumerate(_axes(sizes, len(plan))):
            if plan[axis].axes and sizes.mask and not isinstance(wanted[axis], int):
                bits |= 1 << at
            elif plan[axis].axes:
                ends[at] = sizes.whole or wanted[axis]
        return ends, {sizes.mask: node.attrs.get(sizes.mask, 0) | bits} if sizes.mask and bits else {}
    if sizes.copies_zero:
        # 0 copies the input's size on that axis, and a single -1 takes what is left.
        copies = [_Size(size.value, node.inputs[0], (axis,)) for axis, size in enumerate(plan)]
        wanted = [0 if size == copy else size.value for size, copy in zip(plan, copies, strict=True)]
    is_open = [not isinstance(size, int) for size in wanted]
    if sum(is_open) == 1:
        wanted[is_open.index(True)] = -1
    return wanted, {}


def _computed(net: Growing, node: Node, plan: Sequence[_Size], dtype: Any) -> str:
    """Adds the nodes that work the sizes out in each run."""
    shape, gather, multiply, divide, concat = _ARITHMETIC[node.domain]

    def add(op: str, *inputs: object, **attrs: Any) -> str:
        name = unused_name(f"{node.name}/sizes/{op.lower()}", net._analysis.families)
        given = [np.array([each], dtype) if isinstance(each, int) else each for each in inputs]
        return str(net.add(op, *given, name=name, domain=node.domain, outputs=[drafting.fresh(net, name)], **attrs))

    tensors = dict.fromkeys(name for size in plan if size.axes for name in (size.tensor, size.per) if name)
    shapes = {tensor: add(shape, tensor) for tensor in tensors}
    pieces: list[object] = []
    for size in plan:
        if not size.axes:
            pieces.append(size.value)
            continue
        piece = reduce(partial(add, multiply), [add(gather, shapes[size.tensor], axis) for axis in size.axes])
        piece = add(multiply, piece, size.times) if size.times > 1 else piece
        piece = add(divide, piece, add(gather, shapes[size.per], 0)) if size.per else piece
        pieces.append(add(divide, piece, size.over) if size.over > 1 else piece)
    return add(concat, *pieces, axis=0)
