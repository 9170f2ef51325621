"""Finding the user's nodes in the kernels that ONNX Runtime's optimiser left.

A kernel is recognised by its name, else by its op, its shapes and its turn. Nodes without a kernel were fused.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from opscope_engine.analysis.profiles.placement import Kernel, Placement
from opscope_engine.graph import Node
from opscope_engine.graph.structure import subgraphs
from opscope_engine.tensors import Shape

_KINDS = {
    "Conv": "Conv FusedConv NhwcFusedConv NhwcConv QLinearConv ConvInteger",
    "MatMul": "MatMul Gemm FusedGemm FusedMatMul QGemm QLinearMatMul MatMulInteger MatMulIntegerToFloat "
    "DynamicQuantizeMatMul MatMulNBits MatMulBnb4",
    "Resize": "Resize Upsample",
    "Reshape": "Reshape Flatten Squeeze Unsqueeze",
}
_KIND_OF = {op: kind for kind, ops in _KINDS.items() for op in ops.split()}
_HEAVY = ("Conv", "MatMul", "ConvTranspose", "LSTM", "GRU")
_MADE_FROM = {
    "Split": "Slice Gather",
    "SpaceToDepth": "Concat",
    "Gelu": "Mul",
    "BiasGelu": "Mul Gelu",
    "FastGelu": "Mul Gelu",
    "QuickGelu": "Mul",
    "LayerNormalization": "Add",
    "SimplifiedLayerNormalization": "Mul",
    "SkipLayerNormalization": "LayerNormalization Add",
    "EmbedLayerNormalization": "LayerNormalization Add",
    "BiasSoftmax": "Softmax",
    "Attention": "Reshape",
}
"""The last node of what a fused op stands for."""
_EPILOGUE = (
    *("Add", "Mul", "Div", "Sum", "BatchNormalization", "Cast"),
    *("Relu", "Clip", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"),
)
_BEFORE, _AFTER = ("ReorderInput", "MemcpyFromHost"), ("ReorderOutput", "MemcpyToHost")
_INSERTED = (*_BEFORE, *_AFTER, "Transpose", "Cast", "Reshape", "QuantizeLinear", "DequantizeLinear")
_NCHWC = re.compile(r"(.*?)(_bn|_mul)?_nchwc(?:_token_\d+)?")
_DECORATION = re.compile(r"^fused |(?:_token_\d+|/\w*(?:Fusion|Transformer)\w*/?|/duplicated|_new_reshape|_quant)$")
_QUANTISED = re.compile("Quantize|QLinear|QGemm|Integer|NBits")
_MOST_PADDING = 16
"""The blocked layout rounds channels up to the width of a vector."""
_LONGEST_FUSION = 6
_STRAY_SHARE = 0.1


def place(placement: Placement) -> None:
    """It raises if the kernels are another model's."""
    _place_by_name(placement)
    _place_by_shape(placement)
    _place_partitions(placement)
    _place_inserted(placement)
    _check(placement)
    placement.fuse_into_writers(_is_epilogue)
    placement.fuse_into_readers(_is_prologue)
    placement.fuse_into_writers(lambda kernel, node: _is_fusion(kernel) and _kind(node.op) not in _HEAVY)


def _kind(op: str) -> str:
    return _KIND_OF.get(op) or re.sub("^(QLinear|Nhwc|DynamicQuantize(?=LSTM))", "", op)


def _is_fusion(kernel: Kernel) -> bool:
    return kernel.op != kernel.nodes[0].op


def _is_epilogue(kernel: Kernel, node: Node) -> bool:
    if node.op == "QuantizeLinear":
        return True
    if node.op == "Add" and _kind(kernel.op) == "MatMul" and any(each.op == "Add" for each in kernel.nodes):
        # A product takes one addend. The residual after its bias is the next normalisation's.
        return False
    is_product = _kind(kernel.op) in _HEAVY and (kernel.op in ("Conv", "Gemm") or _is_fusion(kernel))
    return node.op in _EPILOGUE and (is_product or kernel.op.startswith("QLinear"))


def _is_prologue(kernel: Kernel, node: Node) -> bool:
    if _kind(node.op) in _HEAVY:
        return "Attention" in kernel.op
    return _is_fusion(kernel) or node.op in ("Pad", "DequantizeLinear") or _kind(node.op) == "Reshape" == kernel.op


def _fits(placement: Placement, kernel: Kernel, node: Node) -> bool:
    """Whether their first outputs can be one tensor, and for a convolution their first inputs too."""
    pairs = [(kernel.outputs, node.outputs), (kernel.inputs if _kind(node.op) == "Conv" else (), node.inputs)]
    for shapes, names in pairs:
        info = placement.analysis.tensors.get(names[0]) if names else None
        if shapes and info and info.shape is not None and not _is_shape(shapes[0], info.shape, kernel):
            return False
    return True


