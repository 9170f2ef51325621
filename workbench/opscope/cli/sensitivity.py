"""`opscope sensitivity`: what each layer's quantisation costs, and a repaired file."""

import argparse
from pathlib import Path

from opscope.cli.running import add_reading_arguments, given_settings, whole_number
from opscope.cli.terminal import say
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.formats import load, save

# As for `opscope compare`, so that a script can tell a missed budget from a failure.
DONE, MISSED, TROUBLE = 0, 1, 2


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "rank what quantisation costs, and repair it; exit 1 if the budget is missed, 2 on an error"
    parser = commands.add_parser("sensitivity", help=summary, description=summary)
    parser.add_argument("model", metavar="MODEL", help="the quantised model's file")
    parser.add_argument("original", metavar="ORIGINAL", help="the float model that it was made from")
    parser.add_argument("--samples", required=True, metavar="FOLDER", help="a file, or a folder, for each sample")
    parser.add_argument("--limit", type=whole_number, default=64, metavar="N", help="samples to read (default: 64)")
    parser.add_argument("--min-sqnr", type=float, metavar="DB", help="repair the model until every output has this")
    parser.add_argument("--output", type=Path, metavar="FILE", help="where to save the repaired model")
    parser.add_argument("--threads", type=whole_number, metavar="N", help="default: one for each core")
    add_reading_arguments(parser.add_argument_group("samples", "What the options leave open is assumed, and printed."))
    parser.set_defaults(execute=execute, refused=TROUBLE)


def execute(arguments: argparse.Namespace) -> int:
    from opscope import Expect, sensitivity

    net, output = load(arguments.model), arguments.output
    budget = None if arguments.min_sqnr is None else Expect(min_sqnr=arguments.min_sqnr)
    if output is not None:
        suffix = ".tflite" if "tflite" in net.opsets else ".onnx"
        if budget is None:
            raise InvalidError("--output saves a repaired model, so give the budget too, with --min-sqnr")
        if output.suffix.lower() != suffix or not output.parent.is_dir():
            raise FormatError(f"--output takes a {suffix} file in a folder that exists, not {str(output)!r}")
        if output.exists() and any(
            Path(each).exists() and output.samefile(each) for each in (arguments.model, arguments.original)
        ):
            raise InvalidError(f"--output would overwrite {str(output)!r}, which the study reads")
    options = {"reading": given_settings(arguments), "limit": arguments.limit, "threads": arguments.threads}
    study = sensitivity(net, arguments.samples, arguments.original, **options)
    _show(repr(study))
    if budget is None:
        return DONE
    repair = study.repair(expect=budget)
    if output is not None:
        save(repair.net, output)
    _show(f"\n{repair!r}")
    if repair.nodes_to_exclude:
        say(f"nodes_to_exclude={repair.nodes_to_exclude!r}")
    if output is not None:
        say(f"Saved {output}")
    return DONE if repair.reached else MISSED


def _show(text: str) -> None:
    for line in text.split("\n"):
        say(line)
