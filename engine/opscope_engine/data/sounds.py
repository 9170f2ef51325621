"""WAV files. Python's `wave` reads neither floats nor, before 3.12, the extensible form."""

import struct
from dataclasses import dataclass

import numpy as np

from opscope_engine.data.inputs.settings import Assumptions, Settings
from opscope_engine.data.inputs.shaping import filled, fixed_count, open_axes
from opscope_engine.errors import FeedError, FormatError, UnsupportedError
from opscope_engine.memory import check_fits, check_room
from opscope_engine.tensors import Array, Shape, shape_text

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
_UNKNOWN_LENGTHS = (0, 0x7FFFFFFF, 0xFFFFFFFF)
"""What a recorder writes if it cannot go back to the header."""


@dataclass(frozen=True, eq=False)
class Sound:
    samples: Array
    """`[frames, channels]`, from -1 to 1."""
    rate: int


def is_sound(data: bytes) -> bool:
    return data[:4] == b"RIFF" and data[8:12] == b"WAVE"


def decode_sound(data: bytes, label: str) -> Sound:
    form, body = _chunks(data, label)
    code, channels, rate, _, frame_size, _ = struct.unpack_from("<HHIIHH", form)
    if code == _EXTENSIBLE and len(form) >= 26:
        [code] = struct.unpack_from("<H", form, 24)
    if code not in _WIDTHS:
        raise UnsupportedError(f"{label} is a compressed WAV file, of format {code:#x}. Save it as PCM or as floats")
    if not channels or not rate or frame_size % channels or frame_size // channels not in _WIDTHS[code]:
        raise FormatError(f"{label} is damaged: it states {channels} channels in {frame_size} bytes, at {rate:,} Hz")
    width, frames = frame_size // channels, len(body) // frame_size
    if not frames:
        raise FormatError(f"{label} holds no sound")
    check_room(frames * channels * 8)
    stored = np.frombuffer(body, np.uint8, frames * frame_size).reshape(-1, width)
    if code == _FLOAT:
        with np.errstate(invalid="ignore"):
            samples = stored.view(f"<f{width}").astype(np.float64)
    elif width == 1:
        samples = (stored - 128.0) / 128
    else:
        samples = np.pad(stored, ((0, 0), (4 - width, 0))).view("<i4") / 2**31
    return Sound(samples.reshape(frames, channels), rate)


def _chunks(data: bytes, label: str) -> tuple[memoryview, memoryview]:
    """The format, and the samples."""
    form, offset = None, 12
    while offset + 8 <= len(data):
        kind, length = struct.unpack_from("<4sI", data, offset)
        rest = memoryview(data)[offset + 8 :]
        if kind == b"fmt " and 16 <= length <= len(rest):
            form = rest[:length]
        elif kind == b"data" and form is not None:
            if length in _UNKNOWN_LENGTHS:
                return form, rest
            if length > len(rest):
                raise FormatError(f"{label} is cut off: it declares {length:,} bytes of sound, but holds {len(rest):,}")
            return form, rest[:length]
        offset += 8 + length + length % 2
    raise FormatError(f"{label} is a WAV file, but cut off or damaged: it has no {'samples' if form else 'format'}")


def sound_array(sound: Sound, declared: Shape | None, settings: Settings, assumed: Assumptions) -> Array:
    """Real samples, mixed, cut or padded to fit."""
    samples = sound.samples
    if settings.sample_rate is None:
        assumed.append(("sample_rate", f"The model works at the file's rate, {sound.rate:,} Hz."))
    elif settings.sample_rate != sound.rate:
        samples = _resampled(samples, max(round(len(samples) * settings.sample_rate / sound.rate), 1))
    wanted = declared if settings.shape is None else tuple(None if size < 0 else size for size in settings.shape)
    wanted = (None,) if wanted is None else wanted
    channels = samples.shape[1]
    if channels > 1 and channels in wanted[-2:] and len(wanted) > 1:
        axis = len(wanted) - (1 if wanted[-1] == channels else 2)
        each = [_in_length(samples[:, 0], wanted[:axis] + wanted[axis + 1 :], assumed)]
        each += [_in_length(channel, wanted[:axis] + wanted[axis + 1 :], []) for channel in samples.T[1:]]
        assumed.append(("shape", f"Its {channels} channels lie along axis {axis}."))
        return np.stack(each, axis)
    if channels > 1:
        assumed.append(("shape", f"Its {channels} channels are mixed into one."))
    return _in_length(samples.mean(axis=1), wanted, assumed)


def _resampled(samples: Array, count: int) -> Array:
    """By way of the spectrum, which drops what the new rate cannot hold instead of folding it back."""
    check_room(check_fits("the resampled sound", (count, samples.shape[1]), samples.dtype))
    return np.fft.irfft(np.fft.rfft(samples, axis=0), count, axis=0) * (count / len(samples))


def _in_length(samples: Array, wanted: Shape, assumed: Assumptions) -> Array:
    block = fixed_count(wanted)
    count = -(-len(samples) // max(block, 1)) * block if open_axes(wanted) else block
    shape = filled(count, wanted)
    if shape is None:
        raise FeedError("the input has no room for samples")
    check_room(check_fits("the sound", shape, samples.dtype))
    if count < len(samples):
        assumed.append(("", f"Only the first {count:,} of its {len(samples):,} samples are used."))
    elif count > len(samples):
        assumed.append(("", f"Its {len(samples):,} samples are padded with silence to {count:,}."))
    if sum(size > 1 for size in shape) > 1:
        assumed.append(("shape", f"The samples fill {shape_text(shape)}, the last axis first."))
    return np.pad(samples[:count], (0, max(count - len(samples), 0))).reshape(shape)
