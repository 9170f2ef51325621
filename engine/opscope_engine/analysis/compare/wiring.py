"""What a comparison asks of a net's structure, worked out once."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from opscope_engine.analysis.compare.values import Values, described, grid_share, real_range, rounded_to
from opscope_engine.containers import is_container
from opscope_engine.errors import OpscopeError
from opscope_engine.graph import Net, Node
from opscope_engine.graph.run_scales import QUANTISED_SLOTS, claimed_scales
from opscope_engine.graph.scope import Scope
from opscope_engine.graph.structure import parts_of
from opscope_engine.graph.surgery import reads
from opscope_engine.runtime.plan import Instruction, Plan
from opscope_engine.tensors import Array, Quantization, is_floating

_LAYOUT_OPS = frozenset({"ConvertTensor", "layout", "io_copy"})
_RANDOM_OPS = ("random", "bernoulli", "multinomial")
_QUANTISED_OPS = ("qlinear", "qgemm", "integer", "nbits", "dynamicquant")
_LONGEST_TAIL = 8

WEIGHTED = frozenset({"Convolution", "MatMul", "Recurrent", "Control", "Function"})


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
        held = {name for name, info in net.tensors.items() if is_container(info.dtype)} - set(self.outputs)
        computed = [name for node in self.nodes for name in self.results(node) if name not in held]
        self.tensors = [*net.inputs, *computed]
        """Those worth comparing, in run order. A sequence between two nodes is judged by what is taken from it."""
        stated = {name: info.quantization for name, info in net.tensors.items() if info.quantization}
        self.quantizations = self._onnx_quantizations() | stated
        self.positions = {node: position for position, node in enumerate(self.nodes)}
        self._sources = self._dequantised_from()
        self._precision_of = cache(self._node_precision)
        self._drawing = {step.node for step in instructions if _draws(step)}

    def results(self, node: Node) -> list[str]:
        """Without the further outputs that nothing reads, such as a dropout's mask: runtimes leave those unset."""
        first, *further = [name for name in node.outputs if name] or [""]
        return [first, *(name for name in further if self.readers[name] or name in self.outputs)] if first else []

    def values(self, name: str, stored: Array) -> Values:
        if name not in self._sources:
            return described(stored, self.quantizations.get(name))
        quantization, info = self.quantizations[self._sources[name]], self.net.tensors.get(self._sources[name])
        values = described(stored, self.quantizations.get(name), max(quantization.scale, default=0.0))
        codes = described(np.zeros((), info.dtype), quantization) if info and info.dtype is not None else None
        if values.quantization or codes is None or codes.quantization is None:
            return values
        least, greatest = map(float, real_range(codes))
        return replace(values, bounds=(least, greatest))

    def draws(self, node: Node) -> bool:
        """Whether it draws random numbers, itself or in a body."""
        return node in self._drawing

    def is_weighted(self, node: Node) -> bool:
        return self.families[node.name] in WEIGHTED and bool(self.varying_inputs(node))

    def is_plumbing(self, node: Node) -> bool:
        """Whether it only changes how values are stored, or prepares a constant."""
        is_storage = self.families[node.name] in ("Shape", "Quantization") or node.op.lower() == "cast"
        return is_storage or only_changes_layout(node) or self.steady.issuperset(node.outputs)

    def layer(self, nodes: Sequence[Node]) -> str:
        """The name of the node that does these nodes' work: the last with weights, or else the last that computes."""
        return max(reversed(nodes), key=lambda node: (self.is_weighted(node), not self.is_plumbing(node))).name

    def varying_inputs(self, node: Node) -> list[str]:
        return [name for name in dict.fromkeys(reads(node)) if name not in self.steady]

    def stretch(self, tensor: str, known: Container[str]) -> tuple[list[Node], list[str]]:
        """The nodes that compute a tensor from `known` ones, in run order, and the tensors that they start from."""
        nodes: set[Node] = set()
        starts: dict[str, None] = {}
        constants = parts_of(self.net).constants
        waiting = [self.producers[tensor]] if tensor in self.producers else []
        while waiting:
            node = waiting.pop()
            if node in nodes:
                continue
            nodes.add(node)
            for name in reads(node):
                if name in self.producers and name not in known:
                    waiting.append(self.producers[name])
                elif name not in constants:
                    starts[name] = None
        return sorted(nodes, key=self.positions.__getitem__), list(starts)

    def carriers(self, tensor: str, known: Container[str]) -> set[Node]:
        """The nodes of a stretch that values pass through, without those that only work out a reshape's sizes."""
        nodes: set[Node] = set()
        waiting = [self.producers[tensor]] if tensor in self.producers else []
        while waiting:
            node = waiting.pop()
            if node not in nodes:
                nodes.add(node)
                read = self.carried_by(node)
                waiting += [self.producers[name] for name in read if name in self.producers and name not in known]
        return nodes

    def carried_by(self, node: Node) -> Sequence[str]:
        return node.inputs[:1] if self.families[node.name] == "Shape" else list(reads(node))

    def tail(self, tensor: str, also: Collection[str] = ()) -> list[Node]:
        """The elementwise nodes, and those of the families `also`, that follow in single file: what may be fused."""
        nodes: list[Node] = []
        while len(self.readers[tensor]) == 1 and tensor not in self.outputs and len(nodes) < _LONGEST_TAIL:
            [node] = self.readers[tensor]
            is_elementwise = self.families[node.name] in ("UnaryOp", "BinaryOp", "Quantization", *also)
            is_elementwise = is_elementwise or (bool(also) and self.is_plumbing(node))
            is_fusable = is_elementwise or "batchnorm" in node.op.lower().replace("_", "")
            if not is_fusable or self.varying_inputs(node) != [tensor] or len(self.results(node)) != 1:
                break
            nodes.append(node)
            [tensor] = self.results(node)
        return nodes

    def rescaling(self, tensor: str) -> list[Node]:
        """For the integer sums of a dynamically quantised layer: the nodes that make real numbers of them."""
        nodes: list[Node] = []
        is_sums = tensor in self.producers and self.producers[tensor].op in ("ConvInteger", "MatMulInteger")
        while is_sums and len(self.readers[tensor]) == 1 and self.readers[tensor][0].op in ("Add", "Cast", "Mul"):
            nodes += self.readers[tensor]
            if nodes[-1].op == "Mul":
                return nodes
            tensor = nodes[-1].outputs[0]
        return []

    def quantised_form(self, tensor: str) -> str | None:
        """The result of the QuantizeLinear that alone reads a tensor. Its clipping may stand for an activation."""
        readers = self.readers[tensor]
        if len(readers) == 1 and readers[0].op == "QuantizeLinear" and tensor not in self.outputs:
            return next(iter(self.results(readers[0])), None)
        return None

    def precision(self, nodes: Sequence[Node]) -> str:
        """The coarsest kind of number that these nodes read or write."""
        found = {self._precision_of(node) for node in nodes}
        return next((name for name in ("int8", "bfloat16", "float16") if name in found), "float32")

    def _node_precision(self, node: Node) -> str:
        infos, dtypes = self.net.tensors, set()
        for name in (*reads(node), *node.outputs):
            dtype = infos[name].dtype if name in infos else None
            if name in self.quantizations and not (dtype is not None and is_floating(dtype)):
                return "int8"
            dtypes.add(getattr(dtype, "name", ""))
        if node.op in QUANTISED_SLOTS or any(word in node.op.lower() for word in _QUANTISED_OPS):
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
        return Counter(map(rounded_to, self._weights))

    @cached_property
    def weight_grid(self) -> float:
        """If most weights were unpacked from integers: their usual step, as a share of a channel's span."""
        shares = [grid_share(array) for array in self._weights if is_floating(array.dtype)]
        found = [share for share in shares if share]
        return float(np.median(found)) if 2 * len(found) >= len(shares) > 0 else 0.0

    @cached_property
    def rounds(self) -> bool:
        """Whether any of it is coarser than float32."""
        usual = [precision for precision, _ in self.weight_precisions.most_common(1)]
        return {self.precision(self.nodes), *usual} != {"float32"}

    @property
    def _weights(self) -> list[Array]:
        weighted = [node for node in self.nodes if self.families[node.name] in ("Convolution", "MatMul")]
        # Quantisation that takes in the activations too shows in the tensors, and is not counted here.
        unquantised = [node for node in weighted if self.quantizations.keys().isdisjoint(node.outputs)]
        names = [name for node in unquantised for name in node.inputs]
        arrays = [self.net.constants[name] for name in names if name in self.net.constants]
        return [array for array in arrays if array.ndim > 1]

    def _onnx_quantizations(self) -> dict[str, Quantization]:
        """For each tensor on whose scale its writer and its readers agree. If they do not, one of them is at fault."""
        claims: dict[str, set[Quantization | None]] = defaultdict(set)
        problems = self.net.problems
        for node in self.nodes:
            for name, quantization in () if node.name in problems else claimed_scales(node, self.net.constants.get):
                claims[name].add(quantization)
        agreed = {name: found.pop() for name, found in claims.items() if len(found) == 1}
        return {name: quantization for name, quantization in agreed.items() if quantization}

    def _dequantised_from(self) -> dict[str, str]:
        sources: dict[str, str] = {}
        for node in self.nodes:
            source, family = next(iter(node.inputs), ""), self.families[node.name]
            if family == "Quantization" and source in self.quantizations:
                sources |= dict.fromkeys(node.outputs, source)
            elif family == "Shape" and source in sources:
                sources |= dict.fromkeys(node.outputs, sources[source])
        return sources


def _draws(step: Instruction) -> bool:
    if not step.is_control:
        return step.node.op.lower().startswith(_RANDOM_OPS)
    try:
        return any(_draws(inner) for body in step.bodies.values() for inner in body.instructions)
    except OpscopeError:
        # The node says why when it runs.
        return False


def only_changes_layout(node: Node) -> bool:
    """Converters add such nodes, and they compute nothing."""
    return bool(node.domain) and node.op in _LAYOUT_OPS
