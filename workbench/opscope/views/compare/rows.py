"""Between the workbench's selection and the rows of a report, which are its findings."""

from opscope.state.document import Selection, outermost_node
from opscope_engine.analysis.compare import Report
from opscope_engine.graph import Analysis
from opscope_engine.graph.structure import Graph


def row_of(report: Report, selection: Selection | None, net: Graph) -> int | None:
    """For a node with several outputs the worst, and inside a stretch or a subgraph the row that answers for it."""
    if selection is None:
        return None
    findings = report.findings
    is_outer_tensor = selection.kind == "tensor" and not selection.path
    if is_outer_tensor and selection.name in (tensors := [finding.tensor for finding in findings]):
        return tensors.index(selection.name)
    node = outermost_node(net, selection)
    rows = [at for at, finding in enumerate(findings) if node in finding.stretch]
    return max(rows, key=lambda at: (findings[at].node == node, findings[at].severity), default=None)


def selection_of(report: Report, row: int, edition: Analysis) -> Selection | None:
    """A row's node, or its tensor where the node would stand for another row. `None` if the net has neither now."""
    finding = report.findings[row]
    node = Selection("node", finding.node)
    if finding.node in edition.families and row_of(report, node, edition.net) == row:
        return node
    return Selection("tensor", finding.tensor) if finding.tensor in edition.tensors else None
