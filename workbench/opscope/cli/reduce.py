"""`opscope reduce`: the smallest part of a model that a runtime still gets wrong, or that still fails a test."""

import argparse
import shlex
import tempfile
import threading
from pathlib import Path

from opscope.cli.running import add_run_arguments, add_runtime_argument, prepared_run, runtime_options
from opscope.cli.terminal import say
from opscope.views.reduction import reduce
from opscope_engine.analysis.compare import Options
from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.runtimes.deployments import own_format, run_command, timeout_of
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES
from opscope_engine.analysis.reduction.mismatches import mismatch_test
from opscope_engine.analysis.reduction.reducing import Test, feeds_path, save_reduction
from opscope_engine.backends import BACKENDS
from opscope_engine.data.tensors.numpy_files import write_tensors
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.formats import save
from opscope_engine.formats.table import writer_named
from opscope_engine.graph import Net
from opscope_engine.tensors import Array


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "write the smallest part of a model that still fails, with its inputs"
    parser = commands.add_parser("reduce", help=summary, description=summary)
    add_run_arguments(parser)
    tests = parser.add_mutually_exclusive_group(required=True)
    tests.add_argument(
        "--against", choices=[*BACKENDS, *RUNTIMES], help="it fails if this disagrees, refuses or crashes"
    )
    tests.add_argument(
        "--command",
        type=shlex.split,
        help="the same for a program that runs {model} on {inputs} and writes {outputs}; no shell is used",
    )
    tests.add_argument(
        "--test",
        type=shlex.split,
        metavar="COMMAND",
        help="it fails if this, given {model} and {inputs}, exits with an error",
    )
    add_runtime_argument(parser)
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: NAME.reduced.SUFFIX, in this folder")
    parser.set_defaults(execute=execute)


def execute(arguments: argparse.Namespace) -> None:
    net, _, feeds, notes = prepared_run(arguments)
    target = arguments.output or Path(f"{Path(arguments.model).stem}.reduced.{own_format(net)}")
    writer_named(target.suffix.removeprefix("."))
    if not target.parent.is_dir():
        raise FormatError(f"--output takes a file in a folder that exists, not {str(target)!r}")
    for path in (target, feeds_path(target)):
        if path.exists():
            raise FormatError(f"{str(path)!r} exists already; remove it, or choose another --output")
    if [] in (arguments.test, arguments.command):
        raise InvalidError("the command is empty")
    for note in notes:
        say(note)
    cancel = threading.Event()
    if arguments.test:
        if (settings := runtime_options(arguments)).keys() - {"timeout"}:
            raise InvalidError("with --test, the only --runtime option is timeout")
        fails = _exit_test(arguments.test, target.suffix, timeout_of(settings))
        small = reduce(net, feeds, fails, backend=arguments.backend)
    else:
        options = Options(arguments.backend, arguments.threads, runtime=runtime_options(arguments))
        with mismatch_test(net, arguments.against or arguments.command, options, cancel) as fails:
            small = reduce(net, feeds, fails, backend=arguments.backend, cancel=cancel)
    save_reduction(small, target)
    for line in (*repr(small).split("\n"), f"Wrote {target} and {feeds_path(target)}"):
        say(line)
    if small.cancelled:
        raise KeyboardInterrupt


def _exit_test(command: list[str], suffix: str, timeout: float) -> Test:
    """A part must end as the whole did, so that a crash or a hang is not traded for a refusal."""
    statuses: list[int | None] = []

    def fails(net: Net, feeds: dict[str, Array]) -> bool:
        with tempfile.TemporaryDirectory(prefix="opscope-") as folder:
            files = {"model": Path(folder, f"model{suffix}"), "inputs": Path(folder, "inputs.npz")}
            save(net, files["model"])
            write_tensors(files["inputs"], feeds)
            statuses.append(run_command(command, files, Watch(), timeout)[0])
        return statuses[-1] == statuses[0] != 0

    return fails
