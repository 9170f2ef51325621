import numpy as np
import onnxruntime
import pytest
import soundfile

import opscope
from tests.corpus import load_case
from tests.data.streams.nets import WORDS, decoder, greedy, integrator, tokenizer


def test_a_sound_file_gives_the_detector_the_frames_that_its_authors_cut(tmp_path):
    path, feeds, right = load_case("corpus/onnx/silero_vad_lstm")
    [rows] = [array for array in feeds.values() if array.shape[-1] == 576]
    soundfile.write(tmp_path / "speech.wav", rows[:16, 64:].ravel(), 16000, subtype="FLOAT")
    path = load_case("corpus/onnx/silero_vad_if")[0]
    net = opscope.load(path)
    frames = opscope.Frames(tmp_path / "speech.wav", net, size=576, hop=512)
    np.testing.assert_array_equal(np.concatenate([each["input"] for each in frames]), rows[:16])

    ours, theirs = opscope.Session(net, "reference", carry=True), onnxruntime.InferenceSession(path)
    state = np.zeros((2, 1, 128), np.float32)
    for row, frame in zip(rows, frames, strict=False):
        right, state = theirs.run(None, {"input": row[None], "state": state, "sr": np.array(16000)})
        np.testing.assert_allclose(ours.run(frame)["output"], right, atol=1e-4)
    assert right > 0.5


def test_frames_take_their_size_from_the_input_and_end_in_silence():
    frames = opscope.Frames(np.arange(1.0, 7.0), integrator())
    assert [each["x"].tolist() for each in frames] == [[[1, 2, 3, 4]], [[5, 6, 0, 0]]]
    assert [each["x"].tolist() for each in opscope.Frames(np.ones((3, 4)), integrator())] == [[[1] * 4]] * 3
    with pytest.raises(opscope.OpscopeError, match="does not fit input 'x'"):
        opscope.Frames(np.ones(9), integrator(), size=3)


def test_frames_can_be_sliced():
    frames = opscope.Frames(np.arange(16.0), integrator())
    assert [each["x"][0, 0] for each in frames[1::2]] == [4, 12]


@pytest.mark.parametrize(
    ("sound", "options", "words"),
    [
        (np.array(["a", "b"]), {}, "array of numbers"),
        (np.ones(8), {"size": 10**13}, "over the limit"),
        (np.ones(8), {"name": "x", "feeds": {"x": [[1.0]]}}, "takes the frames"),
        (np.ones(8), {"feeds": {"sr": [1, 2]}}, "one sample rate"),
        (np.ones(8), {"feeds": {"sr": [16000]}, "sample_rate": 8000}, "is 16000, but the sample rate is 8000"),
    ],
)
def test_bad_frames_are_refused(sound, options, words):
    net = opscope.Net()
    net.output(net.add("Neg", net.input("x", (1, None))), "y")
    net.input("sr", (None,), "int64")
    with pytest.raises(opscope.OpscopeError, match=words):
        opscope.Frames(sound, net, **{"size": 4} | options)


def test_generation_with_a_cache_gives_the_tokens_of_one_without(tmp_path):
    net, right = decoder(), greedy([0, 2, 4], 8)
    session = opscope.Session(net, "reference", carry=True)
    tokenizer().save(str(tmp_path / "tokenizer.json"))
    prompt = opscope.Prompt("the cat sat", net, tokenizer=tmp_path / "tokenizer.json", tokens=8)
    for _ in range(2):
        made = prompt.generate(session)
        assert (made.tokens, made.text) == (right, " ".join(WORDS[token] for token in right))
    assert (
        opscope.Prompt([0, 2, 4], net, stop=[right[2]]).generate(session).tokens == right[: right.index(right[2]) + 1]
    )
    assert [prompt._feeds_after(chosen)["use_cache_branch"].tolist() for chosen in ([], [1])] == [[False], [True]]


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        ("hi", {}, "needs tokenizer"),
        ([], {}, "no tokens"),
        ([0.5], {}, "token ids"),
        ([1], {"tokens": 0}, "from 1 up"),
        ([1], {"tokens": None}, "never stop"),
        (b"hi", {}, "token ids"),
        ([2**63], {}, "cannot hold"),
        ([1], {"feeds": {"input_ids": [[2]]}}, "takes the prompt"),
    ],
)
def test_a_bad_prompt_is_refused(prompt, options, words):
    with pytest.raises(opscope.OpscopeError, match=words):
        opscope.Prompt(prompt, decoder(), **options)
