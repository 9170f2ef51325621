"""`opscope profile`: time each node of a model."""

import argparse
from pathlib import Path

from opscope.cli.running import add_run_arguments, prepared_run, whole_number
from opscope.cli.terminal import say, say_table
from opscope_engine.errors import FormatError
from opscope_engine.runtime.profile import HEADINGS, slowest, summary


def add_command(commands: argparse._SubParsersAction) -> None:
    purpose = "time each node of a model, and show the slowest"
    parser = commands.add_parser("profile", help=purpose, description=purpose)
    add_run_arguments(parser)
    parser.add_argument("--runs", type=whole_number, metavar="N", help="default: as many as fit in half a second")
    parser.add_argument("--top", type=whole_number, default=20, metavar="N", help="nodes to show (default: 20)")
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="save a Chrome trace of all nodes")
    parser.set_defaults(execute=execute)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.trace and arguments.trace.suffix.lower() != ".json":
        raise FormatError(f"--trace writes a .json file, so {str(arguments.trace)!r} should end in .json")
    _, session, feeds, notes = prepared_run(arguments)
    profile = session.profile(feeds, runs=arguments.runs)
    if arguments.trace:
        profile.export(arguments.trace)
    say(summary(profile))
    for note in notes:
        say(note)
    say_table("Slowest nodes", [HEADINGS, *slowest(profile, arguments.top)])
    if arguments.trace:
        say()
        say(f"Saved a Chrome trace to {arguments.trace}")
