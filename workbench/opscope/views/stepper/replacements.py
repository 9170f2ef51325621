"""Turns what the user typed or chose into the array that replaces a tensor."""

import io
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from opscope.state.quantised import Quantised
from opscope.state.statistics import is_real, is_whole
from opscope_engine.containers import SEQUENCE, element_of, is_container, sequence, tensors_in
from opscope_engine.data.tensors.numpy_files import parse_tensors
from opscope_engine.errors import FeedError
from opscope_engine.graph.run_scales import real_zeros
from opscope_engine.tensors import Array, DType, is_floating, shape_text


def stored(make: Callable[[Array], Array], like: Array, quantised: Quantised | None, real: bool | None) -> Array:
    """What a tensor must hold for the values that `make` gives.

    For a quantised tensor, numbers are `real` values or integers, as the inspector shows them. An array's dtype tells.
    """
    if quantised is None:
        return make(like)
    if make is zeros:
        return real_zeros(like, quantised.quantization if quantised.stores_integers else None)
    values = make(like if real is None else quantised.real if real else quantised.integers)
    are_real = is_floating(values.dtype)
    return quantised.storing(values, are_real) if are_real or values.dtype == quantised.integers.dtype else values


def fitted(value: Any, like: Array) -> Array:
    """A NumPy array must fit as it is. A number fills the tensor, and a list takes its dtype."""
    if isinstance(value, np.ndarray):
        return value
    if is_container(like.dtype):
        element = element_of(SEQUENCE, like.dtype)
        if element is None or not isinstance(value, list) or not all(isinstance(x, np.ndarray) for x in value):
            raise FeedError("a sequence can be replaced only by zeros or a list of arrays, and an empty optional not.")
        return sequence((np.array(tensor) for tensor in value), element)
    values = _converted(value, like.dtype)
    if values.ndim == 0:
        return np.full(like.shape, values, like.dtype)
    if values.ndim == 1 and values.size == like.size:
        return values.reshape(like.shape)
    if values.shape != like.shape:
        raise FeedError(
            f"expected {like.size:,} values for the shape {shape_text(like.shape)}, but got {values.size:,}"
            f" in the shape {shape_text(values.shape)}."
        )
    return values


def zeros(like: Array) -> Array:
    if (element := element_of(SEQUENCE, like.dtype)) is not None:
        return sequence(map(zeros, tensors_in(like)), element)
    return np.full(like.shape, "", like.dtype) if like.dtype.kind in "OUST" else np.zeros(like.shape, like.dtype)


def from_constant(text: str, like: Array) -> Array:
    return fitted(_parsed(text.strip(), like.dtype), like)


def from_values(text: str, like: Array) -> Array:
    """Values in row-major order. Brackets are ignored, so that a printed array can be pasted."""
    separators = r"[\s,;\[\]]+" if is_real(like.dtype) else r"\s*,\s*"
    return fitted([_parsed(word, like.dtype) for word in re.split(separators, text.strip()) if word], like)


def from_npy(data: bytes | memoryview) -> Array:
    """Pickles are refused, since loading one runs its code."""
    content = parse_tensors(io.BytesIO(data), "the file")
    if isinstance(content, dict):
        raise FeedError("expected a .npy file, as numpy.save writes, but this is an .npz file")
    return content


def _parsed(word: str, dtype: DType) -> Any:
    if not is_real(dtype):
        return word
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    for parse in (int, float) if is_whole(dtype) else (float,):
        try:
            return parse(word)
        except ValueError:
            continue
    raise FeedError(f"{word!r} is not a number.")


def _converted(value: Any, dtype: DType) -> Array:
    """Floats round to the dtype, but nothing wraps round, overflows or loses a fraction in silence."""
    try:
        given = np.array(value, dtype=object)
        with np.errstate(all="ignore"):
            values = np.array(value, dtype=dtype)
        if not is_real(dtype):
            return values
        if is_whole(dtype):
            changed = values.astype(object) != given
        else:
            changed = np.isfinite(values) != np.isfinite(given.astype(np.float64))
    except (ValueError, TypeError, OverflowError) as error:
        raise FeedError(f"these values do not fit {dtype.name}: {error}") from error
    if np.any(changed) or value is None:
        raise FeedError(f"{given[changed].flat[0] if np.any(changed) else value} does not fit {dtype.name}.")
    return values
