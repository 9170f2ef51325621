"""Remedies for `Reshape` and `Resize` nodes whose constant sizes were written for another input shape.

Before an input's shape changes, the shapes around each such node are noted. They show which input axes each of the
node's sizes came from, and so what it must become.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.graph import drafting, surgery
from opscope_engine.graph.builder import Growing
from opscope_engine.graph.editing import Editable, one_change
from opscope_engine.graph.history import Fit
from opscope_engine.graph.inference import Analysis, value_of
from opscope_engine.graph.structure import Node, parts_of, unused_name
from opscope_engine.ops import dims
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, Dim, Shape, TensorInfo, shape_text

_SIZES_SLOT = {"Reshape": 1, "Resize": 3}


class Mendable(Growing):
    """What a mend needs of a `Net`."""

    connect: Callable[..., None]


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

    @classmethod
    def following(cls, tensor: str, shape: Shape, axes: Sequence[int], times: int = 1, over: int = 1) -> "_Size":
        value = dims.floor_divide(dims.product([times, *(shape[axis] for axis in axes)]), over)
        return cls(value, tensor, tuple(axes), times, over)


_Merges: TypeAlias = dict[tuple[int, ...], list[_Size]]
"""For former sizes that an earlier Reshape merged into one, such as height and width, what each has become."""


def _hard_coded(net: Editable, node: Node) -> Array | None:
    slot = _SIZES_SLOT.get(node.op) if not node.domain else None
    if slot is None or slot >= len(node.inputs) or "axes" in node.attrs:
        return None
    sizes = net.constants.get(node.inputs[slot])
    return sizes if sizes is not None and sizes.size and sizes.ndim == 1 and sizes.dtype == np.int64 else None


def _numbers(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if all its sizes are numbers above 0."""
    numbers = tuple(size for size in shape or () if isinstance(size, int) and size)
    return numbers if numbers == shape else None


def current_fits(net: Editable) -> dict[str, Fit]:
    """A node keeps the fit that it had for as long as it keeps its sizes."""
    fits, tensors = {}, net._analysis.tensors
    for node in net.nodes:
        if (sizes := _hard_coded(net, node)) is None:
            continue
        earlier = net._history.fits.get(node.name)
        if earlier and earlier.sizes is sizes:
            fits[node.name] = earlier
        elif node.name not in net._analysis.problems and node.outputs[0] and node.inputs[0] in tensors:
            source, result = (_numbers(tensors[name].shape) for name in (node.inputs[0], node.outputs[0]))
            if source and result:
                fits[node.name] = Fit(sizes, source, result)
    return fits


def find_mends(net: Mendable) -> list[Mend]:
    """One pass over the net, which goes on from each such node as if it had been mended."""
    parts = parts_of(net)
    suspects = net._history.fits.keys() | net._analysis.problems.keys()
    if not any(node.name in suspects and _hard_coded(net, node) is not None for node in parts.nodes):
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
        source = analysis.find(node.inputs[0]) if node.inputs and len(outputs) == 1 else None
        if source and source.shape and (plan := _plan(net, node, source.shape, faulty, merges)):
            wanted = tuple(size.value for size in plan)
            if faulty or wanted != outputs[0].shape:
                description = _description(net, node, source.shape, wanted)
                mends.append(Mend(node.name, description, partial(_apply, net, node, net.inputs, plan)))
                outputs = (Value(wanted, source.dtype),)
        analysis.record(node, outputs)
    return mends


def _description(net: Editable, node: Node, source: Shape, wanted: Shape) -> str:
    sizes = net.constants[node.inputs[_SIZES_SLOT[node.op]]].tolist()
    return (
        f"node {node.name!r} ({node.op}) has the sizes {shape_text(sizes)} hard-coded, but its input is now "
        f"{shape_text(source)}. The mend makes it give {shape_text(wanted)}."
    )


