"""The arguments of the commands that run a model."""

import argparse
import os
from collections.abc import Mapping, Sequence

from opscope_engine.backends import BACKENDS
from opscope_engine.data.inputs.assigning import assign
from opscope_engine.data.inputs.reading import Feed, reading_of
from opscope_engine.data.inputs.settings import CHANNELS, FITS, LAYOUTS, PRESETS, checked_settings, typed_setting
from opscope_engine.data.inputs.sources import open_typed
from opscope_engine.formats import load
from opscope_engine.graph import Net
from opscope_engine.graph.signatures import aliases
from opscope_engine.runtime import Session, seeded_feeds
from opscope_engine.tensors import Array

# `compare` has a --layout of its own, for the other side.
_OPTIONS = {
    "fit": ("--fit", "HOW", f"how a picture gets the input's size: {', '.join(FITS)}"),
    "fill": ("--fill", "GREY", "the letterbox's bars, from 0 to 255"),
    "size": ("--size", "WxH", "where the model leaves a picture's size open"),
    "channels": ("--channels", "ORDER", ", ".join(CHANNELS)),
    "layout": ("--input-layout", "AXES", ", ".join(LAYOUTS)),
    "values": ("--values", "RANGE", f"{', '.join(PRESETS)}; write --values=-1..1 with the equals sign"),
    "mean": ("--mean", "M[,M,M]", "for (pixel - mean) * scale, with pixels from 0 to 255"),
    "scale": ("--scale", "S[,S,S]", "a number or a fraction, such as 1/128"),
    "quantization": ("--quantization", "SCALE,ZERO", "in place of the input's own, or none"),
    "key": ("--key", "NAME", "the array to take from an .npz file"),
    "dtype": ("--dtype", "TYPE", "that of a raw file"),
    "shape": ("--shape", "N,N,...", "that of the values, where the input does not decide it"),
    "sample_rate": ("--sample-rate", "HZ", "what to resample a sound to"),
}


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's file")
    add_signature_argument(parser)
    parser.add_argument("--seed", type=whole_number, default=0, help="for the inputs not given (default: 0)")
    parser.add_argument("--backend", choices=BACKENDS, default="cpu", help="whose kernels to use (default: cpu)")
    parser.add_argument("--threads", type=whole_number, metavar="N", help="default: one for each core")
    add_input_arguments(parser)


def add_signature_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--signature", metavar="KEY", help="for TFLite: the entry point to open (default: the first)")


def add_runtime_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "an option of the runtime, such as level=basic, provider=NAME or delegate=none; may be repeated"
    parser.add_argument("--runtime", action="append", default=[], metavar="OPTION=VALUE", help=meaning)


def runtime_options(arguments: argparse.Namespace) -> dict[str, str]:
    return {name: value for name, _, value in (each.partition("=") for each in arguments.runtime)}


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("inputs", "What the options leave open is assumed, and printed.")
    group.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="a picture, sound, .npy, .npz, .pb, raw or text file, or a few numbers; may be repeated. "
        "Other inputs get seeded values",
    )
    add_reading_arguments(group)


def add_reading_arguments(group: argparse._ArgumentGroup) -> None:
    for setting, (option, metavar, help) in _OPTIONS.items():
        group.add_argument(option, dest=f"input_{setting}", metavar=metavar, help=help)


def prepared_run(arguments: argparse.Namespace) -> tuple[Net, Session, dict[str, Array], list[str]]:
    """The last is lines on the inputs: what was assumed of those given, and what stands in for the others."""
    net = load(arguments.model, arguments.signature)
    given = given_feeds(arguments, net)
    feeds, note = seeded_feeds(net, seed=arguments.seed, given=given)
    session = Session(net, backend=arguments.backend, threads=arguments.threads)
    return net, session, feeds, assumption_lines(given) + ([note] if note else [])


def given_settings(arguments: argparse.Namespace) -> dict[str, object]:
    typed = {setting: getattr(arguments, f"input_{setting}") for setting in _OPTIONS}
    return {name: typed_setting(name, text) for name, text in typed.items() if text is not None}


def given_feeds(arguments: argparse.Namespace, net: Net) -> dict[str, Feed]:
    settings = checked_settings(given_settings(arguments))
    files = [_split_source(source, [*net.inputs, *aliases(net, "inputs")]) for source in arguments.input]
    raw = settings.dtype is not None and len(files) == 1
    return assign(net, [(name, open_typed(file, raw=raw)) for name, file in files], settings)


def assumption_lines(feeds: Mapping[str, Feed]) -> list[str]:
    lines = []
    for reading in map(reading_of, feeds.values()):
        if reading and reading.assumed:
            lines.append(f"Assumed of {reading.source.label} for {reading.name!r}:")
            lines += [f"  {text}" + (f" ({_OPTIONS[name][0]})" if name else "") for name, text in reading.assumed]
    return lines


def _split_source(source: str, inputs: Sequence[str]) -> tuple[str | None, str]:
    """Names and paths may both hold `=`, so the model's inputs and the disk decide where one ends."""
    if names := [name for name in inputs if source.startswith(f"{name}=")]:
        name = max(names, key=len)
        return name, source.removeprefix(f"{name}=")
    if "=" not in source or os.path.exists(os.path.expanduser(source)):
        return None, source
    name, _, file = source.partition("=")
    return name, file


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)