def _is_shape(got: tuple[int, ...], shape: Shape, kernel: Kernel) -> bool:
    if len(got) != len(shape):
        # A MatMul of any rank becomes a Gemm between two reshapes.
        return kernel.op.endswith("Gemm") and bool(got and shape) and shape[-1] in (got[-1], None)
    if agrees(got, shape) or (len(got) > 2 and agrees((got[0], got[-1], *got[1:-1]), shape)):
        return True
    if len(got) != 4 or not isinstance(shape[1], int) or "nchwc" not in kernel.name:
        return False
    is_padded = got[1] % 4 == 0 and 0 <= got[1] - shape[1] < _MOST_PADDING
    return is_padded and agrees((got[0], shape[1], *got[2:]), shape)


def agrees(got: Sequence[int], shape: Shape) -> bool:
    return len(got) == len(shape) and all(a == b or not isinstance(b, int) for a, b in zip(got, shape, strict=True))


def _place_by_name(placement: Placement) -> None:
    by_name = {node.name: node for node in placement.nodes}
    inner = {name: node for node in placement.nodes for name in _inner_names(node)}
    derived = []
    for kernel in placement.kernels:
        node = by_name.get(kernel.name)
        # A node without a name is called after its op and its place in the file.
        if node is None and kernel.name == f"{kernel.op}_{kernel.index}" and 0 <= kernel.index < len(placement.nodes):
            node = placement.nodes[kernel.index]
            node = node if _kind(node.op) == _kind(kernel.op) else None
        # The optimiser moves transposes, so the nodes around them get other shapes.
        is_heavy = _kind(kernel.op) in _HEAVY
        if node and _kind(node.op) == _kind(kernel.op) and (not is_heavy or _fits(placement, kernel, node)):
            placement.claim(kernel, node)
        else:
            derived.append(kernel)
    for kernel in sorted(derived, key=lambda kernel: kernel.op in _INSERTED):
        if node := _origin(placement, kernel, by_name):
            placement.claim(kernel, node)
        elif node := inner.get(re.sub("^(_if_(then|else)_branch_)+", "", kernel.name)):
            # An If with a constant condition is replaced by its branch.
            placement.claim(kernel, node)
        elif len(calls := [node for node in placement.nodes if kernel.name.startswith(f"_inlfunc_{node.op}_")]) == 1:
            placement.claim(kernel, calls[0])


def _inner_names(node: Node) -> Iterator[str]:
    for body in subgraphs(node).values():
        for each in body.nodes:
            yield each.name
            yield from _inner_names(each)


def _origin(placement: Placement, kernel: Kernel, by_name: Mapping[str, Node]) -> Node | None:
    """The node that a kernel with a derived name was made from."""
    if blocked := _NCHWC.fullmatch(kernel.name):
        node = placement.writers.get(blocked[1])
        if blocked[2] and node and node.op in ("BatchNormalization", "Mul"):
            return node
        node = placement.writers.get(blocked[1] + (blocked[2] or "")) or node
    else:
        name = kernel.name
        while name not in by_name and (shorter := _DECORATION.sub("", name)) != name:
            name = shorter
        node = by_name.get(name)
        if node and _kind(kernel.op) not in _HEAVY:
            is_same = _kind(node.op) == _kind(kernel.op)
            return node if is_same or kernel.op in _MADE_FROM or "Fusion" in kernel.name else None
    # The name may be that of the last of the fused nodes.
    front = [node] if node else []
    for _ in range(_LONGEST_FUSION):
        for each in front:
            if _kind(each.op) == _kind(kernel.op) and each not in placement.owners and _fits(placement, kernel, each):
                return each
        light = [each for each in front if each not in placement.owners and _kind(each.op) not in _HEAVY]
        front = [source for each in light for source in placement.sources[each]]
    return None


def _place_by_shape(placement: Placement) -> None:
    """From the last kernel back. The run is depth-first, so of equal nodes it is the one that is read soonest."""
    by_kind = defaultdict(list)
    for node in placement.nodes:
        by_kind[_kind(node.op)].append(node)
    for kernel in reversed(placement.kernels):
        if kernel.nodes or kernel.host:
            continue
        turn, kinds = placement.turns[kernel], [_kind(kernel.op), *_MADE_FROM.get(kernel.op, "").split()]
        ranked = []
        for node in (node for kind in kinds for node in by_kind[kind]):
            if node in placement.owners or node in placement.folded or not _fits(placement, kernel, node):
                continue
            before = [when for when, _ in _nearest(placement, node, placement.sources)]
            after = min(_nearest(placement, node, placement.readers), default=(len(placement.kernels), 0))
            if max(before, default=-1) < turn < after[0]:
                ranked.append((after, node))
        if ranked:
            placement.claim(kernel, min(ranked, key=lambda pair: pair[0])[1])


