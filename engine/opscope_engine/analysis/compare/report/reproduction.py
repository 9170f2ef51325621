"""A node with its inputs, as a model and a pytest file that reproduce its fault."""

import os
import re
from pathlib import Path

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values
from opscope_engine.analysis.compare.verdict.evidence import Evidence
from opscope_engine.atomic import replacing
from opscope_engine.data.tensors.numpy_files import write_tensors
from opscope_engine.errors import FormatError, InvalidError
from opscope_engine.files import as_path
from opscope_engine.formats import serialize
from opscope_engine.formats.tflite import as_first_subgraph
from opscope_engine.graph import Net
from opscope_engine.graph.structure import copied, unused_name
from opscope_engine.graph.surgery import cut
from opscope_engine.ops import native_format
from opscope_engine.tensors import TensorInfo

_TEST = '''"""Fails for as long as the model beside this file disagrees with the other side on these inputs."""

from pathlib import Path

import numpy as np

import opscope

HERE = Path(__file__).parent


def test_{stem}_agrees():
    net = opscope.load(HERE / {model!r})
    with np.load(HERE / {case!r}) as case:
        feeds = {{name: case[f"input_{{at}}"].astype(info.dtype) for at, (name, info) in enumerate(net.inputs.items())}}
        against = {against}
    report = opscope.compare(net, feeds, against{options})
    assert report.ok, report
'''


def export(evidence: Evidence, tensor: str, folder: str | os.PathLike[str]) -> Path:
    """Writes `NAME.SUFFIX`, `NAME.npz` and `test_NAME.py` under a name that is still free, and returns the last."""
    wiring = evidence.wiring
    if tensor not in wiring.producers:
        raise InvalidError(f"{tensor!r} is an input, so there is no node to export")
    nodes, starts = wiring.stretch(tensor, evidence.theirs)
    if lacking := [name for name in starts if name not in evidence.second]:
        raise InvalidError(f"node {nodes[-1].name!r} cannot be exported: neither side has its input {lacking[0]!r}")
    feeds = {name: evidence.second[name] for name in starts}
    stated = wiring.net.tensors
    inputs = {name: TensorInfo(array.shape, array.dtype, stated[name].quantization) for name, array in feeds.items()}
    part = cut(wiring.net, inputs, [tensor])
    fed_constants = {name: evidence.feeds[name] for name in part.constants if name in evidence.feeds}
    suffix, model = _serialized(copied(part, inputs=inputs, constants={**part.constants, **fed_constants}))

    target = as_path(folder, "a folder to export to")
    try:
        target.mkdir(parents=True, exist_ok=True)
        taken = {path.stem.removeprefix("test_") for path in target.iterdir()}
    except OSError as error:
        raise FormatError(f"cannot export to {str(target)!r}: {error.strerror}") from None
    stem = unused_name(re.sub(r"[^a-z0-9]+", "_", nodes[-1].name.lower())[-60:].strip("_") or "node", taken)
    arrays = {f"input_{at}": array for at, array in enumerate(feeds.values())}
    case = evidence.case(tensor, Watch())
    theirs = case.theirs if case else evidence.theirs[tensor].values
    write_tensors(target / f"{stem}.npz", arrays | {"other_side": theirs.stored})
    against, options = _arguments(evidence, theirs, case.rule.precision if case else "float32")
    source = _TEST.format(stem=stem, model=f"{stem}.{suffix}", case=f"{stem}.npz", against=against, options=options)
    for name, data in ((f"{stem}.{suffix}", model), (f"test_{stem}.py", source.encode())):
        with replacing(target / name) as file:
            file.write(data)
    return target / f"test_{stem}.py"


def _serialized(part: Net) -> tuple[str, bytes]:
    """In the nodes' own format if that can hold them, so that the runtime's makers can open it."""
    suffix = native_format(part.nodes[-1].domain)
    try:
        return suffix, serialize(as_first_subgraph(part) if suffix == "tflite" else part, suffix)
    except FormatError:
        return "opsn", serialize(part, "opsn")


def _arguments(evidence: Evidence, theirs: Values, precision: str) -> tuple[str, str]:
    """Source for `against`, and for the further arguments that keep the limits the same."""
    options = {"backend": repr(evidence.options.backend)}
    if evidence.options.tolerance is not None:
        options["tolerance"] = repr(float(evidence.options.tolerance))
    options |= {} if precision == "float32" else {"precision": repr(precision)}
    options |= (
        {"runtime": repr(dict(evidence.options.runtime))} if evidence.runs_on and evidence.options.runtime else {}
    )
    quantization = theirs.quantization
    if quantization is not None and evidence.runs_on is None:
        options["quantization"] = f"{{next(iter(net.outputs)): opscope.{quantization!r}}}"
    against = repr(evidence.runs_on) if evidence.runs_on else '{next(iter(net.outputs)): case["other_side"]}'
    return against, "".join(f", {name}={value}" for name, value in options.items())
