"""A cut while it is being planned."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from opscope.views.graph.diagram import Diagram
from opscope_engine.graph.structure import Graph, defined_names, parts_of
from opscope_engine.graph.surgery import needed_for


@dataclass(frozen=True)
class CutPlan:
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.inputs or self.outputs)

    def toggled(self, side: str, tensors: Iterable[str]) -> "CutPlan":
        """Tensors join that side, unless all of them are on it: then they leave."""
        now, tensors = {"inputs": self.inputs, "outputs": self.outputs}[side], tuple(tensors)
        leave = set(tensors) <= set(now)
        names = [name for name in dict.fromkeys(now + tensors) if not (leave and name in tensors)]
        return replace(self, **{side: tuple(names)})

    def within(self, net: Graph) -> "CutPlan":
        """Without the tensors that an edit has taken away."""
        known = defined_names(net) if self else ()
        return CutPlan(*(tuple(name for name in side if name in known) for side in (self.inputs, self.outputs)))

    def dropped(self, net: Graph, diagram: Diagram) -> list[int]:
        """The boxes that the cut would not keep."""
        if not self:
            return []
        outputs = self.outputs or parts_of(net).outputs
        nodes, tensors = needed_for(net, outputs, self.inputs)
        kept = {"op": {node.name for node in nodes}, "output": outputs}
        return [index for index, box in enumerate(diagram.boxes) if box.name not in kept.get(box.kind, tensors)]
