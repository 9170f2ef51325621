"""The samples of a study: as the quantised net takes them, as real numbers, and what the original makes of them."""

import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from opscope_engine.analysis.quantisation.grids import Grid
from opscope_engine.analysis.quantisation.model import Model
from opscope_engine.analysis.sweep.samples import DataSet
from opscope_engine.data.inputs.settings import Settings
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.graph import Net
from opscope_engine.runtime import Executor
from opscope_engine.tensors import Array, is_floating, shape_text
from opscope_engine.units import counted

_LAYOUTS = ((0, 3, 1, 2), (0, 2, 3, 1))


@dataclass(frozen=True, eq=False)
class Sample:
    feeds: Mapping[str, Array]
    real: Mapping[str, Array]
    expected: Mapping[str, Array]
    """The original's outputs, under the quantised net's names."""


def not_the_same(why: str) -> InvalidError:
    return InvalidError(f"the two models are not the same net: {why}")


def read_samples(
    model: Model, original: Net, samples: Any, settings: Settings, limit: int, cancel: threading.Event
) -> tuple[list[Sample], list[str]]:
    """The samples, and what was assumed to read them."""
    inputs, outputs = (
        _partners(model.file.inputs, original.inputs, "inputs"),
        _partners(model.file.outputs, original.outputs, "outputs"),
    )
    if isinstance(samples, Iterable) and not isinstance(samples, str | os.PathLike | Mapping):
        samples = (_stored(model, inputs, item) for item in samples)
    found, unread, notes, executor = [], [], dict[str, None](), Executor(original)
    for sample in islice(DataSet(model.file, samples, settings, None, False), limit):
        if sample.error:
            unread.append(f"sample {sample.name} cannot be read: {sample.error}")
            # A folder often holds labels or a description too.
            if isinstance(samples, str | os.PathLike):
                continue
            raise InvalidError(unread[0])
        real = real_values(model, sample.feeds)
        theirs = {inputs[name]: _as_taken(real[name], original, inputs[name]) for name in inputs}
        try:
            results = executor.run(theirs, cancel=cancel)
        except OpscopeError as error:
            if cancel.is_set():
                raise
            raise not_the_same(f"the original cannot run sample {sample.name}: {error}") from None
        expected = {
            name: _laid_out(np.array(results[outputs[name]]), model.file.outputs[name].shape) for name in outputs
        }
        if any(is_floating(each.dtype) and not np.isfinite(each).all() for each in expected.values()):
            raise InvalidError(
                f"on sample {sample.name} the original gives NaN or infinity, so no error can be measured"
            )
        found.append(Sample(sample.feeds, real, expected))
        notes |= dict.fromkeys(sample.notes)
    if not found:
        raise InvalidError(next(iter(unread), "there are no samples. Give a folder of inputs, or a list of feeds"))
    if unread:
        notes[f"Left out {len(unread)} of {counted(len(unread) + len(found), 'sample')}; {unread[0]}."] = None
    return found, list(notes)


def real_values(model: Model, tensors: Mapping[str, Array]) -> dict[str, Array]:
    """Of the quantised net's inputs or outputs."""
    found = dict(tensors)
    for name in tensors.keys() & model.activations.keys():
        grid, array = model.activations[name].rounding, tensors[name]
        is_stored = isinstance(grid, Grid) and not is_floating(array.dtype)
        found[name] = grid.real(array) if is_stored and isinstance(grid, Grid) else array.astype(np.float32)
    return found


def _partners(ours: Mapping[str, Any], theirs: Mapping[str, Any], kind: str) -> dict[str, str]:
    """By name, and the rest in order."""
    if len(ours) != len(theirs):
        raise not_the_same(f"the quantised one has {len(ours)} {kind}, and the original {len(theirs)}")
    rest = (name for name in theirs if name not in ours)
    pairs = {name: name if name in theirs else next(rest) for name in ours}
    for name, other in pairs.items():
        shapes = ours[name].shape, theirs[other].shape
        if all(shape and all(isinstance(size, int) for size in shape[1:]) for shape in shapes):
            sizes = [sorted(size for size in shape[1:] if size != 1) for shape in shapes]
            if sizes[0] != sizes[1]:
                raise not_the_same(
                    f"{name!r} is {shape_text(shapes[0])}, but the original's {other!r} is {shape_text(shapes[1])}"
                )
    return pairs


def _stored(model: Model, inputs: Mapping[str, str], item: Any) -> Any:
    """Feeds that were made for the original serve too."""
    if not isinstance(item, Mapping):
        return item
    ours, feeds = {other: name for name, other in inputs.items()}, {}
    for key, value in item.items():
        name = ours.get(key) or key
        grid = model.activations[name].rounding if name in inputs and name in model.activations else None
        is_real = isinstance(grid, Grid) and isinstance(value, np.ndarray) and value.dtype.kind == "f"
        feeds[name] = grid.stored(value) if is_real and isinstance(grid, Grid) else value
    return feeds


def _as_taken(real: Array, original: Net, name: str) -> Array:
    info = original.inputs[name]
    return _laid_out(real, info.shape).astype(info.dtype or real.dtype, copy=False)


def _laid_out(array: Array, shape: tuple[Any, ...] | None) -> Array:
    if shape is None or array.ndim != 4 or len(shape) != 4:
        return array
    for each in (array, *map(array.transpose, _LAYOUTS)):
        if all(size == given or not isinstance(size, int) for size, given in zip(shape, each.shape, strict=True)):
            return each
    return array
