"""Whether a net's pictures are NCHW or NHWC, as the ops around them tell."""

from weakref import WeakKeyDictionary

from opscope_engine.graph import Analysis, Node

_PICTURE_FAMILIES = ("Convolution", "Pooling")
_KEEPING_FAMILIES = ("UnaryOp", "BinaryOp", "Quantization", "Normalization", "Signal", "Movement", "Reduction")
_REORDERING_OPS = ("transpose", "permute", "converttensor")
_LAYOUT_ATTRIBUTES = ("dataLayout", "inputFormat", "data_format")

_KNOWN: WeakKeyDictionary[Analysis, dict[str, str]] = WeakKeyDictionary()


def layout_of(graph: Analysis, tensor: str) -> str | None:
    """For a tensor of four axes: "NCHW", "NHWC", or `None` if no op tells."""
    if graph not in _KNOWN:
        _KNOWN[graph] = _layouts(graph)
    return _KNOWN[graph].get(tensor)


def _layouts(graph: Analysis) -> dict[str, str]:
    def pictures(names: tuple[str, ...]) -> list[str]:
        return [name for name in names if name in graph.tensors and len(graph.tensors[name].shape or ()) == 4]

    layouts: dict[str, str] = {}
    keeping = []
    for node in graph.net.nodes:
        family = graph.families[node.name]
        if family in _PICTURE_FAMILIES:
            # MNN's filters are OIHW in either layout.
            read = node.inputs[:1] if node.domain == "mnn" else node.inputs
            layouts |= dict.fromkeys(pictures(read + node.outputs), _layout_for(node))
        elif family in _KEEPING_FAMILIES and not node.op.lower().startswith(_REORDERING_OPS):
            keeping.append(pictures(node.inputs + node.outputs))
    for names in (*keeping, *reversed(keeping)):
        if layout := next((layouts[name] for name in names if name in layouts), None):
            layouts.update({name: layout for name in names if name not in layouts})
    return layouts


def _layout_for(node: Node) -> str:
    is_last = node.domain == "tflite" or any(node.attrs.get(name) == "NHWC" for name in _LAYOUT_ATTRIBUTES)
    return "NHWC" if is_last else "NCHW"
