"""`opscope run`: run a model once, and describe or save what comes out."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from opscope.cli.running import add_run_arguments, prepared_run
from opscope.cli.terminal import say, say_table
from opscope_engine.analysis.answers import Answers, Classes
from opscope_engine.containers import spread
from opscope_engine.data.boxes.reading import class_names_of
from opscope_engine.data.model_labels import stated_class_names
from opscope_engine.data.tensors.numpy_files import storable, write_tensors
from opscope_engine.errors import FormatError
from opscope_engine.graph import Net
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.run_scales import real_output
from opscope_engine.tensors import Array, TensorInfo
from opscope_engine.units import counted

MOST_VALUES_SHOWN = 8
MOST_ROWS_RANKED = 4


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "run a model, and show the shape and statistics of each output"
    parser = commands.add_parser("run", help=summary, description=summary)
    add_run_arguments(parser)
    parser.add_argument(
        "--keep", action="append", default=[], metavar="NAME", help="an inner tensor to show too; may be repeated"
    )
    parser.add_argument("--output", type=Path, metavar="FILE.npz", help="save the outputs and kept tensors")
    parser.add_argument("--labels", metavar="FILE", help="the names of the classes (default: those in the model)")
    parser.set_defaults(execute=execute)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.output:
        _check_destination(arguments.output)
    labels = class_names_of(arguments.labels) if arguments.labels else None
    net, session, feeds, notes = prepared_run(arguments)
    results = spread(given := session.run(feeds, keep=arguments.keep))
    # Saved first, so that a reader who closes the pipe early still gets the file.
    if arguments.output:
        write_tensors(arguments.output, results)

    say(f"{arguments.model}: ran {counted(len(net.nodes), 'node')} on {arguments.backend}")
    for note in notes:
        say(note)
    outputs = spread({name: given[name] for name in net.outputs})
    say_table("Inputs", _rows(spread(feeds)))
    say_table("Outputs", _rows({name: array for name, array in results.items() if name in outputs}))
    say_table("Kept", _rows({name: array for name, array in results.items() if name not in outputs}))
    _say_top_classes(net, results, stated_class_names(net) if labels is None else labels)
    ops = {node.name: node.op for node in net.nodes}
    fallbacks = [(name, ops.get(name, "")) for name in session.fallbacks]
    say_table(f"Fallbacks ({arguments.backend} has no kernel for these, so a plainer backend ran them)", fallbacks)
    if arguments.output:
        _say_saved(arguments.output, results)


def _say_top_classes(net: Net, results: Mapping[str, Array], names: Mapping[int, str]) -> None:
    answers = Answers(net)
    for name in filter(results.__contains__, net.outputs):
        answer = answers.of(name, real_output(current_analysis(net), name, results[name]), None, len(names))
        if not isinstance(answer, Classes):
            continue
        shown = [answer.first_row] if answer.are_tokens else range(min(answer.rows, MOST_ROWS_RANKED))
        for row in shown:
            best, remarks = answer.top(row, names)
            title = f"Top classes of {name!r}" + (f", row {row} of {answer.rows}" if answer.rows > 1 else "")
            say_table(title, [(f"{each.probability:6.1%}", f"class {each.label}", each.name) for each in best])
        for remark in remarks:
            say(remark)


def _check_destination(path: Path) -> None:
    """Before a run that may be long. The suffix also keeps a slip of the hand from replacing the model."""
    if path.suffix.lower() != ".npz":
        raise FormatError(f"--output writes an .npz file, so {str(path)!r} should end in .npz")
    if not os.path.isdir(path.parent):
        raise FormatError(f"cannot write {str(path)!r}: there is no folder {str(path.parent)!r}")


def _say_saved(path: Path, results: Mapping[str, Array]) -> None:
    say()
    say(f"Saved {counted(len(results), 'tensor')} to {path}")
    for name, array in results.items():
        if array.dtype.kind != "O" and (stored := storable(array).dtype) != array.dtype:
            say(f"{name!r} is saved as {stored.name}, with the same values: NumPy's files have no {array.dtype.name}")


def _rows(tensors: Mapping[str, Array]) -> list[tuple[str, ...]]:
    return [(name, str(TensorInfo(array.shape, array.dtype)), _summary(array)) for name, array in tensors.items()]


def _summary(array: Array) -> str:
    """The values if they are few, or else statistics of the finite ones and a count of the rest."""
    values = storable(array).ravel()
    if values.size == 0:
        return "empty"
    if values.size <= MOST_VALUES_SHOWN or values.dtype.kind not in "biuf":
        shown = ", ".join(map(_value_text, values[:MOST_VALUES_SHOWN].tolist()))
        return f"values {shown}" + (", ..." if values.size > MOST_VALUES_SHOWN else "")

    parts = []
    finite = values[np.isfinite(values)]
    if finite.size:
        with np.errstate(all="ignore"):
            mean, deviation = finite.mean(dtype=np.float64), finite.std(dtype=np.float64)
        statistics = {"min": finite.min(), "max": finite.max(), "mean": mean, "std": deviation}
        parts += [f"{label} {_value_text(value.item())}" for label, value in statistics.items()]
    for label, count in (("NaN", np.isnan(values).sum()), ("Inf", np.isinf(values).sum())):
        if count:
            parts.append(f"{count:,} {label}")
    return "  ".join(parts)


def _value_text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float | complex) else repr(value)
