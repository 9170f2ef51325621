"""`opscope profile`: time each node of a model, here or in a real runtime."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from opscope.cli.running import add_run_arguments, prepared_run, whole_number
from opscope.cli.terminal import say, say_table
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.formats import load
from opscope_engine.graph import Net
from opscope_engine.runtime import Session, seeded_feeds
from opscope_engine.runtime.profile import HEADINGS, Profile, remarks, slowest, summary
from opscope_engine.tensors import Array
from opscope_engine.units import bytes_text

OURS = "opscope"


def add_command(commands: argparse._SubParsersAction) -> None:
    purpose = "time each node of a model, and show the slowest"
    parser = commands.add_parser("profile", help=purpose, description=purpose)
    add_run_arguments(parser)
    sources = f"{OURS} (default), onnxruntime, litert, ONNX Runtime's profile JSON, or benchmark_model's text or CSV"
    parser.add_argument("source", nargs="?", default=OURS, metavar="SOURCE", help=f"whose times: {sources}")
    parser.add_argument("--beside", metavar="SOURCE", help="a second profile, to show side by side")
    parser.add_argument("--other-model", metavar="MODEL", help="the second profile's model (default: the same)")
    parser.add_argument("--provider", metavar="NAME", help="for onnxruntime: the execution provider (default: CPU)")
    parser.add_argument("--arena", action="store_true", help="plan a microcontroller's tensor arena instead")
    parser.add_argument("--runs", type=whole_number, metavar="N", help="default: as many as fit in half a second")
    parser.add_argument("--top", type=whole_number, default=20, metavar="N", help="nodes to show (default: 20)")
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="save a Chrome trace of all nodes")
    parser.set_defaults(execute=execute)


def execute(arguments: argparse.Namespace) -> None:
    _check(arguments)
    net, session, feeds, notes = prepared_run(arguments)
    if arguments.arena:
        _say_arena(net, feeds, notes)
        return
    profile = _profile(arguments.source, net, session, feeds, arguments)
    other = _second_profile(net, session, feeds, arguments)
    if arguments.trace:
        profile.export(arguments.trace)
    has_run = arguments.source in (OURS, "onnxruntime", "litert")
    for line in (summary(profile), *remarks(profile), *(notes if has_run else ())):
        say(line)
    say_table("Slowest nodes", [HEADINGS, *slowest(profile, arguments.top)])
    if profile.crossings:
        where = {node.name: f"{node.name} ({node.provider})" for node in profile.nodes}
        rows = [(where[writer], where[reader]) for writer, reader in profile.crossings[: arguments.top]]
        say_table("Crossings", [("From", "To"), *rows])
    if other:
        _say_side_by_side(profile, other, arguments.top)
    if arguments.trace:
        say()
        say(f"Saved a Chrome trace to {arguments.trace}")


def _check(arguments: argparse.Namespace) -> None:
    sources = [arguments.source, arguments.beside]
    if arguments.trace and arguments.trace.suffix.lower() != ".json":
        raise FormatError(f"--trace writes a .json file, so {str(arguments.trace)!r} should end in .json")
    if arguments.trace and arguments.trace.resolve() in [Path(each).resolve() for each in sources if each]:
        raise InvalidError(f"--trace would overwrite the profile {str(arguments.trace)!r}")
    if arguments.provider and not {"onnxruntime", "litert"} & {*sources}:
        raise InvalidError("--provider is for the source onnxruntime")
    if arguments.arena and (arguments.source != OURS or arguments.beside or arguments.other_model or arguments.trace):
        raise InvalidError("--arena times nothing, so it takes no source, --beside, --other-model or --trace")


def _profile(
    source: str, net: Net, session: Session, feeds: Mapping[str, Array], arguments: argparse.Namespace
) -> Profile:
    if source == OURS:
        return session.profile(feeds, runs=arguments.runs)
    from opscope_engine.analysis.profiles.reading import RUNTIMES, read_profile

    if source not in RUNTIMES:
        return read_profile(source, net, feeds if arguments.input else None)
    return read_profile(source, net, feeds, runs=arguments.runs, threads=arguments.threads, provider=arguments.provider)


def _second_profile(
    net: Net, session: Session, feeds: Mapping[str, Array], arguments: argparse.Namespace
) -> Profile | None:
    if arguments.other_model:
        ours, net = net.inputs, load(arguments.other_model)
        shared = {name: feeds[name] for name, info in net.inputs.items() if str(info) == str(ours.get(name))}
        feeds, _ = seeded_feeds(net, seed=arguments.seed, given=shared)
        session = Session(net, backend=arguments.backend, threads=arguments.threads)
    elif not arguments.beside:
        return None
    return _profile(arguments.beside or arguments.source, net, session, feeds, arguments)


def _say_side_by_side(profile: Profile, other: Profile, count: int) -> None:
    from opscope_engine.analysis.profiles.side_by_side import side_by_side

    for line in ("", f"Beside {summary(other)}", *remarks(other)):
        say(line)
    headings = "First", "Second", "First - second"
    say_table("Differences by op", [("Op", *headings), *side_by_side(profile, other, "op")[:count]])
    say_table("Differences by node", [("Node", *headings), *side_by_side(profile, other, "name")[:count]])


def _say_arena(net: Net, feeds: Mapping[str, Array], notes: list[str]) -> None:
    from opscope_engine.analysis.profiles.reading import analysis_for
    from opscope_engine.analysis.profiles.tensor_arena import plan_arena

    arena = plan_arena(analysis_for(net, feeds))
    for line in (f"The tensors of {net.name!r} need an arena of {arena.size:,} bytes.", *arena.notes, *notes):
        say(line)
    rows = [(each.name, bytes_text(each.size), f"{each.offset:,}") for each in arena.peak]
    say_table(f"The peak, at node {arena.peak_node!r}", [("Tensor", "Size", "Offset"), *rows])
