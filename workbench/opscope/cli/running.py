"""The arguments of the commands that run a model."""

import argparse
import os
from collections.abc import Sequence

from opscope_engine.backends import BACKENDS
from opscope_engine.errors import FeedError
from opscope_engine.formats import load
from opscope_engine.formats.tensor_files import read_tensors
from opscope_engine.graph import Net
from opscope_engine.runtime import Session, seeded_feeds
from opscope_engine.tensors import Array


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's file")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an input's .npy file, or an .npz file of named inputs; may be repeated. Other inputs get seeded values",
    )
    parser.add_argument("--seed", type=whole_number, default=0, help="for the inputs not given (default: 0)")
    parser.add_argument("--backend", choices=BACKENDS, default="cpu", help="whose kernels to use (default: cpu)")
    parser.add_argument("--threads", type=whole_number, metavar="N", help="default: one for each core")


def prepared_run(arguments: argparse.Namespace) -> tuple[Net, Session, dict[str, Array], str]:
    """The last is a note on the inputs that were not given, if there are any."""
    net = load(arguments.model)
    given = read_feeds(arguments.input, list(net.inputs))
    feeds, note = seeded_feeds(net, seed=arguments.seed, given=given)
    session = Session(net, backend=arguments.backend, threads=arguments.threads)
    return net, session, feeds, note if feeds.keys() - given.keys() else ""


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


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)
