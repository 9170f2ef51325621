"""Finding the user's nodes in the rows of a TFLite profile.

A builtin op has its index and outputs, and a whole delegate its outputs. XNNPACK's operators have only a type and an
order, so they are lined up with the nodes that are left.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from opscope_engine.analysis.profiles.placement import Kernel, Placement
from opscope_engine.analysis.profiles.tflite_file import Row
from opscope_engine.graph import Analysis, Node
from opscope_engine.runtime.profile import Profile

_OPERATORS = {
    "CONVOLUTION": "CONV_2D DEPTHWISE_CONV_2D",
    "DECONVOLUTION": "TRANSPOSE_CONV Convolution2DTransposeBias",
    "FULLY_CONNECTED": "FULLY_CONNECTED CONV_2D BATCH_MATMUL",
    "DYNAMIC_FULLY_CONNECTED": "FULLY_CONNECTED BATCH_MATMUL",
    "BATCH_MATRIX_MULTIPLY": "BATCH_MATMUL FULLY_CONNECTED",
    "MAX_POOLING": "MAX_POOL_2D",
    "AVERAGE_POOLING": "AVERAGE_POOL_2D",
    "GLOBAL_AVERAGE_POOLING": "MEAN AVERAGE_POOL_2D",
    "MULTIPLY": "MUL",
    "SUBTRACT": "SUB",
    "DIVIDE": "DIV",
    "SIGMOID": "LOGISTIC",
    "HARDSWISH": "HARD_SWISH",
    "SQUARE_ROOT": "SQRT",
    "RECIPROCAL_SQUARE_ROOT": "RSQRT",
    "CLAMP": "RELU RELU6 RELU_N1_TO_1",
    "CONSTANT_PAD": "PAD PADV2",
    "CONVERT": "QUANTIZE DEQUANTIZE",
    "SLICE": "SLICE STRIDED_SLICE",
    "COPY": "RESHAPE CONCATENATION SPLIT SQUEEZE EXPAND_DIMS",
    "STATIC_RESHAPE": "RESHAPE SQUEEZE EXPAND_DIMS",
    "INVALID_UNARY_OP": "ADD SUB MUL LOGISTIC TANH HARD_SWISH",
    "REDUCE": "MEAN SUM REDUCE_MAX REDUCE_MIN",
    "BINARY_ELEMENTWISE": "ADD SUB MUL DIV MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE",
    "UNARY_ELEMENTWISE": "RELU RELU6 LOGISTIC TANH HARD_SWISH LEAKY_RELU GELU ELU ABS NEG SQRT RSQRT SQUARE EXP "
    "QUANTIZE DEQUANTIZE",
}
"""The ops that an operator of XNNPACK may stand for, where their names differ."""
_HEAVY = {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"}
_CONTROL_FLOW = ("WHILE", "IF", "CALL_ONCE", "STABLEHLO_COMPOSITE", "STABLEHLO_WHILE")
_CPU, _XNNPACK = "CPU", "XNNPACK"
_MERGED = (
    "The profile adds up operators that have the same type and number in different partitions: those are unplaced."
)
_LINED_UP = "A delegate's operators have no names in the profile. They are matched to nodes by type and order."


def placed_rows(rows: Sequence[Row], analysis: Analysis, label: str) -> Profile:
    by_kernel = {_kernel(row): row for row in _without_double_counts(rows)}
    placement = Placement(analysis, list(by_kernel), label)
    whole = [kernel for kernel, row in by_kernel.items() if _is_delegate(row)]
    inside = {kernel: row for kernel, row in by_kernel.items() if row.is_in_delegate}
    for kernel, row in list(by_kernel.items()):
        if kernel not in inside and not _is_delegate(row) and not _place_builtin(placement, kernel, row):
            placement.kernels = [each for each in placement.kernels if each is not kernel]
    for kernel in whole:
        _place_delegate(placement, kernel, by_kernel[kernel].outputs)
    if inside:
        _line_up(placement, inside)
    elif not whole and (absent := [node for node in placement.unclaimed() if node.op != "CALL_ONCE"]):
        raise placement.mismatch(f"it has no row for {len(absent):,} nodes, such as {absent[0].name!r}")
    notes = [_LINED_UP] * bool(inside) + [_MERGED] * any(row.calls > 1 for row in inside.values())
    return placement.profile("litert", notes)


def _is_delegate(row: Row) -> bool:
    return not row.is_in_delegate and re.search("delegate|^DISPATCH_OP", row.type, re.IGNORECASE) is not None


def _kernel(row: Row) -> Kernel:
    provider = _CPU
    if row.is_in_delegate:
        provider = _XNNPACK if re.search(r"\(N[A-Z]*[,)]|Elementwise", row.type) else "delegate"
    elif _is_delegate(row):
        provider = re.sub(r"^TfLite|Delegate(V\d)?$", "", row.type.split("/")[0]).upper() or "delegate"
    return Kernel(f"{row.type}:{row.index}" if row.index >= 0 else row.type, row.type, row.seconds, provider)


def _without_double_counts(rows: Sequence[Row]) -> list[Row]:
    """Some versions list both a delegate and its operators. XNNPACK's can be placed, and other delegates' cannot."""
    inner = {_kernel(row).provider for row in rows if row.is_in_delegate}
    has_other = any(_is_delegate(row) and _kernel(row).provider != _XNNPACK for row in rows)

    def is_double(row: Row) -> bool:
        provider = _kernel(row).provider
        if row.is_in_delegate:
            return provider != _XNNPACK and has_other
        return provider == _XNNPACK and _XNNPACK in inner

    return [row for row in rows if not is_double(row)]


def _place_builtin(placement: Placement, kernel: Kernel, row: Row) -> bool:
    """Whether the row is one of this graph's."""
    if row.index < 0 and row.outputs is None:
        return True
    nodes = placement.nodes
    numbered = nodes[row.index] if 0 <= row.index < len(nodes) else None
    named = next(iter(_writers(placement, row.outputs)), None)
    op = row.type.split("/")[0]
    for node in (numbered, named):
        if node and node.op == op and node not in placement.owners and _has_outputs(node, row.outputs):
            placement.claim(kernel, node)
            return True
    if row.outputs is None and any(node.op in _CONTROL_FLOW for node in nodes):
        # LiteRT's summary mixes in the rows of subgraphs, whose time their caller already has.
        return False
    written = f" that writes {row.outputs!r}" if row.outputs else ""
    raise placement.mismatch(f"its op {row.index} is a {op}{written}, and the net has no such node")


