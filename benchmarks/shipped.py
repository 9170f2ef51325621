"""Optimised, quantised and generating models on `cpu`, beside ONNX Runtime: `python -m benchmarks.shipped [NAME...]`.

Each model must first give ONNX Runtime's results, with no fallback. Both sides run the file as it is, on one thread.
`--check` leaves out the timing.
"""

import argparse
import sys

import numpy as np
import onnx
import onnxruntime

import opscope
from benchmarks import shipped_models
from benchmarks.run_costs import PROMPT, TOKENS
from benchmarks.timing import interleaved_medians

SECONDS = 5
PHONEMES = [0, 50, 83, 54, 156, 57, 135, 0]
""""Hello", for Kokoro."""


def sides(model, carry=False):
    """Ours and theirs, each a function from feeds to outputs by name."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    ours, theirs = (
        opscope.Session(opscope.load(model), threads=1, carry=carry),
        onnxruntime.InferenceSession(model, options),
    )
    assert not ours.fallbacks, f"these nodes fall back: {ours.fallbacks}"
    names = [output.name for output in theirs.get_outputs()]
    return ours, lambda feeds: dict(zip(names, theirs.run(None, feeds), strict=True))


def error(got, right):
    """The largest difference, as a share of the largest right value."""
    assert (got.shape, got.dtype) == (right.shape, right.dtype)
    got, right = got.astype(np.float64), right.astype(np.float64)
    return np.abs(got - right).max(initial=0) / (np.abs(right).max(initial=0) or 1)


def one_pass(path, feeds, limit):
    ours, theirs = sides(path)
    got, right = ours.run(feeds), theirs(feeds)
    worst = max(error(got[name], right[name]) for name in right)
    assert worst <= limit, f"the outputs differ by {worst:.1e}"
    return f"outputs within {worst:.1e}", [lambda: ours.run(feeds), lambda: theirs(feeds)]


def minilm():
    ids = np.random.default_rng(0).integers(1000, 9000, (2, 64))
    mask = (np.arange(64) < [[64], [40]]).astype(np.int64)
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    return one_pass(shipped_models.optimised_minilm(), feeds, 1e-4)


def resnet18():
    pictures = np.random.default_rng(0).standard_normal((5, 3, 28, 28), np.float32).repeat(8, 2).repeat(8, 3)
    return one_pass(shipped_models.qoperator_resnet18(pictures[1:]), {"input": pictures[:1]}, 0)


def kokoro():
    """Each node is judged on ONNX Runtime's inputs to it, and the waveform only by its length.

    The model rounds at 145 nodes and then takes a phase, so a last bit changes the whole waveform, in ONNX Runtime too.
    """
    style = np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10
    feeds = {"input_ids": np.int64([PHONEMES]), "style": style, "speed": np.float32([1])}
    ours, theirs = sides(path := shipped_models.kokoro())
    model = onnx.load(path)
    inner = {name for node in model.graph.node for name in node.output} - {"", *(y.name for y in model.graph.output)}
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(inner)))
    right, errors = sides(model.SerializeToString())[1](feeds), {}
    for step in ours.steps(feeds):
        for name, got in list(step.outputs.items()):
            errors[step.info.op] = max(errors.get(step.info.op, 0), error(got, right[name]))
            step.replace(name, right[name])
    op, worst = max(errors.items(), key=lambda pair: pair[1])
    assert worst <= 1e-5, f"a {op} node differs by {worst:.1e}"
    assert ours.run(feeds)["waveform"].shape == right["waveform"].shape, "the sounds differ in length"
    return f"each node within {worst:.1e} on ONNX Runtime's inputs, and a sound of the same length", [
        lambda: ours.run(feeds),
        lambda: theirs(feeds),
    ]


def generated(run, inputs):
    """ONNX Runtime's logits for `TOKENS` greedy tokens. The loop is written out, so that it judges `Prompt` too."""
    cache = {
        name: np.zeros((1, info.shape[1], 0, info.shape[3]), np.float32) for name, info in inputs if "past" in name
    }
    fresh, logits = PROMPT, []
    for done in range(TOKENS):
        mask = np.ones((1, len(PROMPT) + done), np.int64)
        outputs = run({"input_ids": np.int64([fresh]), "attention_mask": mask, **cache})
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        logits.append(outputs["logits"][0, -1])
        fresh = [logits[-1].argmax()]
    return np.stack(logits)


def decoder():
    ours, theirs = sides(path := shipped_models.decoder(), carry=True)
    net = opscope.load(path)
    prompt = opscope.Prompt(PROMPT, net, tokens=TOKENS)
    runners = [lambda: prompt.generate(ours).logits, lambda: generated(theirs, net.inputs.items())]
    got, right = (run() for run in runners)
    assert (got.argmax(1) == right.argmax(1)).all(), "the tokens differ"
    worst = error(got, right)
    assert worst <= 1e-4, f"the logits differ by {worst:.1e}"
    return f"the same {TOKENS} tokens, logits within {worst:.1e}", runners


MODELS = {each.__name__: each for each in (minilm, resnet18, kokoro, decoder)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--check", action="store_true")
    arguments, failed = parser.parse_args(), False
    for name in arguments.names or MODELS:
        try:
            verdict, runners = MODELS[name]()
        except AssertionError as failure:
            print(f"{name}: FAILED: {failure}", flush=True)
            failed = True
            continue
        if not arguments.check:
            ours, theirs = interleaved_medians(runners, SECONDS)
            verdict += f"; {ours * 1e3:,.0f} ms, {ours / theirs:.2f} × ONNX Runtime's time"
        print(f"{name}: {verdict}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
