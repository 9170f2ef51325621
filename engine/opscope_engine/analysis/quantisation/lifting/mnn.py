"""The roundings of MNN's two forms of int8: plain ops with `int8Range`, and the older ops on int8 tensors."""

from dataclasses import replace

import numpy as np

from opscope_engine.analysis.quantisation.grids import Grid, grid_of
from opscope_engine.analysis.quantisation.lifting.operators import Rewritten, refusal
from opscope_engine.analysis.quantisation.lifting.originals import float_constants, layouts
from opscope_engine.analysis.quantisation.lifting.qdq import FLOAT, assembled, live
from opscope_engine.analysis.quantisation.model import MNN, Activation, Model, Weight
from opscope_engine.analysis.quantisation.samples import not_the_same
from opscope_engine.formats.mnn.steps import HANDING_ON
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import names_in_use, parts_of
from opscope_engine.tensors import Array

_INT8 = np.dtype(np.int8)
_FLOAT_OPS = {"ConvInt8": "Convolution", "DepthwiseConvInt8": "ConvolutionDepthwise"}
_INT8_ATTRS = {
    "int8Range",
    "zeroPoint",
    "outputZeroPoint",
    "clampMin",
    "clampMax",
    "outputDataType",
    "scaleIn",
    "scaleOut",
}

_ALIKE = 0.95
"""The least cosine between a filter's integers and the original's weights, for the median filter."""


def lift_mnn(net: Net, original: Net) -> Model:
    lifter = _Lifter(net, original)
    for node in net.nodes:
        lifter.add(node)
    found = lifter.found
    nodes = live(found.nodes, parts_of(net).outputs)
    lifted = assembled(net, nodes, found.constants, found.activations)
    present = {name for node in nodes for name in node.outputs}
    activations = {name: each for name, each in found.activations.items() if name in present}
    weights = {name: each for name, each in found.weights.items() if name in lifted.constants}
    return Model(net, lifted, activations, weights, MNN, copies=frozenset(lifter.copies))