def _as_printed(name: str) -> str:
    """The CSV has tabs for commas."""
    return re.sub(r"[,\s]+", " ", name)


def _has_outputs(node: Node, printed: str | None) -> bool:
    """A tensor whose name is empty or repeated in the file has its index added in the net."""
    if printed is None or not printed.replace("Unknown", "").strip(", \t"):
        return True
    first = _as_printed(node.outputs[0] if node.outputs else "")
    return any(f"{_as_printed(printed)} ".startswith(f"{name} ") for name in (first, re.sub(r"_\d+$", "", first)))


def _writers(placement: Placement, printed: str | None) -> list[Node]:
    if printed in placement.writers:
        return [placement.writers[printed]]
    names = re.split(r"[,\t] ", printed or "")
    return [placement.writers[name] for name in names if name in placement.writers]


def _place_delegate(placement: Placement, kernel: Kernel, outputs: str | None) -> None:
    """It ran what leads to its outputs, back to what earlier kernels ran."""
    front = _writers(placement, outputs)
    if outputs and not front and outputs.replace("Unknown", "").strip(", \t"):
        raise placement.mismatch(f"its {kernel.op} writes {outputs!r}, and the net has no such tensor")
    front = front or next(iter(placement.partitions()), [])
    while front:
        if (node := front.pop()) not in placement.owners:
            placement.claim(kernel, node)
            front += placement.sources[node]


def _ops_of(operator: str) -> set[str]:
    key = re.sub(r"[ _]\d+\b.*| ?\(.*", "", operator).strip().upper().replace(" ", "_").removesuffix("_2D")
    return {key, f"{key}_2D", *_OPERATORS.get(key, "").split()}