def _nearest(placement: Placement, node: Node, links: Mapping[Node, list[Node]]) -> Iterator[tuple[int, int]]:
    """The turn and distance of each placed node that is reached over nodes that may have been fused."""
    front, seen, distance = [node], {node}, 0
    while front:
        distance += 1
        front = list(dict.fromkeys(each for near in front for each in links[near] if each not in seen))
        seen.update(front)
        yield from ((placement.turns[placement.owners[each]], distance) for each in front if each in placement.owners)
        front = [each for each in front if each not in placement.owners and _kind(each.op) not in _HEAVY]


def _is_partition(kernel: Kernel) -> bool:
    """A provider that compiles gives each part of the graph an op of its own, with a hash in its name."""
    return kernel.provider != "CPU" and re.search(r"\d{6}|Subgraph|EPContext", kernel.op) is not None


def _place_partitions(placement: Placement) -> None:
    compiled = [kernel for kernel in placement.kernels if _is_partition(kernel) and not kernel.nodes]
    parts = placement.partitions() if compiled else []
    if len(parts) == len(compiled):
        for kernel, nodes in zip(compiled, parts, strict=True):
            for node in nodes:
                placement.claim(kernel, node)


def _place_inserted(placement: Placement) -> None:
    """A change of layout, type or device counts for the kernel that needed it, found by the shape between them."""
    kernels = placement.kernels
    for turn, kernel in enumerate(kernels):
        # Slices that became a SpaceToDepth need its channels in their own order.
        if kernel.op == "Gather" and not kernel.nodes and turn and kernels[turn - 1].op == "SpaceToDepth":
            kernel.host = kernels[turn - 1].host or kernels[turn - 1]
        if kernel.nodes or kernel.host or kernel.op not in _INSERTED or not (kernel.inputs and kernel.outputs):
            continue
        writer = next((each for each in kernels[:turn][::-1] if each.nodes and kernel.inputs[0] in each.outputs), None)
        reader = next((each for each in kernels[turn + 1 :] if each.nodes and kernel.outputs[0] in each.inputs), None)
        is_for_reader = kernel.op in _BEFORE or (kernel.op not in _AFTER and reader and _kind(reader.op) in _HEAVY)
        kernel.host = reader if is_for_reader else writer if kernel.op in _AFTER else writer or reader


def _check(placement: Placement) -> None:
    kernels = [kernel for kernel in placement.kernels if kernel.op not in _INSERTED and not _is_partition(kernel)]
    kernels = [kernel for kernel in kernels if not kernel.name.startswith("_inlfunc_")]
    heavy = [kernel for kernel in kernels if _kind(kernel.op) in _HEAVY]
    for group, most, noun in ((heavy, _STRAY_SHARE, "products and convolutions"), (kernels, 0.3, "kernels")):
        stray = [kernel for kernel in group if not kernel.nodes and not kernel.host]
        if len(stray) > most * len(group):
            first = f"{stray[0].name!r} ({stray[0].op})"
            raise placement.mismatch(f"{len(stray):,} of its {len(group):,} {noun} fit no node, such as {first}")
    known = [kernel for kernel in kernels if kernel.nodes and kernel.op == kernel.nodes[0].op and kernel.outputs]
    odd = [kernel for kernel in known if not _fits(placement, kernel, kernel.nodes[0])]
    if len(odd) > len(known) / 2:
        raise placement.mismatch(f"{odd[0].name!r} gives the shape {list(odd[0].outputs[0])} there, and not here")
    if any(_is_partition(kernel) or "Attention" in kernel.op for kernel in placement.kernels):
        return
    live = placement.needed()
    needed = [node for node in placement.nodes if node in live and node not in placement.folded]
    products = [node for node in needed if _kind(node.op) in _HEAVY]
    absent = [node for node in products if node not in placement.owners]
    if len(absent) > _STRAY_SHARE * len(products):
        raise placement.mismatch(f"it has no kernel for {len(absent):,} nodes, such as {absent[0].name!r}")
    quantiser = next((node for node in needed if node.op.endswith("QuantizeLinear")), None)
    if quantiser and not any(_QUANTISED.search(kernel.op) for kernel in placement.kernels):
        raise placement.mismatch(f"the net is quantised, as at {quantiser.name!r}, and the profiled one is not")
    integer = next((kernel for kernel in kernels if _QUANTISED.search(kernel.op) and not kernel.host), None)
    if integer and not any(_QUANTISED.search(node.op) or subgraphs(node) for node in placement.nodes):
        raise placement.mismatch(f"it has the quantised op {integer.op}, and the net has none")
