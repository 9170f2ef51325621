"""A file, a picture or an array as the feed for one input, with each assumption that this took."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from opscope_engine.data.inputs import shaping
from opscope_engine.data.inputs.quantizing import quantization_for, quantized
from opscope_engine.data.inputs.settings import APPLICABLE, Assumptions, Settings, checked_settings
from opscope_engine.data.inputs.sources import Source, open_source
from opscope_engine.data.pictures.arrays import picture_array
from opscope_engine.data.pictures.files import Picture
from opscope_engine.data.pictures.shapes import takes_picture
from opscope_engine.data.sounds import Sound, sound_array
from opscope_engine.data.tensors.bare_data import bare_array
from opscope_engine.errors import FeedError, InvalidError
from opscope_engine.graph import Net
from opscope_engine.graph.structure import Graph
from opscope_engine.runtime.feeds import accepted, check_feeds, input_name, takes
from opscope_engine.tensors import Array, Quantization, TensorInfo, is_floating, natural_array


@dataclass(frozen=True, eq=False)
class Reading:
    name: str
    source: Source
    given: Settings
    made: Settings
    """For a picture, each setting as it was used."""
    array: Array
    assumed: tuple[tuple[str, str], ...]


class Feed:
    """What `read_input` gives. It can be fed as it is, and a workbench then knows the picture behind it."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    @property
    def array(self) -> Array:
        """Read-only, in the input's shape and dtype."""
        return self._reading.array

    @property
    def assumptions(self) -> list[str]:
        """A sentence for each choice that neither the model nor the caller made."""
        return [text for _, text in self._reading.assumed]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype, copy=copy)

    def __repr__(self) -> str:
        reading = self._reading
        head = (
            f"Feed for {reading.name!r}: {TensorInfo(self.array.shape, self.array.dtype)}, from {reading.source.label}"
        )
        lines = [f"  {text}" + (f" ({setting}=)" if setting else "") for setting, text in reading.assumed]
        return "\n".join([head + (". Assumed:" if lines else ""), *lines])


def reading_of(value: Any) -> Reading | None:
    return value._reading if isinstance(value, Feed) else None


def read_input(
    source: Any,
    net: Net,
    name: str | int | None = None,
    *,
    fit: str | None = None,
    fill: int | None = None,
    size: int | tuple[int, int] | None = None,
    channels: str | None = None,
    layout: str | None = None,
    values: str | None = None,
    mean: Any = None,
    scale: Any = None,
    key: str | None = None,
    dtype: Any = None,
    sample_rate: int | None = None,
    shape: tuple[int, ...] | None = None,
    quantization: Quantization | Literal[False] | None = None,
) -> Feed:
    """A picture, a sound, a tensor file or text as the feed for an input: see its `.array` and `.assumptions`.

    `source` is a path, bytes, a PIL image or an array. `name` may be left out if only one input could take it.

    - `fit`: "stretch", "crop", "letterbox" or "letterbox_top_left", whose bars have the grey `fill`.
    - `size`: `(width, height)`, where the model leaves it open. `layout`: such as "NCHW" or "NHWC".
    - `channels`: "RGB", "BGR" or "gray".
    - `values`: "0..1", "-1..1", "0..255" or "imagenet". Or `mean` and `scale`, for `(pixel - mean) * scale`, with
      pixels from 0 to 255 and channels in the model's order.
    - `key`: an array of an .npz file. `dtype`: that of a raw file. `sample_rate`: what to resample a sound to.
    - `shape`: that of the values, where the input does not decide it.
    - `quantization`: in place of the input's own, or False for none.
    """
    arguments = locals()
    settings = checked_settings({setting: arguments[setting] for setting in vars(Settings())})
    if not isinstance(net, Net):
        raise InvalidError(f"read_input takes a source and then a Net, not a {type(net).__name__}. See opscope.load")
    opened = open_source(source, raw=settings.dtype is not None)
    if name is None:
        names = likely_inputs(opened, net, list(net.inputs))
        if len(names) != 1:
            raise FeedError(f"name the input that {opened.label} is for; {takes(net)}")
        name = names[0]
    return read_source(opened, net, input_name(net, name), settings)


