"""What a net still lacks before it can run."""

from dataclasses import dataclass

from opscope.views.editor.ports import input_ports
from opscope.views.graph.scene import cause_of
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import Place, parts_of


@dataclass(frozen=True)
class Lack:
    """`place` is the box that it is about, if there is one."""

    text: str
    place: Place | None = None


def lacks_of(analysis: Analysis) -> list[Lack]:
    net, outputs = analysis.net, parts_of(analysis.net).outputs
    lacks = []
    if not net.inputs and not (net.nodes or net.constants):
        lacks.append(Lack("Add an Input."))
    lacks += [Lack("needs a dtype", ("input", name)) for name, info in net.inputs.items() if info.dtype is None]
    for node in net.nodes:
        if cause := cause_of(analysis, node):
            needed = [port.name for port in input_ports(analysis, node) if port.state == "needed"]
            lacks.append(Lack(f"needs a connection to {', '.join(needed)}" if needed else cause, ("node", node.name)))
    holders = {path[0][0] for path, inner in analysis.everywhere() if path and inner.problems}
    lacks += [Lack("a node inside it cannot work", ("node", name)) for name in sorted(holders - {*analysis.problems})]
    lacks += [Lack("needs a connection", ("output", name)) for name in outputs if analysis.find(name) is None]
    return lacks if outputs else [*lacks, Lack("Add an Output.")]
