"""`opscope info`: what a model holds, without running it."""

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping

from opscope.cli.running import add_signature_argument
from opscope.cli.terminal import say, say_table
from opscope.state.quantised import scales_text
from opscope_engine.formats import load
from opscope_engine.formats.table import model_labels
from opscope_engine.graph import Analysis, Node, analyse
from opscope_engine.graph.signatures import labels
from opscope_engine.tensors import Array, TensorInfo
from opscope_engine.units import counted


def add_command(commands: argparse._SubParsersAction) -> None:
    summary = "show a model's inputs, outputs, ops and weights, and the nodes that cannot work"
    parser = commands.add_parser("info", help=summary, description=summary)
    parser.add_argument("model", metavar="MODEL", help=f"an {model_labels()} file")
    parser.add_argument("--nodes", action="store_true", help="also list every node, with its shapes")
    add_signature_argument(parser)
    parser.set_defaults(execute=execute)


def execute(arguments: argparse.Namespace) -> None:
    net = load(arguments.model, arguments.signature)
    analysis = analyse(net)
    scopes = [scope for _, scope in analysis.everywhere()]
    nodes = [node for scope in scopes for node in scope.net.nodes]
    nested = len(nodes) - len(net.nodes)

    size = counted(len(net.nodes), "node") + (f", and {nested:,} more inside them" if nested else "")
    say(f"{arguments.model}: net {net.name!r}, {size}")
    say("Opsets: " + ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in net.opsets.items()))
    say_table("Signatures", [(key, "shown here" if key == net.signature else "") for key in net.signatures])
    say_table("Inputs", _tensor_rows(net.inputs, labels(net, "inputs")))
    say_table("Outputs", _tensor_rows(net.outputs, labels(net, "outputs")))
    say_table("Ops", [(op, f"{count:,}") for op, count in Counter(map(_op_name, nodes)).most_common()])
    say_table("Weights", _weight_rows(scopes))
    if arguments.nodes:
        say_table("Nodes", list(_node_rows(analysis, outer={}, indent="")))
    say_table("Nodes that cannot work (a run goes as far as the first)", [(why,) for why in net.problems.values()])


def _op_name(node: Node) -> str:
    return f"{node.domain}.{node.op}" if node.domain else node.op


def _tensor_rows(tensors: Mapping[str, TensorInfo], known_as: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, ", ".join(filter(None, [*_facts(info), known_as.get(name)]))) for name, info in tensors.items()]


def _facts(info: TensorInfo) -> Iterator[str]:
    yield str(info)
    if info.quantization is not None:
        yield scales_text(info.quantization)
    if info.binding_id is not None:
        yield f"binding id {info.binding_id}"


def _weight_rows(scopes: list[Analysis]) -> list[tuple[str, ...]]:
    # Every call of a local function sees the same arrays, which the file holds once.
    arrays = {id(array): array for scope in scopes for array in scope.net.constants.values()}
    by_dtype: dict[str, list[Array]] = {}
    for array in sorted(arrays.values(), key=lambda array: -array.nbytes):
        by_dtype.setdefault(array.dtype.name, []).append(array)
    return [
        (
            dtype,
            counted(len(group), "tensor"),
            counted(sum(array.size for array in group), "value"),
            counted(sum(array.nbytes for array in group), "byte"),
        )
        for dtype, group in by_dtype.items()
    ]


def _node_rows(analysis: Analysis, outer: Mapping[str, TensorInfo], indent: str) -> Iterator[tuple[str, ...]]:
    tensors = {**outer, **analysis.tensors}

    def shapes(names: tuple[str, ...]) -> str:
        return ", ".join(str(tensors.get(name, TensorInfo())) if name else "-" for name in names)

    bodies: dict[str, list[tuple[str, Analysis]]] = {}
    for (owner, role), body in analysis.bodies.items():
        bodies.setdefault(owner, []).append((role, body))
    for node in analysis.net.nodes:
        yield indent + node.name, _op_name(node), f"{shapes(node.inputs)} -> {shapes(node.outputs)}"
        for role, body in bodies.get(node.name, ()):
            yield f"{indent}  {role}:", "", ""
            yield from _node_rows(body, tensors, indent + "    ")
