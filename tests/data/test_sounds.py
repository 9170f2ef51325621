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


@pytest.mark.parametrize("length", [0x7FFF0000, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_wav_file_that_was_written_to_a_pipe_is_read_to_its_end(length):
    data = recorded("WAV")
    feed = read(data[:40] + length.to_bytes(4, "little") + data[44:], ("n",))
    np.testing.assert_allclose(feed.array, TONE, atol=1e-4)


def test_a_gsm_file_of_an_odd_length_is_whole():
    data = recorded("WAV", subtype="GSM610")
    assert read(data, ("n",)).array.size >= TONE.size
    with pytest.raises(opscope.OpscopeError, match="cut off"):
        read(data[:-100], ("n",))


@pytest.mark.parametrize("format", ["FLAC", "MP3", "OGG"])
def test_files_that_were_joined_are_not_read_as_the_first_alone(format):
    with pytest.raises(opscope.OpscopeError, match="2 sound files"):
        read(recorded(format) + recorded(format), ("n",))


def test_pcm_that_was_saved_as_floats_is_not_said_to_end_at_1():
    soundfile.write(file := io.BytesIO(), [0, -20000.0], 8000, "FLOAT", format="WAV")
    notes = said(read(file.getvalue(), ("n",)))
    assert ("reach 20,000" in notes, "−1 to 1" in notes) == (True, False)


def test_bare_pcm_is_not_taken_for_floats():
    data = (TONE * 32768).astype("<i2").tobytes()
    with pytest.raises(opscope.OpscopeError, match="give the dtype"):
        read(data, ("n",))
    assert read(data, ("n",), dtype="int16").array.size == TONE.size
    masked = np.float32([*np.exp(-np.arange(100.0)), *[-3e38] * 100])
    assert read(masked.tobytes(), ("n",)).array.tolist() == masked.tolist()
