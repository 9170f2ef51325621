"""`opscope diff`: what differs between two models, of any formats."""

import argparse

from opscope.cli.running import add_signature_argument
from opscope.cli.terminal import say
from opscope_engine.formats import load
from opscope_engine.graph.diff import diff
from opscope_engine.units import counted

# As for diff(1), so that a script can tell a difference from a failure.
EQUAL, DIFFERENT, TROUBLE = 0, 1, 2


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "list what differs between two models; exit 0 if nothing does, 1 if something does, 2 on an error"
    parser = commands.add_parser("diff", help=summary, description=summary)
    parser.add_argument("a", metavar="A", help="the model before")
    parser.add_argument("b", metavar="B", help="the model after")
    add_signature_argument(parser)
    parser.set_defaults(execute=execute, refused=TROUBLE)


def execute(arguments: argparse.Namespace) -> int:
    changes = diff(load(arguments.a, arguments.signature), load(arguments.b, arguments.signature))
    for change in changes:
        say(str(change))
    say(counted(len(changes), "change") if changes else "The nets are equal.")
    return DIFFERENT if changes else EQUAL
