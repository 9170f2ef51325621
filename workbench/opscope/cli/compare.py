"""`opscope compare`: the nodes at which a model differs from a backend, a runtime, another model or dumps."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from opscope.cli.running import add_run_arguments, add_runtime_argument, given_settings, prepared_run, runtime_options
from opscope.cli.terminal import say
from opscope.views.sweep.progress import sweep
from opscope_engine.analysis.compare import Expect, Report, compare
from opscope_engine.analysis.compare.alignment.readings import LAYOUTS
from opscope_engine.analysis.compare.expect import KINDS, by_output
from opscope_engine.analysis.compare.options import PRECISIONS
from opscope_engine.analysis.compare.report.tables import WRITERS
from opscope_engine.analysis.compare.sides import named_after
from opscope_engine.analysis.sweep import SweepReport
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.formats import load
from opscope_engine.graph import Net

# As for `opscope diff`, so that a script can tell a mismatch from a failure.
AGREES, MISMATCH, TROUBLE = 0, 1, 2

_EXPECTATIONS = {
    "--expect": ("kind", "KIND", f"what the outputs are, or the named one: {', '.join(KINDS)}; may be repeated"),
    "--min-sqnr": ("min_sqnr", "DB", "the least SQNR of an output"),
    "--max-error": ("max_error", "ERROR", "the largest error of an output's element"),
    "--min-agreement": ("min_agreement", "SHARE", "with --samples: the least share of them with the same result"),
}
"""By flag: the field of `Expect`, its value's name, and the help."""


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "name the ops at fault; exit 0 if all agrees, 1 on a mismatch, 2 on an error"
    parser = commands.add_parser("compare", help=summary, description=summary)
    add_run_arguments(parser)
    parser.add_argument(
        "against",
        metavar="AGAINST",
        help="a backend; onnxruntime, litert or mnn; another model; or an .npz file or folder of dumped tensors",
    )
    parser.add_argument(
        "--command",
        action="store_true",
        help="AGAINST is a program that runs {model} on {inputs} and writes {outputs}; no shell is used",
    )
    add_runtime_argument(parser)
    parser.add_argument(
        "--pair", action="append", default=[], metavar="OURS=THEIRS", help="two tensors to compare; may be repeated"
    )
    parser.add_argument("--precision", choices=PRECISIONS, help="the other side's, if its tensors do not show it")
    parser.add_argument("--tolerance", type=float, help="in place of the precision's relative limit")
    parser.add_argument("--layout", choices=LAYOUTS, help="the dumps', if their shapes do not show it")
    for flag, (_, value, meaning) in _EXPECTATIONS.items():
        parser.add_argument(flag, action="append", default=[], dest=flag, metavar=f"[OUTPUT=]{value}", help=meaning)
    parser.add_argument(
        "--output",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="save the report as .html, .md, .csv or .json",
    )
    parser.add_argument("--samples", metavar="FOLDER", help="compare on each file in it, in place of --input")
    parser.set_defaults(execute=execute, refused=TROUBLE)


def execute(arguments: argparse.Namespace) -> int:
    for path in arguments.output:
        if path.suffix.lower() not in WRITERS or not path.parent.is_dir():
            raise FormatError(
                f"--output takes an .html, .md, .csv or .json file in a folder that exists, not {str(path)!r}"
            )
    try:
        against = shlex.split(arguments.against) if arguments.command else arguments.against
    except ValueError as error:
        raise InvalidError(f"the command cannot be split into arguments: {error}") from None
    report: Report | SweepReport
    if arguments.samples is None:
        if getattr(arguments, "--min-agreement"):
            raise InvalidError("--min-agreement is a share of samples, so it needs --samples")
        net, _, feeds, notes = prepared_run(arguments)
        report = compare(named_after(net, arguments.model), feeds, against, **_options(arguments, net))
    elif arguments.input:
        raise InvalidError("--samples gives the inputs, so leave --input out")
    else:
        net, notes, reading = load(arguments.model, arguments.signature), [], given_settings(arguments)
        net = named_after(net, arguments.model)
        report = sweep(net, arguments.samples, against, reading=reading, **_options(arguments, net))
    # Saved first, so that a reader who closes the pipe early still gets the files.
    for path in arguments.output:
        report.save(path)
    for note in notes:
        say(note)
    for line in repr(report).split("\n"):
        say(line)
    if isinstance(report, SweepReport) and report.cancelled:
        # The sweep held it back until the results so far were out.
        raise KeyboardInterrupt
    return AGREES if report.ok else MISMATCH


def _options(arguments: argparse.Namespace, net: Net) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("backend", "threads", "tolerance", "precision", "layout")}
    options["runtime"] = runtime_options(arguments)
    options["expect"] = _expectations(arguments, list(net.outputs))
    return options | {"pairs": dict(_split_pair(pair, list(net.tensors)) for pair in arguments.pair)}


def _expectations(arguments: argparse.Namespace, outputs: list[str]) -> dict[str, Expect]:
    """A value for one output outranks a value for all."""
    stated: dict[str, dict[str, Any]] = {}
    for flag, (field, _, _) in _EXPECTATIONS.items():
        for given in sorted(getattr(arguments, flag), key=lambda given: "=" in given):
            name, is_named, text = given.rpartition("=")
            try:
                value = text if field == "kind" else float(text)
            except ValueError:
                raise InvalidError(f"{flag} takes a number, or OUTPUT=NUMBER, not {given!r}") from None
            for output in [name] if is_named else outputs:
                stated.setdefault(output, {})[field] = value
    return by_output({name: Expect(**fields) for name, fields in stated.items()}, outputs)


def _split_pair(pair: str, tensors: list[str]) -> tuple[str, str]:
    """Names may hold `=`, so the model's tensors decide where the first one ends."""
    if "=" not in pair:
        raise InvalidError(f"--pair takes OURS=THEIRS, not {pair!r}")
    ours = max((name for name in tensors if pair.startswith(f"{name}=")), key=len, default=pair.partition("=")[0])
    return ours, pair.removeprefix(f"{ours}=")
