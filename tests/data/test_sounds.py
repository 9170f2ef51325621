import io

import numpy as np
import pytest
import soundfile

import opscope
from tests.data.nets import read, said

TONE = 0.4 * np.sin(np.arange(24000) * 0.3)
LOSSY = {"MP3", "OGG", "WVE"}
# The first has no header, and the second keeps it in another file.
FORMATS = sorted(soundfile.available_formats().keys() - {"RAW", "SD2"})


def recorded(format, rate=8000, subtype=None):
    soundfile.write(file := io.BytesIO(), TONE, rate, subtype, format=format)
    return file.getvalue()


@pytest.mark.parametrize("format", FORMATS)
def test_every_sound_that_soundfile_writes_is_read_as_a_sound(format):
    feed = read(recorded(format), ("n",))
    assert (feed.array.shape, " Hz" in said(feed)) == (TONE.shape, True)
    np.testing.assert_allclose(feed.array[2000:-2000], TONE[2000:-2000], atol=0.05 if format in LOSSY else 1e-4)


@pytest.mark.parametrize("rate", [11025, 16000, 22050, 44100, 48000])
def test_an_mp3_file_is_known_by_its_frames_alone(rate):
    data = recorded("MP3", rate)
    bare = data[data.index(data[:2], data.index(b"LAME")) :]
    for file in (data, bare, b"ID3\3\0\0\0\0\0\x10" + bytes(16) + data):
        assert f"{rate:,} Hz" in said(read(file, ("n",)))


@pytest.mark.parametrize("format", ["AIFF", "AU", "CAF", "FLAC", "MP3", "NIST", "OGG", "RF64", "W64"])
def test_a_sound_that_is_cut_off_is_refused(format):
    data = recorded(format)
    with pytest.raises(opscope.OpscopeError, match="cut off"):
        read(data[: len(data) * 9 // 10], ("n",))


@pytest.mark.parametrize("start", [b"\xff\xfb\x90\x3f", b"\1\4\0\0", bytes([0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0])])
def test_raw_values_that_start_as_a_sound_does_stay_raw(start):
    data = start + TONE.astype("<f4").tobytes()
    assert read(data, ("n",)).array.tobytes() == data
