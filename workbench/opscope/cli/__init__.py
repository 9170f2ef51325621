"""The `opscope` command: a module for each subcommand, with its `add_command` and `execute`."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from opscope.cli import compare, convert, diff, info, lab, profile, reduce, run, sensitivity
from opscope.cli.terminal import complain
from opscope_engine.errors import OpscopeError

REFUSED = 1
BAD_USAGE = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        complain(f"{message} (see `{self.prog} --help`)")
        sys.exit(BAD_USAGE)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    # A command to which 1 means something else sets its own status for a refusal.
    arguments = argparse.Namespace(refused=REFUSED)
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: complain(f"warning: {message}")
                status = _dispatch(argv, arguments)
        finally:
            # A closed pipe should show up here, not as the interpreter exits.
            print(end="", flush=True)
    except OpscopeError as error:
        complain(f"{type(error).__name__}: {error}")
        return arguments.refused
    except MemoryError as error:
        complain(f"out of memory: {error}")
        return arguments.refused
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return PIPE_CLOSED
    except OSError as error:
        _drop_output()
        complain(str(error))
        return arguments.refused
    return status or 0


def _drop_output() -> None:
    """Or else Python would try to write what is left as it exits, and report that failure too."""
    if sys.stdout is not None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(argv: Sequence[str] | None, arguments: argparse.Namespace) -> int | None:
    parser = _Parser(prog="opscope", description="A debugger for inference models.")
    parser.add_argument("--version", action="version", version=f"opscope {version('opscope')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (lab, run, info, convert, diff, compare, reduce, sensitivity, profile):
        command.add_command(commands)

    _, further = parser.parse_known_args(argv, arguments)
    if "further" in arguments:
        arguments.further = further
    elif further:
        parser.error(f"unrecognised arguments: {' '.join(further)}")
    return arguments.execute(arguments)
