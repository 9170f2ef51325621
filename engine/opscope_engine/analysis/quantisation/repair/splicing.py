"""A plan written into the file's own nodes, for the forms in which a tensor has its writer's type."""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from opscope_engine.analysis.quantisation.grids import Dynamic, Grid, bias_grid
from opscope_engine.analysis.quantisation.model import TFLITE, Model, data_input
from opscope_engine.analysis.quantisation.plan import Plan, constant, is_untouched, narrow
from opscope_engine.analysis.quantisation.repair.assembly import Assembly
from opscope_engine.graph import Net, Node
from opscope_engine.graph.structure import names_in_use, reading
from opscope_engine.tensors import Array, TensorInfo

_FUSED = {(0.0, math.inf): "RELU", (0.0, 6.0): "RELU6"}


def splice(model: Model, plan: Plan) -> Net:
    return _Splicer(model, plan).written()


class _Splicer:
    def __init__(self, model: Model, plan: Plan) -> None:
        self._model, self._plan, self._net = model, plan, Assembly(model)
        self._net.constants |= model.file.constants
        self._net.taken |= names_in_use(model.file)
        self._floats: dict[str, str] = {}
        """For a rounded tensor, the float one that stands for it."""
        self._aliases: dict[str, str] = {}

    def written(self) -> Net:
        model, plan, net = self._model, self._plan, self._net
        for name, grid in plan.grids.items():
            if name not in model.file.inputs:
                net.declared[name] = replace(net.declared[name], quantization=grid.quantization)
        for name, weight in plan.weights.items():
            if weight.grid and weight.stored is not None and not weight.is_bias:
                self._store(name, weight.grid, weight.stored)
        gone = {name for layer in plan.floats for name in model.absorbed.get(layer, ())}
        for node in (node for node in model.file.nodes if node.name not in gone):
            if node.name in plan.floats and not self._is_dynamic(model.nodes[node.name].outputs[0]):
                self._in_float(model.nodes[node.name], node)
            else:
                net.nodes.append(self._with_bias(node))
        return net.finished(self._aliases)

    def _store(self, name: str, grid: Grid, stored: Array) -> None:
        net, weight = self._net, self._model.weights[name]
        if weight.holders:
            net.constants |= zip(weight.holders, (stored, grid.scale, grid.zero.astype(grid.dtype)), strict=True)
            net.declared = {each: info for each, info in net.declared.items() if each in self._model.file.outputs}
            return
        # The integers may reach their layer through a DEQUANTIZE.
        name = next((node.inputs[0] for node in self._model.file.nodes if node.name in weight.nodes), name)
        net.constants[name], net.declared[name] = stored, replace(net.declared[name], quantization=grid.quantization)

    def _with_bias(self, node: Node) -> Node:
        """An integer layer, with its bias in the product of its two scales."""
        model, plan, net = self._model, self._plan, self._net
        lifted = model.nodes.get(node.name)
        name = model.bias_of(lifted) if lifted else None
        if (
            lifted is None
            or name is None
            or is_untouched(model, plan, lifted)
            or data_input(lifted) not in model.activations
        ):
            return node
        source, kernel = (
            narrow(model, plan, data_input(lifted)),
            plan.weights.get(node.inputs[1]) or model.weights.get(node.inputs[1]),
        )
        if not isinstance(source, Grid) or kernel is None or kernel.grid is None:
            return node
        grid = bias_grid(source, kernel.grid, model.file.constants[name].dtype)
        own = name if len(model.readers[name]) == 1 else net.fresh(name)
        net.constants[own] = grid.stored(constant(model, plan, lifted, name))
        net.declared[own] = replace(net.declared[name], quantization=grid.quantization)
        return reading(node, {name: own})

    def _in_float(self, node: Node, filed: Node) -> None:
        model, net = self._model, self._net
        names = {name: self._float_input(node, name) for name in dict.fromkeys(node.inputs) if name}
        if node.op == "Identity" and filed.op != "Identity":
            results = [names[node.inputs[0]]]
            if node.outputs[0] not in model.activations:
                self._aliases[node.outputs[0]] = results[0]
        else:
            results = [net.fresh(f"{name}/float") if name in model.activations else name for name in node.outputs]
            bounds = model.activations[node.outputs[0]].bounds if node.outputs[0] in model.activations else None
            attrs = {**node.attrs, "fused_activation_function": _FUSED[bounds]} if bounds in _FUSED else node.attrs
            net.nodes.append(replace(reading(node, names), outputs=tuple(results), attrs=attrs))
        for name, result in zip(node.outputs, results, strict=True):
            if name in model.activations:
                self._floats[name] = result
                self._convert(result, name, "QUANTIZE", TensorProto.FLOAT16)

    def _float_input(self, node: Node, name: str) -> str:
        model, net = self._model, self._net
        if name in model.weights:
            if name not in self._floats:
                self._floats[name] = net.constant(f"{name}/float", constant(model, self._plan, node, name))
        elif self._is_dynamic(name):
            return model.writers[name].inputs[0]
        elif name in model.activations and name not in self._floats:
            self._floats[name] = self._convert(name, net.fresh(f"{name}/float"), "DEQUANTIZE", TensorProto.FLOAT)
            net.declared[self._floats[name]] = TensorInfo(dtype=np.dtype(np.float32))
        return self._floats.get(name, name)

    def _is_dynamic(self, name: str) -> bool:
        return name in self._model.activations and isinstance(self._model.activations[name].rounding, Dynamic)

    def _convert(self, source: str, result: str, op: str, to: int) -> str:
        if self._model.form == TFLITE:
            return self._net.add(op, [source], result, domain="tflite")
        return self._net.add("Cast", [source], result, {"to": to})
