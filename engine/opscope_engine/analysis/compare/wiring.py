"""What a comparison asks of a net's structure, worked out once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from functools import cached_property

from opscope_engine.analysis.compare.values import Values, described, rounded_to
from opscope_engine.graph import Net, Node
from opscope_engine.graph.run_scales import QUANTISED_SLOTS, claimed_scales
from opscope_engine.graph.scope import Scope
from opscope_engine.graph.structure import parts_of
from opscope_engine.graph.surgery import reads
from opscope_engine.runtime.plan import Plan
from opscope_engine.tensors import Array, Quantization, is_floating

_LAYOUT_OPS = frozenset({"ConvertTensor", "layout", "io_copy"})


class Wiring:
    def __init__(self, net: Net) -> None:
        self.net = net = net.copy()
        self.nodes = net.nodes
        self.domains = {node.domain for node in self.nodes}
        self.outputs = tuple(parts_of(net).outputs)
        self.producers = {name: node for node in self.nodes for name in node.outputs if name}
        self.readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(reads(node)):
                self.readers[name].append(node)
        instructions = Plan(net, Scope.of(net)).instructions
        self.families = {step.node.name: "Control" if step.is_control else step.family for step in instructions}
        self.steady = {*net.constants, *(name for step in instructions if step.foldable for name in step.node.outputs)}
        """Constants, and what is computed from them alone."""
        self.tensors = [*net.inputs, *(name for node in self.nodes for name in self.results(node))]
        """Those worth comparing, in run order."""
        stated = {name: info.quantization for name, info in net.tensors.items() if info.quantization}
        self.quantizations = self._onnx_quantizations() | stated
        self._positions = {node: position for position, node in enumerate(self.nodes)}
        self._resolutions = self._dequantised_steps()

    def results(self, node: Node) -> list[str]:
        """Without the further outputs that nothing reads, such as a dropout's mask: runtimes leave those unset."""
        first, *further = [name for name in node.outputs if name] or [""]
        return [first, *(name for name in further if self.readers[name] or name in self.outputs)] if first else []

    def values(self, name: str, stored: Array) -> Values:
        return described(stored, self.quantizations.get(name), self._resolutions.get(name, 0.0))

    def varying_inputs(self, node: Node) -> list[str]:
        return [name for name in dict.fromkeys(reads(node)) if name not in self.steady]

    def stretch(self, tensor: str, known: Container[str]) -> tuple[list[Node], list[str]]:
        """The nodes that compute a tensor from `known` ones, in run order, and the tensors that they start from."""
        nodes: set[Node] = set()
        starts: dict[str, None] = {}
        waiting = [self.producers[tensor]] if tensor in self.producers else []
        while waiting:
            node = waiting.pop()
            if node in nodes:
                continue
            nodes.add(node)
            for name in reads(node):
                if name in self.producers and name not in known:
                    waiting.append(self.producers[name])
                elif name not in self.net.constants:
                    starts[name] = None
        return sorted(nodes, key=self._positions.__getitem__), list(starts)

    def carriers(self, tensor: str, known: Container[str]) -> set[Node]:
        """The nodes of a stretch that values pass through, without those that only work out a reshape's sizes."""
        nodes: set[Node] = set()
        waiting = [self.producers[tensor]] if tensor in self.producers else []
        while waiting:
            node = waiting.pop()
            if node not in nodes:
                nodes.add(node)
                read = node.inputs[:1] if self.families[node.name] == "Shape" else reads(node)
                waiting += [self.producers[name] for name in read if name in self.producers and name not in known]
        return nodes

    def tail(self, tensor: str, also: Collection[str] = ()) -> list[Node]:
        """The elementwise nodes, and those of the families `also`, that follow in single file: what may be fused."""
        nodes = []
        while len(self.readers[tensor]) == 1 and tensor not in self.outputs:
            [node] = self.readers[tensor]
            is_elementwise = self.families[node.name] in ("UnaryOp", "BinaryOp", "Quantization", *also)
            is_fusable = is_elementwise or "batchnorm" in node.op.lower().replace("_", "")
            if not is_fusable or self.varying_inputs(node) != [tensor] or len(self.results(node)) != 1:
                break
            nodes.append(node)
            [tensor] = self.results(node)
        return nodes

    def quantised_form(self, tensor: str) -> str | None:
        """The result of the QuantizeLinear that alone reads a tensor. Its clipping may stand for an activation."""
        readers = self.readers[tensor]
        if len(readers) == 1 and readers[0].op == "QuantizeLinear" and tensor not in self.outputs:
            return next(iter(self.results(readers[0])), None)
        return None

    def precision(self, nodes: Sequence[Node]) -> str:
        """The coarsest kind of number that these nodes read or write."""
        infos, dtypes = self.net.tensors, set()
        for name in (name for node in nodes for name in (*reads(node), *node.outputs)):
            dtype = infos[name].dtype if name in infos else None
            if name in self.quantizations and not (dtype is not None and is_floating(dtype)):
                return "int8"
            dtypes.add(getattr(dtype, "name", ""))
        if any(node.op in (*QUANTISED_SLOTS, "DynamicQuantizeLinear") for node in nodes):
            return "int8"
        return next((name for name in ("bfloat16", "float16") if name in dtypes), "float32")

    def has_weights(self, node: Node) -> bool:
        """Whether it reads weights or biases, as opposed to sizes, indices and single numbers."""
        infos = [self.net.tensors.get(name) for name in node.inputs if name in self.steady]
        is_many = [info for info in infos if info and any(dim != 1 for dim in info.shape or ())]
        return any(info.quantization or (info.dtype is not None and is_floating(info.dtype)) for info in is_many)

    @cached_property
    def weight_precisions(self) -> Counter[str]:
        """How many weights were rounded to which. A reader may unpack them, and then only their values tell."""
        weighted = [node for node in self.nodes if self.families[node.name] in ("Convolution", "MatMul")]
        # Quantisation that takes in the activations too shows in the tensors, and is not counted here.
        unquantised = [node for node in weighted if self.quantizations.keys().isdisjoint(node.outputs)]
        names = [name for node in unquantised for name in node.inputs]
        arrays = [self.net.constants[name] for name in names if name in self.net.constants]
        return Counter(rounded_to(array) for array in arrays if array.ndim > 1)

    def _onnx_quantizations(self) -> dict[str, Quantization]:
        """For each tensor on whose scale its writer and its readers agree. If they do not, one of them is at fault."""
        claims: dict[str, set[Quantization | None]] = defaultdict(set)
        problems = self.net.problems
        for node in self.nodes:
            for name, quantization in () if node.name in problems else claimed_scales(node, self.net.constants.get):
                claims[name].add(quantization)
        agreed = {name: found.pop() for name, found in claims.items() if len(found) == 1}
        return {name: quantization for name, quantization in agreed.items() if quantization}

    def _dequantised_steps(self) -> dict[str, float]:
        steps: dict[str, float] = {}
        for node in self.nodes:
            source, family = next(iter(node.inputs), ""), self.families[node.name]
            if family == "Quantization" and source in self.quantizations:
                steps |= dict.fromkeys(node.outputs, max(self.quantizations[source].scale, default=0.0))
            elif family == "Shape" and source in steps:
                steps |= dict.fromkeys(node.outputs, steps[source])
        return steps


def only_changes_layout(node: Node) -> bool:
    """Converters add such nodes, and they compute nothing."""
    return bool(node.domain) and node.op in _LAYOUT_OPS
