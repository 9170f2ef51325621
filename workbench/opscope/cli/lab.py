"""`opscope lab`: JupyterLab, opened on a notebook that is ready to step through."""

import argparse
import os
import textwrap
from pathlib import Path

from opscope.cli.running import add_input_arguments, add_signature_argument, assumption_lines, given_feeds
from opscope.cli.starter_notebooks import FOLDER, SEEDED, copy_shipped_notebooks, write_starter_notebook
from opscope.cli.terminal import say
from opscope_engine.data.inputs.python import call_text
from opscope_engine.data.inputs.reading import Feed, reading_of
from opscope_engine.errors import InvalidError
from opscope_engine.formats import load
from opscope_engine.formats.content import local_path


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "open JupyterLab on a notebook that steps through a model"
    parser = commands.add_parser(
        "lab",
        help=summary,
        usage="opscope lab [-h] [MODEL [--input [NAME=]FILE ...]] [JUPYTER OPTION ...]",
        description=f"{summary}: MODEL, or else a tour of the built-in detector. Notebooks go to ./{FOLDER}, "
        "and one that is already there is never replaced.",
        epilog="Other options go to JupyterLab, for example --no-browser, --port=9000 or --notebook-dir=DIR.",
        allow_abbrev=False,
    )
    add_signature_argument(parser)
    add_input_arguments(parser)
    # MODEL is not declared: only Jupyter knows whether the word after one of its options is that option's value.
    parser.set_defaults(execute=execute, further=[])


def execute(arguments: argparse.Namespace) -> None:
    # Jupyter is slow to import, and no other command needs it.
    from opscope.cli import lab_server

    options = lab_server.parse_options(arguments.further)
    if len(options.files) > 1:
        raise InvalidError(f"opscope lab takes one MODEL, but was given {list(options.files)}")
    model = options.files[0] if options.files else None
    if model is None and arguments.input:
        raise InvalidError("--input needs a MODEL to feed")
    if model is None and arguments.signature is not None:
        raise InvalidError("--signature needs a MODEL")
    feeds = {} if model is None else given_feeds(arguments, load(model, arguments.signature))

    root = _root_folder(options.root)
    try:
        if model is None:
            notebook = copy_shipped_notebooks(root / FOLDER)
        else:
            notebook = write_starter_notebook(
                root / FOLDER, local_path(model).absolute(), _feeds_code(feeds), arguments.signature
            )
    except OSError as error:
        raise InvalidError(
            f"cannot put a notebook in {str(root / FOLDER)!r}: {error.strerror}. Choose a place with --notebook-dir=DIR"
        ) from error
    for line in assumption_lines(feeds):
        say(line)
    say(f"Opening {notebook}. Press Shift+Enter there to run each cell.")
    lab_server.serve(root, notebook, options)


def _feeds_code(feeds: dict[str, Feed]) -> str:
    lines = []
    for reading in filter(None, map(reading_of, feeds.values())):
        path = reading.source.path
        lines.append(f"{reading.name!r}: {call_text(reading, str(path.absolute()) if path else None)},\n")
    return "{\n" + textwrap.indent("".join(lines), "    ") + "}" if lines else SEEDED


def _root_folder(chosen: str | None) -> Path:
    """What JupyterLab's file browser shows. Models often lie in read-only folders, where no notebook can go."""
    if chosen is None:
        return Path.cwd() if os.access(".", os.W_OK) else Path.home()
    root = Path(os.path.expanduser(chosen)).absolute()
    if not os.path.isdir(root):
        raise InvalidError(f"--notebook-dir must name a folder, but there is no folder {chosen!r}")
    return root