class _Lifter:
    def __init__(self, net: Net, original: Net) -> None:
        self._net, self._originals = net, [array for _, array in float_constants(original)]
        self.found = Rewritten(dict(net.constants), names_in_use(net) | {node.name for node in net.nodes})
        self.copies: set[str] = set()
        self._grids: dict[str, Grid] = {}
        self._as_read: dict[str, str] = {}

    def add(self, node: Node) -> None:
        if node.op == "FloatToInt8":
            self._round(node.outputs[0], self._of_conversion(node))
            node = Node(node.name, "Identity", node.inputs[:1], node.outputs)
        elif node.op == "Int8ToFloat":
            node = self._dequantised(node)
        elif node.op in _FLOAT_OPS:
            node = self._convolution(node)
        elif "int8Range" in node.attrs:
            node = replace(_in_float(node), inputs=tuple(map(self._read, node.inputs)))
            if grid := self._stated(node.outputs[0]):
                self._round(node.outputs[0], replace(grid, clamp=self._clamp(node.name)))
        else:
            self._pass_on(node)
        self.found.nodes.append(node)

    def _clamp(self, name: str) -> tuple[int, int]:
        attrs = next(node.attrs for node in self._net.nodes if node.name == name)
        least, most = attrs.get("int8Range") or (attrs.get("clampMin", -128), attrs.get("clampMax", 127))
        return least, most

    def _round(self, name: str, grid: Grid) -> None:
        self._grids[name], self.found.activations[name] = grid, Activation(grid)

    def _stated(self, name: str) -> Grid | None:
        stated = self._net.tensors[name].quantization if name in self._net.tensors else None
        return grid_of(stated.scale, stated.zero_point, _INT8) if stated and name not in self._net.constants else None

    def _read(self, name: str) -> str:
        """An int8 op rounds what a float op has written, and float ops still read that unrounded."""
        if name not in self._grids and name not in self._as_read and (grid := self._stated(name)):
            self._as_read[name] = rounded = self.found.fresh(f"{name}/int8")
            self.found.nodes.append(Node(rounded, "Identity", (name,), (rounded,)))
            self._round(rounded, grid)
        return self._as_read.get(name, name)

    def _pass_on(self, node: Node) -> None:
        grid = self._grids.get(next(iter(node.inputs), ""))
        for name in filter(None, node.outputs):
            is_int8 = self._net.tensors[name].dtype == _INT8
            if grid and is_int8 and grid.axis is not None and node.op not in ("Pooling", "ReLU", "ConvertTensor"):
                raise refusal(node, "it moves int8 channels that each have their own scale")
            if grid and (is_int8 or (node.op in HANDING_ON and (stated := self._stated(name)) and grid.same(stated))):
                self._round(name, grid)
                self.copies.add(node.name)

    def _of_conversion(self, node: Node) -> Grid:
        """The grid that a FloatToInt8 writes, or an Int8ToFloat reads."""
        factors, shape = self._net.constants.get(node.inputs[1]), self._net.tensors[node.inputs[0]].shape or ()
        if factors is None or not (factors > 0).any():
            raise refusal(node, "it has no constant, positive scale")
        axis = len(shape) - 1 if node.attrs.get("inputFormat") == "NHWC" else 1
        # Old files round the number of scales up to a multiple of four, and give a dead channel 0.
        factors = factors.ravel()[: shape[axis] if len(shape) > 1 and isinstance(shape[axis], int) else None]
        factors = np.where(factors > 0, factors, factors.max())
        factors = factors if np.ptp(factors) else factors[:1]
        zero = np.rint(node.attrs.get("floatzeros") or node.attrs.get("zeroPoint", 0))
        grid = grid_of(1 / factors if node.op == "FloatToInt8" else factors, zero, _INT8, axis)
        return replace(grid, clamp=self._clamp(node.name))

    def _source(self, node: Node) -> Grid:
        if node.inputs[0] not in self._grids:
            raise refusal(node, f"no FloatToInt8 made the integers in {node.inputs[0]!r}")
        return self._grids[node.inputs[0]]

    def _dequantised(self, node: Node) -> Node:
        written, read = self._source(node), self._of_conversion(node)
        if not np.allclose(written.scale, read.scale, rtol=1e-3):
            self.found.activations[node.inputs[0]] = Activation(read, written_as=written)
        return Node(node.name, "Identity", node.inputs[:1], node.outputs)

    def _convolution(self, node: Node) -> Node:
        source, zero = self._source(node), node.attrs.get("outputZeroPoint", 0)
        if any(node.inputs[3:]):
            inputs, scale = self._real_weights(node, source)
        else:
            inputs, scale = node.inputs[1:3], np.asarray(node.attrs["scaleOut"])
        axis = -1 if node.attrs.get("inputFormat") == "NHWC" else 1
        self._round(node.outputs[0], replace(grid_of(scale, zero, _INT8, axis), clamp=self._clamp(node.name)))
        return replace(_in_float(node), op=_FLOAT_OPS[node.op], inputs=(node.inputs[0], *inputs))

    def _real_weights(self, node: Node, source: Grid) -> tuple[tuple[str, ...], Array]:
        """The names of the real weights and bias, and the scale of each channel of the result.

        The op computes `round((Σ stored × input + bias) × rescale)`, which states no scale for the result. Any scale
        describes the same integers, so this takes an Int8ToFloat's, or else the one that gives the original's weights.
        """
        if not {*node.inputs[1:]} <= self._net.constants.keys():
            raise refusal(node, "its weights are computed in the run")
        stored, bias, rescale = (self._net.constants[name].astype(np.float64) for name in node.inputs[1:])
        filters, depth = stored.shape[:2]
        steps = source.scale.reshape(-1, depth, 1, 1) if source.scale.size > 1 else source.scale.reshape(1, 1, 1, 1)
        unit = stored * rescale.reshape(-1, 1, 1, 1) / np.repeat(steps, filters // len(steps), 0)
        readers = [each for each in self._net.nodes if each.op == "Int8ToFloat" and each.inputs[0] in node.outputs]
        scale = self._of_conversion(readers[0]).scale if readers else self._fitted_scale(node, unit)
        # The bias holds both zero points.
        bias = (bias + node.attrs.get("zeroPoint", 0) * stored.sum((1, 2, 3))) * rescale
        real = unit * scale.reshape(-1, 1, 1, 1), (bias - node.attrs.get("outputZeroPoint", 0)) * scale
        pairs = zip(node.inputs[1:3], real, strict=True)
        names = (
            self.found.weight(self.found.fresh(f"{name}/real"), Weight(each.astype(FLOAT))) for name, each in pairs
        )
        return tuple(names), scale

    def _fitted_scale(self, node: Node, unit: Array) -> Array:
        """By least squares, for each filter: `scale × unit ≈ the original's weights`."""
        ours = unit.reshape(len(unit), -1)
        energy, best, scale = np.square(ours).sum(1), _ALIKE, None
        for weights in (each for array in self._originals for each in layouts(array, unit.shape)):
            theirs = weights.reshape(ours.shape).astype(np.float64)
            dots = (ours * theirs).sum(1)
            cosines = (dots / (np.sqrt(energy * np.square(theirs).sum(1)) + 1e-300))[energy > 0]
            if cosines.size and (cosine := float(np.median(cosines))) > best:
                best, scale = cosine, dots / (energy + 1e-300)
        if scale is None:
            raise not_the_same(f"the original has no weights like those of node {node.name!r}")
        return np.where(scale > 0, scale, np.median(scale[scale > 0]))


def _in_float(node: Node) -> Node:
    return replace(node, attrs={key: value for key, value in node.attrs.items() if key not in _INT8_ATTRS})
