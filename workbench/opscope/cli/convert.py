"""`opscope convert`: write a model in another format."""

import argparse

from opscope.cli.running import add_signature_argument
from opscope.cli.terminal import say
from opscope_engine.files import as_path
from opscope_engine.formats import load, save
from opscope_engine.formats.table import model_labels, writer_named, written_names
from opscope_engine.units import counted


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "write a model in the format that OUT's suffix names, with nothing lost or not at all"
    parser = commands.add_parser("convert", help=summary, description=summary)
    parser.add_argument("source", metavar="IN", help=f"an {model_labels()} file")
    suffixes = ", ".join(f".{name}" for name in written_names())
    parser.add_argument("target", metavar="OUT", help=f"the file to write ({suffixes}); one that is there is replaced")
    parser.add_argument("--external-data", action="store_true", help="for ONNX: put the weights in a second file")
    add_signature_argument(parser)
    parser.set_defaults(execute=execute)


def execute(arguments: argparse.Namespace) -> None:
    target = as_path(arguments.target, "a path to save to")
    # A wrong suffix is refused before a large model is read.
    writer_named(target.suffix.removeprefix("."))
    net = load(arguments.source, arguments.signature)
    save(net, target, external_data=arguments.external_data)
    say(f"Wrote {arguments.target}: {counted(len(net.nodes), 'node')}, {counted(target.stat().st_size, 'byte')}")