def _plan(net: Editable, node: Node, shape: Shape, faulty: bool, merges: _Merges) -> list[_Size] | None:
    sizes = _hard_coded(net, node)
    if sizes is None:
        return None
    fit = net._history.fits.get(node.name)
    if fit is None or fit.sizes is not sizes:
        fit = _guessed_fit(sizes, shape) if faulty and node.op == "Reshape" else None
    if fit is None or len(fit.source) != len(shape) or fit.source == shape:
        return None
    if node.op == "Resize":
        return [_resized(node.inputs[0], shape, axis, fit) for axis in range(len(shape))]
    plan = _reshaped(node.inputs[0], shape, fit, merges)
    count = dims.product(shape)
    return None if isinstance(count, int) and count != dims.product(size.value for size in plan) else plan


def _guessed_fit(sizes: Array, shape: Shape) -> Fit | None:
    """A net that was saved after the change has no notes, but a batch size written into the sizes still shows."""
    source, result = _numbers((int(sizes[0]), *shape[1:])), tuple(sizes.tolist())
    return Fit(sizes, source, result) if source and min(result) > 0 and math.prod(source) == math.prod(result) else None


def _resized(tensor: str, shape: Shape, axis: int, fit: Fit) -> _Size:
    """A whole factor is kept. Any other size is taken to be meant, as when a picture is scaled for a classifier."""
    old, new = fit.source[axis], fit.result[axis]
    if shape[axis] != old and (new % old == 0 or old % new == 0):
        return _Size.following(tensor, shape, [axis], max(new // old, 1), max(old // new, 1))
    return _Size(new)


def _reshaped(tensor: str, shape: Shape, fit: Fit, merges: _Merges) -> list[_Size]:
    """Within each run of axes that hold the same elements before and after, one size takes up the change.

    A run that splits what an earlier node merged gets those sizes back instead.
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
        takers = [axis for axis in outputs if fit.sizes[axis] == -1] or [
            axis for axis in outputs if fit.result[axis] > 1
        ]
        taker = (takers or outputs)[0]
        others = math.prod(fit.result[axis] for axis in outputs if axis != taker)
        plan[taker] = _Size.following(tensor, shape, inputs, over=others)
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
    if (node.op, node.inputs[:1], net.inputs) != (found.op, found.inputs[:1], inputs):
        raise InvalidError(f"the net has changed since the mend for node {node.name!r} was found; call mends() again")
    slot, wanted = _SIZES_SLOT[node.op], [size.value for size in plan]
    if node.op == "Reshape" and not node.attrs.get("allowzero"):
        # 0 copies the input's size on that axis, and a single -1 takes what is left.
        copies = [_Size(size.value, node.inputs[0], (axis,)) for axis, size in enumerate(plan)]
        wanted = [0 if size == copy else size.value for size, copy in zip(plan, copies, strict=True)]
    is_open = [not isinstance(size, int) for size in wanted]
    if node.op == "Reshape" and sum(is_open) == 1:
        wanted[is_open.index(True)] = -1
    with one_change(net):
        is_constant = all(isinstance(size, int) for size in wanted)
        sizes = np.array(wanted, np.int64) if is_constant else _computed(net, node, plan)
        net.connect(node.name, slot, sizes, check=False)


def _computed(net: Growing, node: Node, plan: Sequence[_Size]) -> str:
    """Adds the nodes that work the sizes out in each run."""

    def add(op: str, *inputs: object, **attrs: int) -> str:
        name = unused_name(f"{node.name}/sizes/{op.lower()}", net._analysis.families)
        return str(net.add(op, *inputs, name=name, outputs=[drafting.fresh(net, name)], **attrs))  # type: ignore[arg-type]

    shapes = {tensor: add("Shape", tensor) for tensor in dict.fromkeys(size.tensor for size in plan if size.axes)}
    pieces: list[object] = []
    for size in plan:
        if not size.axes:
            pieces.append(np.array([size.value], np.int64))
            continue
        piece = add("Gather", shapes[size.tensor], list(size.axes))
        piece = add("ReduceProd", piece) if len(size.axes) > 1 else piece
        piece = add("Mul", piece, size.times) if size.times > 1 else piece
        pieces.append(add("Div", piece, size.over) if size.over > 1 else piece)
    return add("Concat", *pieces, axis=0)
