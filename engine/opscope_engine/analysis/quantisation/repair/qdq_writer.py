"""A plan as an ONNX net of float ops between QuantizeLinear and DequantizeLinear."""

import math
from dataclasses import replace

import numpy as np

from opscope_engine.analysis.quantisation.grids import Grid, bias_grid
from opscope_engine.analysis.quantisation.lifting.originals import plain_name
from opscope_engine.analysis.quantisation.model import Model, Weight
from opscope_engine.analysis.quantisation.plan import Plan, constant, is_untouched, narrow, operand, read, written
from opscope_engine.analysis.quantisation.repair.assembly import Assembly
from opscope_engine.errors import UnsupportedError
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import captures, parts_of, reading
from opscope_engine.ops.registry import RUNTIME_DOMAIN
from opscope_engine.tensors import Array

_PER_CHANNEL_OPSET, _WIDE_OPSET, _CLIP_INPUTS_OPSET = 13, 21, 11


def write_qdq(model: Model, plan: Plan) -> Net:
    return _Writer(model, plan).written()


class _Writer:
    def __init__(self, model: Model, plan: Plan) -> None:
        self._model, self._plan, self._net = model, plan, Assembly(model)
        self._opset, self._outputs = model.file.opsets.get("", _WIDE_OPSET), parts_of(model.file).outputs
        self._real: dict[str, str] = {}
        """Where each of the model's tensors is, as real numbers."""
        self._narrowed: dict[str, str] = {}
        self._weights: dict[tuple[str, bool], str] = {}

    def written(self) -> Net:
        model, net = self._model, self._net
        net.constants |= {name: array for name, array in model.net.constants.items() if name not in model.weights}
        for name in (name for name in model.file.inputs if name in model.activations):
            self._real[name] = self._dequantised(name, self._narrow(name), model.activations[name].nodes)
        for node in model.net.nodes:
            self._write(node)
        net.declared = {name: info for name, info in net.declared.items() if name in self._outputs}
        return net.finished(
            {name: self._real[name] for name in self._outputs if name in self._real and name not in model.activations}
        )

    def _write(self, node: Node) -> None:
        model, net = self._model, self._net
        names = {name: self._input(node, name) for name in dict.fromkeys((*node.inputs, *captures(node))) if name}
        is_pair = node.op == "Identity" and any(
            node.name in model.activations[name].nodes
            for name in (*node.inputs, *node.outputs)
            if name in model.activations
        )
        if is_pair:
            results = [names[node.inputs[0]]]
        else:
            results = [
                net.fresh(f"{plain_name(name)}/float") if name in model.activations else name for name in node.outputs
            ]
            net.nodes.append(replace(reading(node, names), outputs=tuple(results)))
        for name, result in zip(node.outputs, results, strict=True):
            if name in model.activations:
                self._real[name] = self._rounded(name, result)
            elif is_pair:
                self._real[name] = result

    def _rounded(self, name: str, real: str) -> str:
        activation, grid = self._model.activations[name], written(self._model, self._plan, name)
        is_output = name in self._outputs
        if not isinstance(grid, Grid):
            real = self._clipped(real, *activation.bounds) if activation.bounds else real
            if is_output:
                self._quantised(real, self._narrow(name), name, ())
            return real
        first = activation.written_as if activation.written_as and grid is activation.rounding else grid
        self._quantised(real, first, name, activation.nodes[:1])
        return self._dequantised(name, grid, activation.nodes[1:])

    def _input(self, node: Node, name: str) -> str:
        model, plan = self._model, self._plan
        if name in model.weights:
            return self._bias(node, name) if model.weights[name].is_bias else self._weight(node, name)
        real, grid = self._real.get(name, name), written(model, plan, name)
        if read(model, plan, node, name):
            if name not in self._narrowed:
                self._quantised(real, self._narrow(name), stored := self._net.fresh(f"{plain_name(name)}/narrow"), ())
                self._narrowed[name] = self._dequantised(stored, self._narrow(name), ())
            return self._narrowed[name]
        if node.name in plan.floats and node.op in ("Conv", "ConvTranspose", "Gemm") and isinstance(grid, Grid):
            # This changes no value. Without it, ONNX Runtime rounds float weights that it finds between two quantisers.
            return self._clipped(real, *grid.range)
        return real

    def _weight(self, node: Node, name: str) -> str:
        weight, is_float = self._plan.weights.get(name) or self._model.weights[name], node.name in self._plan.floats
        if (name, is_float) not in self._weights:
            self._weights[name, is_float] = (
                self._float(name, weight.best) if is_float else self._as_stored(name, weight)
            )
        return self._weights[name, is_float]

    def _bias(self, node: Node, name: str) -> str:
        model, plan = self._model, self._plan
        if is_untouched(model, plan, node):
            return self._as_stored(name, model.weights[name])
        values, source = constant(model, plan, node, name), operand(model, plan, node)
        kernel = plan.weights.get(node.inputs[1]) or model.weights.get(node.inputs[1])
        if (
            node.name in plan.floats
            or node.name not in model.products
            or not (isinstance(source, Grid) and kernel and kernel.grid)
        ):
            return self._float(name, values)
        grid = bias_grid(source, kernel.grid, np.dtype(np.int32))
        grid = grid if grid.axis is None else replace(grid, axis=values.ndim - 1)
        return self._as_stored(name, replace(model.weights[name], grid=grid, stored=grid.stored(values)))

    def _as_stored(self, name: str, weight: Weight) -> str:
        if weight.grid is None or weight.stored is None:
            raise UnsupportedError(
                f"{name!r} is quantised by blocks among fixed activations, which cannot be written back"
            )
        return self._dequantised(
            self._net.constant(f"{plain_name(name)}_quantized", weight.stored), weight.grid, weight.nodes
        )

    def _float(self, name: str, values: Array) -> str:
        return self._net.constant(plain_name(name), values)

    def _narrow(self, name: str) -> Grid:
        grid = narrow(self._model, self._plan, name)
        assert isinstance(grid, Grid)
        return grid

    def _clipped(self, real: str, low: float, high: float) -> str:
        net, result = self._net, self._net.fresh(f"{real}/clipped")
        if (low, high) == (0, math.inf):
            return net.add("Relu", [real], result)
        if self._opset < _CLIP_INPUTS_OPSET:
            return net.add("Clip", [real], result, {"min": low, "max": high})
        bounds = [net.constant(f"{result}/bound", np.array(each, np.float32)) for each in (low, high)]
        return net.add("Clip", [real, *bounds], result)

    def _quantised(self, real: str, grid: Grid, stored: str, names: tuple[str, ...]) -> None:
        self._convert("QuantizeLinear", real, stored, stored, grid, names)

    def _dequantised(self, stored: str, grid: Grid, names: tuple[str, ...]) -> str:
        return self._convert("DequantizeLinear", stored, self._net.fresh(f"{stored}/real"), stored, grid, names)

    def _convert(self, op: str, source: str, result: str, stored: str, grid: Grid, names: tuple[str, ...]) -> str:
        """Before the opsets that have them, 16 bits and a scale for each channel need ONNX Runtime's own ops."""
        net = self._net
        needs = _WIDE_OPSET if grid.bits in (4, 16) else _PER_CHANNEL_OPSET if grid.axis is not None else 0
        scale = net.constant(f"{plain_name(stored)}_scale", grid.scale)
        zero = net.constant(f"{plain_name(stored)}_zero_point", grid.zero.astype(grid.dtype))
        attrs = {} if grid.axis is None else {"axis": grid.axis}
        domain = RUNTIME_DOMAIN if self._opset < needs else ""
        return net.add(op, [source, scale, zero], result, attrs, domain, next(iter(names), ""))