def likely_inputs(source: Source, net: Graph, names: list[str]) -> list[str]:
    pictures = [name for name in names if takes_picture(net.inputs[name])]
    return pictures if pictures and source.kind == "picture" else names


def read_source(source: Source, net: Graph, name: str, given: Settings) -> Feed:
    if unused := [setting for setting in given.stated if setting not in APPLICABLE[source.kind]]:
        settings = ", ".join(APPLICABLE[source.kind])
        raise InvalidError(f"{unused[0]} does not apply to {source.label}. The settings for it are {settings}")
    info = net.inputs[name] if name in net.inputs else accepted(net, name)
    assumed: Assumptions = []
    if isinstance(source.content, Picture):
        array, made = picture_array(source.content, net, name, info, given, assumed)
    else:
        try:
            array, made = _numbers(source, net, name, info, given, assumed), given
        except FeedError as error:
            raise FeedError(f"{source.label} does not fit input {name!r}, {info}: {error}") from None
    try:
        [checked] = check_feeds(net, {name: array}, partial=True).values()
    except FeedError as error:
        raise FeedError(f"{source.label} does not fit: {error}") from None
    if source.kind == "tensor" and array.dtype != checked.dtype and array.dtype.name != checked.dtype.name:
        assumed.append(("", f"Its {array.dtype.name} values become {checked.dtype.name}."))
    return Feed(Reading(name, source, given, made, checked, tuple(assumed)))


def _numbers(source: Source, net: Graph, name: str, info: TensorInfo, given: Settings, assumed: Assumptions) -> Array:
    content, quantization = source.content, quantization_for(name, info, given)
    assert not isinstance(content, Picture)
    if isinstance(content, Sound):
        array = sound_array(content, info.shape, given, assumed)
        if quantization is None and info.dtype is not None and info.dtype.kind in "iu":
            return _as_pcm(array, info, given, assumed)
        if not content.is_overdriven:
            assumed.append(("", "Samples run from −1 to 1."))
    elif isinstance(content, bytes):
        array = bare_array(content, source.label, info, given, assumed)
        # Text has no dtype, and `numpy.savetxt` writes integers with a fraction.
        if quantization and not given.quantization and not given.dtype and _are_stored_values(array, info):
            assumed.append(("quantization", "Its whole numbers are the stored values, quantised already."))
            return array
    else:
        array = natural_array(_chosen(content, name, given, assumed))
        if given.shape is not None:
            array = shaping.in_stated_shape(array, given.shape)
        elif not shaping.fits(array.shape, accepted(net, name).shape):
            array = shaping.from_array(array, info.shape, assumed)
    is_real = is_floating(array.dtype) or (isinstance(content, bytes) and not given.dtype) or given.quantization
    if quantization and is_real and info.dtype is not None and array.dtype.kind not in "OSc":
        return quantized(array, info.dtype, quantization, given, assumed)
    return array


def _chosen(content: Array | dict[str, Array], name: str, given: Settings, assumed: Assumptions) -> Array:
    if not isinstance(content, dict):
        if given.key is not None:
            raise FeedError("it holds one array, which has no key")
        return content
    key = name if given.key is None else given.key
    if key not in content and given.key is None and len(content) == 1:
        [key] = content
        assumed.append(("key", f"Its only array, {key!r}, is used."))
    if key not in content:
        raise FeedError(f"it has no array named {key!r}; it holds {list(content)[:20]}. Give the key of one")
    return content[key]


def _are_stored_values(array: Array, info: TensorInfo) -> bool:
    limits = np.iinfo(info.dtype or np.int8)
    return bool(np.all((array == np.rint(array)) & (limits.min <= array) & (array <= limits.max)))


def _as_pcm(samples: Array, info: TensorInfo, given: Settings, assumed: Assumptions) -> Array:
    assert info.dtype is not None
    bits = min(8 * info.dtype.itemsize, 16)
    assumed.append(("", f"Samples are {bits}-bit PCM."))
    pcm = Quantization(2.0 ** (1 - bits), 2 ** (bits - 1) if info.dtype.kind == "u" else 0)
    return quantized(samples, info.dtype, pcm, replace(given, quantization=pcm), assumed)
