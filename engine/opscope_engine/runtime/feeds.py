"""The checks on tensors that a user hands to a run."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opscope_engine.backends.protocol import on_host
from opscope_engine.containers import (
    NOTHING,
    SEQUENCE,
    element_of,
    is_container,
    is_nothing,
    is_sequence,
    sequence,
    tensors_in,
    when_present,
)
from opscope_engine.errors import FeedError, InvalidError
from opscope_engine.graph.inference import compatible
from opscope_engine.graph.signatures import aliases, labels
from opscope_engine.graph.structure import Graph, parts_of
from opscope_engine.ops import DOMAINS
from opscope_engine.runtime.binding_ids import by_binding_id
from opscope_engine.tensors import (
    Array,
    TensorInfo,
    as_array,
    converted,
    dtype_text,
    frozen_copy,
    natural_array,
    shape_text,
)


def check_feeds(
    net: Graph,
    feeds: Mapping[Any, Any],
    *,
    partial: bool = False,
    adopt: Callable[[object], Any] = lambda value: None,
    own: Callable[[Array], Array] = frozen_copy,
) -> dict[str, Array]:
    """Read-only copies of the feeds. Unless `partial`, every input must have one.

    `adopt` is a backend's: a feed that it takes stays on its device. `own` makes the copies.
    """
    parts = parts_of(net)
    if not isinstance(feeds, Mapping):
        raise FeedError(f"feeds must map input names to arrays, not be a {type(feeds).__name__}; {takes(net)}")
    checked = {}
    for key, value in feeds.items():
        name = input_name(net, key)
        if name in checked:
            raise FeedError(
                f"input {name!r} is fed twice: by its name, or by its binding id or its name in the signature"
            )
        expected, what, resident = accepted(net, name), f"the feed for input {name!r}", adopt(value)
        if is_container(expected.dtype):
            checked[name] = _contained(value, expected, what)
            continue
        checked[name] = _fitting(own(_as_feed(value, expected, what)) if resident is None else resident, expected, what)
    missing = [name for name in parts.inputs if name not in checked]
    if missing and not partial:
        raise FeedError(f"there is no feed for {', '.join(map(repr, missing))}; {takes(net)}")
    return checked


def input_name(net: Graph, key: Any) -> str:
    """The input that a feed's key stands for: its name, that in its signature, or a binding id."""
    parts = parts_of(net)
    name = key if key in parts.inputs else aliases(net, "inputs").get(key) or by_binding_id(parts.inputs).get(key, key)
    if name not in parts.inputs and name not in parts.overridable:
        raise FeedError(f"the net has no input {name!r}; {takes(net)}")
    return name


def accepted(net: Graph, name: str) -> TensorInfo:
    """What an input can be fed. Some runtimes take other sizes than those that their files declare."""
    parts = parts_of(net)
    if name not in parts.inputs:
        return TensorInfo(parts.constants[name].shape, parts.constants[name].dtype)
    declared = parts.inputs[name]
    if declared.shape and any(DOMAINS[domain].resizable for domain in parts.opsets if domain in DOMAINS):
        return TensorInfo((None,) * len(declared.shape), declared.dtype)
    return declared


def _contained(value: Any, expected: TensorInfo, what: str) -> Array:
    """A list for a sequence; and for an optional its value, or `None`. What a run has made of those passes too."""
    if isinstance(value, np.ndarray) and is_container(value.dtype):
        value = None if is_nothing(value.dtype) else tensors_in(value)
    present = TensorInfo(expected.shape, when_present(expected.dtype))
    if value is None and present.dtype != expected.dtype:
        return NOTHING
    if (element := element_of(SEQUENCE, present.dtype)) is None:
        return _fitting(frozen_copy(_as_feed(value, present, what)), present, what)
    if not isinstance(value, list | tuple):
        raise FeedError(f"{what} must be a list of {dtype_text(element)} arrays, not a {type(value).__name__}")
    each = TensorInfo((expected.shape or ())[1:] or None, element)
    return sequence((_contained(item, each, f"tensor {at} of {what}") for at, item in enumerate(value)), element)


def _as_feed(value: Any, expected: TensorInfo, what: str) -> Array:
    if type(value) is np.ndarray and value.dtype.kind != "O" and value.dtype is expected.dtype:
        return value
    if is_file_or_picture(value, expected):
        raise FeedError(
            f"{what} must be {expected}, not a {type(value).__name__}. "
            "Read a file or a picture with opscope.read_input(source, net)."
        )
    try:
        return as_array(value) if expected.dtype is None else converted(natural_array(value), expected.dtype)
    except InvalidError as error:
        raise FeedError(f"{what} must be {expected}, but {error}") from None


def borrowed(array: Array) -> Array:
    """For a run that ends before its caller goes on. Integers are still copied, since a kernel may trust an index."""
    if array.dtype != np.float32 or not (array.flags.c_contiguous and array.flags.aligned):
        return frozen_copy(array)
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def is_file_or_picture(value: Any, expected: TensorInfo) -> bool:
    """For an input of text, a string is the value itself."""
    if isinstance(value, str | bytes):
        return expected.dtype is not None and expected.dtype.kind != "O"
    # Whoever has a picture has imported Pillow, and others need not wait for it.
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, os.PathLike) or (pillow is not None and isinstance(value, pillow.Image))


def checked_tensor(value: Any, expected: TensorInfo, what: str) -> Array:
    """A replacement. Unlike a feed, an array must have the right dtype already."""
    if is_sequence(expected.dtype):
        array = _contained(value, TensorInfo(None, expected.dtype), what)
        return _fitting(array, TensorInfo((expected.shape or (None,))[:1], expected.dtype), what)
    try:
        array = frozen_copy(as_array(value, expected.dtype))
    except InvalidError as error:
        raise FeedError(f"{what} must be {expected}, but {error}") from None
    return _fitting(array, expected, what)


def _fitting(array: Any, expected: TensorInfo, what: str) -> Any:
    if expected.dtype is not None and array.dtype != expected.dtype:
        raise FeedError(
            f"{what} is {array.dtype.name}, but must be {expected}. Convert it with .astype({expected.dtype.name!r})."
        )
    if array.shape != expected.shape and not compatible(TensorInfo(array.shape), expected):
        raise FeedError(
            f"{what} has the shape {shape_text(array.shape)}, but must be {expected}.{_hint(on_host(array), expected)}"
        )
    return array


def takes(net: Graph) -> str:
    known_as = {name: f" ({label})" for name, label in labels(net, "inputs").items()}
    listed = [f"{name!r}{known_as.get(name, '')} {info}" for name, info in net.inputs.items()]
    return "it takes " + (", ".join(listed) or "no inputs")


def _hint(array: Array, expected: TensorInfo) -> str:
    batched = array[None] if array.ndim == 3 else array
    mends = {"Add a batch axis with x[None].": array[None].shape} if array.ndim < 32 else {}
    if batched.ndim == 4:
        x = "x[None]" if array.ndim == 3 else "x"
        mends[f"Are its channels last? Try {x}.transpose(0, 3, 1, 2)."] = batched.transpose(0, 3, 1, 2).shape
        mends[f"Are its channels first? Try {x}.transpose(0, 2, 3, 1)."] = batched.transpose(0, 2, 3, 1).shape
    return next((f" {mend}" for mend, shape in mends.items() if compatible(TensorInfo(shape), expected)), "")
