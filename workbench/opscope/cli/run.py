"""`opscope run`: run a model once, and describe or save what comes out."""

import argparse
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from opscope.cli.terminal import counted, say, say_table
from opscope_engine.backends import BACKENDS
from opscope_engine.errors import FeedError, FormatError
from opscope_engine.formats import load
from opscope_engine.formats.tensor_files import read_tensors, storable, write_tensors
from opscope_engine.runtime import Session, seeded_feeds
from opscope_engine.tensors import Array, TensorInfo

MOST_VALUES_SHOWN = 8


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "run a model, and show the shape and statistics of each output"
    parser = commands.add_parser("run", help=summary, description=summary)
    parser.add_argument("model", metavar="MODEL", help="the model's file")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an input's .npy file, or an .npz file of named inputs; may be repeated. Other inputs get seeded values",
    )
    parser.add_argument("--seed", type=_whole_number, default=0, help="for the inputs not given (default: 0)")
    parser.add_argument("--backend", choices=BACKENDS, default="cpu", help="whose kernels to use (default: cpu)")
    parser.add_argument("--threads", type=_whole_number, metavar="N", help="default: one for each core")
    parser.add_argument(
        "--keep", action="append", default=[], metavar="NAME", help="an inner tensor to show too; may be repeated"
    )
    parser.add_argument("--output", type=Path, metavar="FILE.npz", help="save the outputs and kept tensors")
    parser.set_defaults(execute=execute)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.output:
        _check_destination(arguments.output)
    net = load(arguments.model)
    given = read_feeds(arguments.input, list(net.inputs))
    feeds, note = seeded_feeds(net, seed=arguments.seed, given=given)
    session = Session(net, backend=arguments.backend, threads=arguments.threads)
    results = session.run(feeds, keep=arguments.keep)
    # Saved first, so that a reader who closes the pipe early still gets the file.
    if arguments.output:
        write_tensors(arguments.output, results)

    say(f"{arguments.model}: ran {counted(len(net.nodes), 'node')} on {arguments.backend}")
    if feeds.keys() - given.keys():
        say(note)
    outputs = net.outputs
    say_table("Inputs", _rows(feeds))
    say_table("Outputs", _rows({name: array for name, array in results.items() if name in outputs}))
    say_table("Kept", _rows({name: array for name, array in results.items() if name not in outputs}))
    ops = {node.name: node.op for node in net.nodes}
    fallbacks = [(name, ops.get(name, "")) for name in session.fallbacks]
    say_table(f"Fallbacks ({arguments.backend} has no kernel for these, so reference ran them)", fallbacks)
    if arguments.output:
        _say_saved(arguments.output, results)


def read_feeds(sources: Sequence[str], inputs: Sequence[str]) -> dict[str, Array]:
    """The arrays that `--input` names. Those without a name go to the remaining inputs, in order."""
    feeds: dict[str, Array] = {}
    nameless = []
    for source in sources:
        name, file = _split_source(source, inputs)
        content = read_tensors(file)
        if name is not None:
            content = {name: _array_for(name, file, content)}
        if not isinstance(content, dict):
            nameless.append((file, content))
        elif twice := content.keys() & feeds.keys():
            raise FeedError(f"input {min(twice)!r} is given twice")
        else:
            feeds |= content

    remaining = [name for name in inputs if name not in feeds]
    for file, array in nameless:
        if not remaining:
            raise FeedError(f"no input is left for {file!r}: the model's inputs are {list(inputs)}")
        feeds[remaining.pop(0)] = array
    return feeds


def _split_source(source: str, inputs: Sequence[str]) -> tuple[str | None, str]:
    """Names and paths may both hold `=`, so the model's inputs and the disk decide where one ends."""
    if names := [name for name in inputs if source.startswith(f"{name}=")]:
        name = max(names, key=len)
        return name, source.removeprefix(f"{name}=")
    if "=" not in source or os.path.exists(source):
        return None, source
    name, _, file = source.partition("=")
    return name, file


def _array_for(name: str, file: str, content: Array | dict[str, Array]) -> Array:
    if not isinstance(content, dict):
        return content
    if name in content:
        return content[name]
    if len(content) == 1:
        return next(iter(content.values()))
    raise FeedError(f"{file!r} has no array named {name!r}; it holds {list(content)}")


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def _check_destination(path: Path) -> None:
    """Before a run that may be long. The suffix also keeps a slip of the hand from replacing the model."""
    if path.suffix.lower() != ".npz":
        raise FormatError(f"--output writes an .npz file, so {str(path)!r} should end in .npz")
    if not os.path.isdir(path.parent):
        raise FormatError(f"cannot write {str(path)!r}: there is no folder {str(path.parent)!r}")


def _say_saved(path: Path, results: Mapping[str, Array]) -> None:
    say()
    say(f"Saved {counted(len(results), 'tensor')} to {path}")
    for name, array in results.items():
        if array.dtype.kind != "O" and (stored := storable(array).dtype) != array.dtype:
            say(f"{name!r} is saved as {stored.name}, with the same values: NumPy's files have no {array.dtype.name}")


def _rows(tensors: Mapping[str, Array]) -> list[tuple[str, ...]]:
    return [(name, str(TensorInfo(array.shape, array.dtype)), _summary(array)) for name, array in tensors.items()]


def _summary(array: Array) -> str:
    """The values if they are few, or else statistics of the finite ones and a count of the rest."""
    values = storable(array).ravel()
    if values.size == 0:
        return "empty"
    if values.size <= MOST_VALUES_SHOWN or values.dtype.kind not in "biuf":
        shown = ", ".join(map(_value_text, values[:MOST_VALUES_SHOWN].tolist()))
        return f"values {shown}" + (", ..." if values.size > MOST_VALUES_SHOWN else "")

    parts = []
    finite = values[np.isfinite(values)]
    if finite.size:
        with np.errstate(all="ignore"):
            mean, deviation = finite.mean(dtype=np.float64), finite.std(dtype=np.float64)
        statistics = {"min": finite.min(), "max": finite.max(), "mean": mean, "std": deviation}
        parts += [f"{label} {_value_text(value.item())}" for label, value in statistics.items()]
    for label, count in (("NaN", np.isnan(values).sum()), ("Inf", np.isinf(values).sum())):
        if count:
            parts.append(f"{count:,} {label}")
    return "  ".join(parts)


def _value_text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float | complex) else repr(value)