def _line_up(placement: Placement, rows: dict[Kernel, Row]) -> None:
    parts = placement.partitions()
    nodes, turns = [node for part in parts for node in part], _in_turn(rows, parts, placement.analysis)
    ops = [_ops_of(kernel.op) for kernel in turns]
    ours, theirs = sum(node.op in _HEAVY for node in nodes), sum(bool(each & _HEAVY) for each in ops)
    is_xnnpack = all(kernel.provider == _XNNPACK for kernel in rows)
    pairs = _common_order(ops, nodes)
    matched = sum(nodes[column].op in _HEAVY for _, column in pairs)
    expected = sum(row.calls for row in rows.values() if _ops_of(row.type) & _HEAVY)
    has_bodies = any(node.op in _CONTROL_FLOW for node in placement.nodes)
    if is_xnnpack and not has_bodies and (expected != ours or matched < 0.9 * min(ours, theirs)):
        raise placement.mismatch(
            f"its delegate ran {expected:,} convolutions and products, which do not line up with the net's {ours:,}"
        )
    for row, column in pairs:
        placement.claim(turns[row], nodes[column])
    for kernel, source in rows.items():
        kernel.is_placed = source.calls == 1
    # It quantises, packs or flattens the input of a product in an operator of its own.
    for kernel, following in pairwise(turns):
        is_preparation = re.match("Convert|Pack|Static Reshape", kernel.op) and _ops_of(following.op) & _HEAVY
        if is_preparation and not kernel.nodes and following.nodes and kernel.is_placed and following.is_placed:
            kernel.host = following
    # A concatenation or a split takes a copy for each of its parts, and an op's own activation may run apart.
    for earlier, kernel in pairwise(turns):
        host = earlier.host or earlier
        is_part = host.nodes and host.nodes[0].op in ("CONCATENATION", "SPLIT") and host.op == kernel.op
        is_activation = host.nodes and kernel.op.startswith("Clamp")
        if (is_part or is_activation) and not kernel.nodes and kernel.is_placed and host.is_placed:
            kernel.host = host
    placement.fuse_into_readers(lambda kernel, node: kernel in rows and node.op == "PAD")
    placement.fuse_into_writers(lambda kernel, node: kernel in rows and node.op not in _HEAVY)
    placement.fuse_into_readers(lambda kernel, node: kernel in rows and node.op not in _HEAVY)


def _in_turn(rows: dict[Kernel, Row], parts: Sequence[Sequence[Node]], analysis: Analysis) -> list[Kernel]:
    """Each partition counts from 0. An operator of an earlier row's type and number was added to that row.

    A whole partition may hide so, and some versions then print the last rows early and in reverse. So each partition
    is followed along its nodes, and takes for each number the row that fits.
    """
    if all(row.calls == 1 for row in rows.values()):
        return list(rows)
    left, ops = {kernel: row.calls for kernel, row in rows.items()}, {kernel: _ops_of(kernel.op) for kernel in rows}
    numbered = defaultdict(list)
    for kernel, row in rows.items():
        numbered[row.index].append(kernel)
    turns: list[Kernel] = []
    for part in parts:
        ahead = list(part)
        for index in sorted(numbered):
            options = [kernel for kernel in numbered[index] if left[kernel]]
            # Light nodes may be fused away, but a convolution or a product is never passed over.
            heavy = next((at for at, node in enumerate(ahead) if node.op in _HEAVY), None)
            reach = ahead if heavy is None else ahead[: heavy + 1]
            if fits := [(at, each) for at, node in enumerate(reach) for each in options if node.op in ops[each]]:
                at, kernel = min(fits, key=lambda fit: (fit[0], not _is_its_method(fit[1], reach[fit[0]], analysis)))
                del ahead[: at + 1]
            elif serving := [each for each in options if not ops[each] & _HEAVY and _serves(each, turns, heavy)]:
                kernel = serving[0]
            elif heavy is None:
                break
            else:
                continue
            left[kernel] -= 1
            turns.append(kernel)
    return turns + [kernel for kernel, row in rows.items() if left[kernel] == row.calls]


def _serves(kernel: Kernel, turns: Sequence[Kernel], heavy: int | None) -> bool:
    """Whether an operator that is no node's may come next. After the last product, only another part of a copy may."""
    return heavy is not None or (kernel.op.startswith("Copy") and [each.op for each in turns[-1:]] == [kernel.op])


def _is_its_method(kernel: Kernel, node: Node, analysis: Analysis) -> bool:
    """XNNPACK's usual one for such a convolution: a pointwise one is a plain product."""
    if node.op != "CONV_2D":
        return kernel.op.endswith("DWConv") == (node.op == "DEPTHWISE_CONV_2D")
    weight = analysis.tensors.get("".join(node.inputs[1:2]))
    is_pointwise = weight is not None and (weight.shape or ())[1:3] == (1, 1)
    return kernel.op.endswith(" GEMM" if is_pointwise else " IGEMM")


def _common_order(ops: Sequence[set[str]], nodes: Sequence[Node]) -> list[tuple[int, int]]:
    """The longest common subsequence, in which a convolution or a product outweighs a few other ops."""
    weights = np.array([8 if node.op in _HEAVY else 1 for node in nodes], np.int32)
    best = np.zeros((len(ops) + 1, len(nodes) + 1), np.int32)
    for row, allowed in enumerate(ops):
        gains = weights * np.array([node.op in allowed for node in nodes], bool)
        best[row + 1, 1:] = np.maximum.accumulate(np.maximum(best[row, 1:], best[row, :-1] + gains))
    pairs, row, column = [], len(ops), len(nodes)
    while row and column:
        if best[row, column] == best[row, column - 1]:
            column -= 1
        elif best[row, column] == best[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    return pairs[::-1]
