"""A quantised net as a float net and the roundings that are done to it, whatever its format."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from opscope_engine.analysis.quantisation.grids import Grid, Rounding
from opscope_engine.graph import Net, Node
from opscope_engine.graph.surgery import reads
from opscope_engine.tensors import Array

QDQ, TFLITE, ONNX = "qdq", "tflite", "onnx"
"""The forms that can be written back. The last is ONNX with no fixed activation scales: dynamic, 4-bit, float16."""

MNN = "MNN"

_CHANNEL_AXES = {"Conv": 0, "CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0, "TRANSPOSE_CONV": 0}
_OTHER_PRODUCTS = {
    *("MatMul", "Gemm", "ConvTranspose", "BATCH_MATMUL", "Convolution", "ConvolutionDepthwise", "Deconvolution"),
    *("Convolution2d", "DepthwiseConvolution2d", "FullyConnected"),
}


@dataclass(frozen=True, eq=False)
class Activation:
    """A tensor that the file rounds."""

    rounding: Rounding
    nodes: tuple[str, ...] = ()
    """The file's nodes that only round it, or turn it back."""
    written_as: Grid | None = None
    """Where its integers are written with one scale and read with another, the first."""
    bounds: tuple[float, float] | None = None
    """Those of an activation function that the quantiser dropped, since the grid clips there anyway."""
    is_fixed: bool = False
    """Whether its grid is part of the net's interface, or prescribed by its op."""


@dataclass(frozen=True, eq=False)
class Weight:
    """A constant that the file has rounded. `grid` and `stored` are known if it is plain integers."""

    rounded: Array
    grid: Grid | None = None
    stored: Array | None = None
    nodes: tuple[str, ...] = ()
    exact: Array | None = None
    """The original's, if it was found there."""
    source: str = ""
    """Its name in the original."""
    added: Array | None = None
    """For a bias whose stated scale is not the product of its layer's two: what an integer kernel makes of it."""
    holders: tuple[str, ...] = ()
    """For MatMulInteger: the file's constants that hold its integers, scale and zero point."""

    @property
    def best(self) -> Array:
        return self.rounded if self.exact is None else self.exact

    @property
    def is_bias(self) -> bool:
        return self.grid is not None and self.grid.bits >= 32


@dataclass(frozen=True, eq=False)
class Model:
    file: Net
    net: Net
    """In float32 throughout, with the rounded weights. Its nodes have the names that they have in the file."""
    activations: Mapping[str, Activation]
    weights: Mapping[str, Weight]
    form: str
    """One of those above, or else what to call it in a refusal."""
    absorbed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a node, the file's further nodes that it stands for."""
    copies: frozenset[str] = frozenset()
    """The nodes that pass integers on as they are, so that both sides need one grid."""

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.name: node for node in self.net.nodes}

    @cached_property
    def writers(self) -> dict[str, Node]:
        return {name: node for node in self.net.nodes for name in node.outputs if name}

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.net.nodes:
            for name in dict.fromkeys(reads(node)):
                found[name].append(node)
        return found

    @cached_property
    def products(self) -> dict[str, Node]:
        """The convolutions and matrix products that have weights."""
        return {
            node.name: node
            for node in self.net.nodes
            if node.op in (*_CHANNEL_AXES, *_OTHER_PRODUCTS) and any(n in self.net.constants for n in node.inputs[:2])
        }

    @cached_property
    def quantisers(self) -> dict[str, tuple[str, ...]]:
        """The activations that must share a grid, under the name of the first."""
        groups = {name: [name] for name in self.activations}
        for node in self.net.nodes:
            for result in (name for name in node.outputs if name in groups):
                for source in (name for name in node.inputs if name in groups):
                    if groups[source] is not groups[result] and self._ties(node, source, result):
                        joined = groups[source] + groups[result]
                        groups.update(dict.fromkeys(joined, joined))
        order = {name: position for position, name in enumerate((*self.net.inputs, *self.writers))}
        ordered = (tuple(sorted(groups[name], key=order.__getitem__)) for name in order if name in groups)
        return {group[0]: group for group in ordered}

    @cached_property
    def quantiser_of(self) -> dict[str, str]:
        return {name: first for first, group in self.quantisers.items() for name in group}

    def weights_of(self, node: Node) -> list[str]:
        return [name for name in dict.fromkeys(node.inputs) if name in self.weights]

    def bias_of(self, node: Node) -> str | None:
        return next((name for name in node.inputs[2:] if name in self.weights and self.weights[name].is_bias), None)

    def channel_axis(self, node: Node) -> int | None:
        """The axis of a product's second input along which its output channels lie."""
        if node.name not in self.products or node.inputs[1] not in self.net.constants:
            return None
        if node.op in ("Gemm", "MatMul") and not node.domain and self.net.constants[node.inputs[1]].ndim == 2:
            return 0 if node.attrs.get("transB") else 1
        return _CHANNEL_AXES.get(node.op)

    def _ties(self, node: Node, source: str, result: str) -> bool:
        grid = self.activations[source].rounding
        is_same = isinstance(grid, Grid) and grid.same(self.activations[result].rounding)
        return node.name in self.copies or (is_same and not self.weights_of(node))


def data_input(node: Node) -> str:
    """What a product multiplies its weights with."""
    return node.inputs[2 if node.op == "TRANSPOSE_CONV" else 0]
