"""Which bytes are a sound. libsndfile's own test would take some raw tensors for one, such as any that start 01 04."""

import re

_WAV = rb"RIFF....WAVE"
_SIGNATURES = re.compile(
    b"|".join(
        [
            *(_WAV, rb"(?:RIFX|RF64|BW64)....WAVE", rb"riff\x2e\x91\xcf\x11", rb"FORM....(?:AIF[FC]|8SVX|16SV)"),
            *(rb"caff\0\x01", rb"fLaC[\0\x80]", rb"OggS\0", rb"ID3[\x02-\x04]\0"),
            *(rb"\.snd\0", rb"dns\..\0", rb"NIST_1A"),
            *(rb"Creative Voice File", rb"ALawSoundFile", rb"Extended Instrument", rb"PVF1\n", rb" paf\0|fap \0"),
            rb"2BIT.{8}(?:\0\0|\xff\xff)",  # AVR
            rb"\x64\xa3[\x01-\x04]\0|\0[\x01-\x04]\xa3\x64",  # IRCAM
            rb"\xf0\x7e.\x01.{16}\xf7",  # MIDI sample dump
            rb"\x01\x04[ -~]{17}\x64\0[\0\x01]",  # Akai MPC 2000
            rb"(?:.{20}|MATLAB 5.{160,180})samplerate",  # A sound that Octave or MATLAB saved
        ]
    ),
    re.DOTALL,
)
_KILOBITS = {
    "1, III": (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    "1, II": (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    "2": (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
"""A second's worth, by MPEG's version and layer."""

_FRAMES_CHECKED = 3


def is_wav(data: bytes) -> bool:
    return re.match(_WAV, data, re.DOTALL) is not None


def is_sound(data: bytes) -> bool:
    is_htk = data[8:12] == b"\0\x02\0\0" and 12 < len(data) == 12 + 2 * int.from_bytes(data[:4])
    return is_htk or _SIGNATURES.match(data) is not None or _is_mpeg(data)


def _is_mpeg(data: bytes) -> bool:
    """MP3 and AAC need no tag, and a frame starts with just 11 set bits. So each must end where the next starts."""
    at = 0
    for _ in range(_FRAMES_CHECKED):
        size = _frame_size(data[at : at + 6])
        if not size or data[at : at + 2] != data[:2]:
            return False
        at += size
    return True


def _frame_size(header: bytes) -> int:
    """0 if it is no frame's header. Layer I is left out: it starts as UTF-16 does."""
    if len(header) < 6 or header[0] != 0xFF or header[1] < 0xE0:
        return 0
    if header[1] & 0xF6 == 0xF0:
        size = int.from_bytes(header[3:6]) >> 5 & 0x1FFF
        return size if size > len(header) and header[2] >> 2 & 15 < 13 else 0
    version, layer = header[1] >> 3 & 3, {1: "III", 2: "II"}.get(header[1] >> 1 & 3)
    speed, rate, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if version == 1 or layer is None or speed in (0, 15) or rate == 3:
        return 0
    kilobits = _KILOBITS[f"1, {layer}" if version == 3 else "2"][speed - 1]
    samples = 576 if layer == "III" and version != 3 else 1152
    hertz = (44100, 48000, 32000)[rate] // {3: 1, 2: 2, 0: 4}[version]
    return samples * kilobits * 125 // hertz + padding
