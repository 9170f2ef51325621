"""Sound files, and how their samples fill an input."""

import io
import re
from dataclasses import dataclass

import numpy as np

from opscope_engine.data.inputs.settings import Assumptions, Settings
from opscope_engine.data.inputs.shaping import filled, fixed_count, open_axes
from opscope_engine.data.sound_signatures import is_wav
from opscope_engine.errors import FeedError, FormatError
from opscope_engine.memory import check_fits, check_room
from opscope_engine.tensors import Array, Shape, shape_text

_UNKNOWN_LENGTHS = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, 0x100000000))
"""What FFmpeg, SoX, arecord and GStreamer write to a pipe, where they cannot go back to the header."""

_UNFINISHED = b"RIFF\x08\0\0\0"
"""Only after this start does libsndfile take a length of 0 as unknown too."""

_NO_COUNT = 2**62
_LENGTHS = re.compile(r"^ *(?:data|SSND|BODY|riff|Data Size|Data length)[ :]+(\d+) \(?should be (\d+)", re.MULTILINE)
_CUT_SHORT = re.compile(
    r"(?<!data chunk seems to )be (?:a )?truncated|match value from 'ds64'|(?i:last page lacks an end-of-stream)"
)
"""It says so of the data chunk of a whole GSM file too, if that has an odd length."""

_MP3_HEADER = rb"\0{7}(?:Xing|Info)\0\0\0"
_HEADERS = {
    "MP3": _MP3_HEADER,
    "OGG": rb"OggS\0\x02.{22}(?:\x01vorbis|OpusHead)",
    "FLAC": rb"fLaC[\0\x80]\0\0\x22",
}


@dataclass(frozen=True, eq=False)
class Sound:
    samples: Array
    """`[frames, channels]`, from -1 to 1."""
    rate: int

    @property
    def is_overdriven(self) -> bool:
        """As PCM is that was saved as floats. A lossy codec overshoots less."""
        return bool(max(self.samples.max(), -self.samples.min()) > 2)


def decode_sound(data: bytes, label: str) -> Sound:
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(_UNFINISHED + memoryview(data)[8:] if is_wav(data) else data)) as file:
            _check_log(file.extra_info, label)
            # libsndfile would stop after the first.
            if file.format in _HEADERS and (count := len(re.findall(_HEADERS[file.format], data, re.DOTALL))) > 1:
                raise FormatError(f"{label} is {count:,} sound files, one after another. Join them in a sound editor")
            if not file.frames:
                raise FormatError(f"{label} holds no sound, or is cut off")
            if file.frames >= _NO_COUNT:
                raise FormatError(f"{label} is cut off, or does not state its length. Save it as WAV")
            check_room(file.frames * file.channels * 8)
            samples = file.read(file.frames, always_2d=True)
            if len(samples) < (declared := _declared_frames(data, file.format, file.frames)):
                raise FormatError(f"{label} is cut off: it declares {declared:,} samples, but holds {len(samples):,}")
            return Sound(samples, file.samplerate)
    except soundfile.LibsndfileError as error:
        raise FormatError(
            f"{label} is a sound, but cut off, damaged or of a kind that must be saved as WAV: {error.error_string}"
        ) from None


def _check_log(log: str, label: str) -> None:
    """libsndfile reads what there is, and only its log tells that more was declared."""
    for lengths in _LENGTHS.findall(log):
        declared, held = map(int, lengths)
        if declared > held and not any(declared in unknown for unknown in _UNKNOWN_LENGTHS):
            raise FormatError(f"{label} is cut off: it declares {declared:,} bytes of sound, but holds {held:,}")
    if _CUT_SHORT.search(log):
        raise FormatError(f"{label} is cut off: it ends before its sound does")


def _declared_frames(data: bytes, format: str, frames: int) -> int:
    if format == "NIST" and (stated := re.search(rb"sample_count -i (\d{1,18})", data[:1024])):
        return int(stated[1])
    # Without such a header, the length of an MP3 file is an estimate.
    return 0 if format == "MP3" and not re.search(_MP3_HEADER, data) else frames


def sound_array(sound: Sound, declared: Shape | None, settings: Settings, assumed: Assumptions) -> Array:
    """Real samples, mixed, cut or padded to fit."""
    samples = sound.samples
    if sound.is_overdriven:
        assumed.append(("", f"Its samples reach {np.abs(samples).max():,.6g}, where full scale is 1."))
    if settings.sample_rate is None:
        assumed.append(("sample_rate", f"The model works at the file's rate, {sound.rate:,} Hz."))
    elif settings.sample_rate != sound.rate:
        samples = _resampled(sound, settings.sample_rate)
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


def _resampled(sound: Sound, rate: int) -> Array:
    import soxr

    frames, channels = sound.samples.shape
    count = max(round(frames * rate / sound.rate), 1)
    check_room(check_fits("the resampled sound", (count, channels), sound.samples.dtype))
    try:
        samples = soxr.resample(sound.samples, sound.rate, rate)
    except ValueError as error:
        raise FeedError(f"it cannot be resampled from {sound.rate:,} Hz to {rate:,} Hz: {error}") from None
    # soxr rounds the length in its own way, and to nothing if the sound is very short.
    return np.pad(samples, ((0, 1), (0, 0)))[:count]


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
