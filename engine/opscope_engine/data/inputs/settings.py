"""What a user can say about how a file becomes an input. `None` leaves a choice to the reader."""

import math
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Quantization, is_floating, is_integral

Assumptions: TypeAlias = list[tuple[str, str]]
"""Each is the setting that overrules it, or "" if there is none, and a sentence."""

FITS = ("stretch", "crop", "letterbox", "letterbox_top_left")
CHANNELS = ("RGB", "BGR", "gray")
LAYOUTS = ("NCHW", "NHWC", "CHW", "HWC", "NHW", "HW")
PRESETS: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "0..1": ((0.0,), (1 / 255,)),
    "-1..1": ((127.5,), (1 / 127.5,)),
    "0..255": ((0.0,), (1.0,)),
    "imagenet": ((123.675, 116.28, 103.53), (1 / 58.395, 1 / 57.12, 1 / 57.375)),
}
"""A mean and a scale, for red, green and blue where they differ."""

APPLICABLE = {
    "picture": ("fit", "fill", "size", "channels", "layout", "values", "mean", "scale", "quantization"),
    "sound": ("sample_rate", "shape", "quantization"),
    "tensor": ("key", "shape", "quantization"),
    "text or raw data": ("dtype", "shape", "quantization"),
}


@dataclass(frozen=True)
class Settings:
    fit: str | None = None
    fill: int | None = None
    size: tuple[int, int] | None = None
    channels: str | None = None
    layout: str | None = None
    values: str | None = None
    mean: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    key: str | None = None
    dtype: str | None = None
    sample_rate: int | None = None
    shape: tuple[int, ...] | None = None
    quantization: Quantization | Literal[False] | None = None

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def only_for(self, kind: str) -> "Settings":
        return Settings(**{name: value for name, value in self.stated.items() if name in APPLICABLE[kind]})


def checked_settings(given: Mapping[str, Any]) -> Settings:
    checked = {}
    for name, value in given.items():
        check, expected = _CHECKS[name]
        try:
            checked[name] = None if value is None else check(value)
        except (ValueError, TypeError, OverflowError):
            raise InvalidError(f"{name} must be {expected}, not {value!r}") from None
    settings = Settings(**checked)
    if settings.values and (settings.mean or settings.scale):
        raise InvalidError("values stands for a mean and a scale: give it, or give those")
    return settings


def typed_setting(name: str, text: str) -> Any:
    """A setting as it is typed on the command line or in a field: `640x480`, `104, 117, 123`, `1/255`."""
    if name not in _TYPED:
        return text
    words = text.lower().replace("−", "-").replace(" / ", "/")
    for separator in ",;x×()[]":
        words = words.replace(separator, " ")
    try:
        return _TYPED[name](words.split())
    except (ValueError, ZeroDivisionError, InvalidError):
        expected = "a scale and a zero point, or none" if name == "quantization" else _CHECKS[name][1]
        raise InvalidError(f"{name} must be {expected}, not {text!r}") from None


def _choice(choices: Collection[str], given: Any) -> str:
    word = str(given).lower().replace("−", "-").replace("grey", "gray")
    return list(choices)[[choice.lower() for choice in choices].index(word)]


def _whole(least: int, most: int, given: Any) -> int:
    if not least <= operator.index(given) <= most:
        raise ValueError
    return int(given)


def _size(given: Any) -> tuple[int, int]:
    width, height = (given, given) if np.ndim(given) == 0 else given
    return _whole(1, 1 << 16, width), _whole(1, 1 << 16, height)


def _shape(given: Any) -> tuple[int, ...]:
    return tuple(_whole(-1, 1 << 40, size) for size in ([given] if np.ndim(given) == 0 else given))


def _per_channel(given: Any) -> tuple[float, ...]:
    numbers = tuple(map(float, np.ravel(given)))
    if len(numbers) not in (1, 3, 4) or not all(map(math.isfinite, numbers)):
        raise ValueError
    return numbers


def _dtype(given: Any) -> str:
    dtype = np.dtype(given)
    if not (is_floating(dtype) or is_integral(dtype)):
        raise ValueError
    return dtype.str if dtype.byteorder == ">" else dtype.name


def _quantization(given: Any) -> Quantization | Literal[False]:
    if given is not False and not isinstance(given, Quantization):
        raise TypeError
    return given


def _one_of(choices: Collection[str]) -> tuple[Callable[[Any], Any], str]:
    return partial(_choice, choices), "one of " + ", ".join(map(repr, choices))


_CHECKS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "fit": _one_of(FITS),
    "fill": (partial(_whole, 0, 255), "a whole number from 0 to 255"),
    "size": (_size, "a width and a height in pixels, or one number for both"),
    "channels": _one_of(CHANNELS),
    "layout": _one_of(LAYOUTS),
    "values": _one_of(PRESETS),
    "mean": (_per_channel, "a number, or one for each channel"),
    "scale": (_per_channel, "a number, or one for each channel"),
    "key": (str, "the name of an array"),
    "dtype": (_dtype, "a type of numbers, such as 'uint8' or 'float16'"),
    "sample_rate": (partial(_whole, 1, 1 << 20), "a whole number of samples a second"),
    "shape": (_shape, "whole sizes, of which one may be -1"),
    "quantization": (_quantization, "an opscope.Quantization, or False for none"),
}


def _fraction(word: str) -> float:
    above, slash, below = word.partition("/")
    return float(above) / (float(below) if slash else 1)


def _typed_wholes(words: list[str]) -> int | tuple[int, ...]:
    return int(words[0]) if len(words) == 1 else tuple(map(int, words))


def _typed_fractions(words: list[str]) -> tuple[float, ...]:
    return tuple(map(_fraction, words))


def _typed_quantization(words: list[str]) -> Quantization | Literal[False]:
    if words == ["none"]:
        return False
    scale, zero_point = words
    return Quantization(_fraction(scale), int(zero_point))


_TYPED: dict[str, Callable[[list[str]], Any]] = {
    **dict.fromkeys(("fill", "size", "sample_rate", "shape"), _typed_wholes),
    **dict.fromkeys(("mean", "scale"), _typed_fractions),
    "quantization": _typed_quantization,
}


def number_text(number: float) -> str:
    """The short one of `0.5` and `1/255`. Both Python and `typed_setting` read it as exactly this number."""
    plain = repr(number).removesuffix(".0")
    if len(plain) > 8 and (below := float(f"{1 / number:.7g}")) and 1 / below == number:
        return f"1/{below:.7g}"
    return plain
