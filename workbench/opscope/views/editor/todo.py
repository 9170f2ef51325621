"""What a net still lacks before it can run."""

from dataclasses import dataclass

from opscope.views.editor.ports import input_ports
from opscope.views.graph.scene import cause_of, info_of
from opscope_engine.formats.mnn.int8_faults import int8_faults
from opscope_engine.graph import Analysis, Net, Node, scales
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.structure import Place, parts_of
from opscope_engine.ops.dims import Formula

_REGROUPING = ("reshape", "reshape2", "fully_connected", "fullyconnected")


@dataclass(frozen=True)
class Lack:
    """`place` is the box that it is about, if there is one."""

    text: str
    place: Place | None = None


def hindrance(net: Net) -> str:
    """The first reason why the net is not ready to run, if there is one."""
    for lack in lacks_of(current_analysis(net)):
        text = lack.text.rstrip(".")
        return f"{lack.place[1]!r}: {text}" if lack.place else text[0].lower() + text[1:]
    return next((f"the sizes of {mend.node!r} need a mend" for mend in net.mends()), "")


def is_checked(analysis: Analysis) -> bool:
    """A node that reads a tensor of unknown rank shows only in a run whether it works."""
    nodes = analysis.net.nodes
    ranked = [name for name, value in {**analysis.outer, **analysis.values}.items() if value.shape is not None]
    if {name for node in nodes for name in node.inputs}.difference(ranked, [""]):
        return False
    return not any(_may_leave_a_rest(analysis, node) for node in nodes if node.op.lower() in _REGROUPING)


def _may_leave_a_rest(analysis: Analysis, node: Node) -> bool:
    """As `[batch, 3]` in rows of 2, which works only for some batches."""
    if node.name in analysis.problems or not node.outputs:
        return False
    source, result = (info_of(analysis, name).shape or () for name in (node.inputs[0], node.outputs[0]))
    is_divided = any(isinstance(size, Formula) and "//" in size for size in result)
    return is_divided and not any(isinstance(size, Formula) for size in source)


def lacks_of(analysis: Analysis) -> list[Lack]:
    net, outputs = analysis.net, parts_of(analysis.net).outputs
    lacks = []
    if not net.inputs and not (net.nodes or net.constants):
        lacks.append(Lack("Add an Input."))
    lacks += [Lack("needs a dtype", ("input", name)) for name, info in net.inputs.items() if info.dtype is None]
    for node in net.nodes:
        if node.name in analysis.problems and (cause := cause_of(analysis, node)):
            needed = [port.name for port in input_ports(analysis, node) if port.state == "needed"]
            lacks.append(Lack(f"needs a connection to {', '.join(needed)}" if needed else cause, ("node", node.name)))
    lacks += [Lack(cause, ("node", node.name)) for node, cause in (*scales.faults(analysis), *int8_faults(analysis))]
    holders = {path[0][0] for path, inner in analysis.everywhere() if path and inner.problems}
    lacks += [Lack("a node inside it cannot work", ("node", name)) for name in sorted(holders - {*analysis.problems})]
    lacks += [Lack("needs a connection", ("output", name)) for name in outputs if analysis.find(name) is None]
    return lacks if outputs else [*lacks, Lack("Add an Output.")]
