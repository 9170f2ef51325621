"""Write docs/ops.md, the table of ops by format, from their declarations and the table of CPU kernels.

python scripts/op_table.py
"""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from opscope_engine.backends.cpu import CpuBackend
from opscope_engine.backends.cpu.registry import KERNELS
from opscope_engine.errors import UnsupportedError
from opscope_engine.ops import FAMILIES, NEWEST_OPSET, OLDEST_OPSET, OWN_DOMAIN, onnx_ops
from opscope_engine.ops.domains import BUILT_IN
from opscope_engine.ops.own_ops import OWN_OPS
from opscope_engine.ops.registry import RUNTIME_DOMAIN, RUNTIME_OPS
from opscope_engine.runtime.container_ops import CONTAINER_OPS
from opscope_engine.runtime.control import CONTROL_OPS

PAGE = Path(__file__).resolve().parents[1] / "docs/ops.md"

OPENING = """# Ops by format

`python scripts/op_table.py` writes this page from the code, and a test checks that it is fresh.

A model with an op that is not listed still opens and draws, and runs up to that node. The family is a node's \
`info.type` and its colour. `Session.fallbacks` names the nodes of a net that the backend leaves to `reference`.
"""

ONNX_TEXT = f"""Opsets {OLDEST_OPSET} to {NEWEST_OPSET}. An op with a kernel also falls back for rare dtypes and \
attributes, such as strings or 8-bit floats. Maps are not supported."""

FORMAT_TEXT = """The domain is `{domain}`. Each op runs as the ONNX ops and own kernels that it expands into."""


def onnx_families() -> dict[str, str]:
    """For each op that some opset can declare, the family that it has in the newest of them."""
    families = {}
    for op in onnx_ops.names():
        for opset in range(NEWEST_OPSET, OLDEST_OPSET - 1, -1):
            try:
                families[op] = onnx_ops.declare(op, opset).family
            except UnsupportedError:
                continue
            break
    return families


def table(columns: Mapping[str, Mapping[str, str]]) -> str:
    """A row for each family. A column maps its ops to their families."""
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: {title: [] for title in columns})
    for title, families in columns.items():
        for op in sorted(families, key=str.lower):
            cells[families[op]][title].append(f"`{op}`")
    rows = [["Family", *columns]]
    rows += [[family, *map(" ".join, cells[family].values())] for family in sorted(cells, key=FAMILIES.index)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def page() -> str:
    CpuBackend(threads=1)  # Making one fills the table of kernels.
    onnx = onnx_families()
    covered = {*KERNELS, *CONTROL_OPS, *(("", op) for op in CONTAINER_OPS)}
    own = {op: family for op, family in onnx.items() if ("", op) in covered}
    others = {op: family for op, family in onnx.items() if op not in own}
    ours = ", ".join(f"`{op}`" for op in OWN_OPS)
    parts = [
        OPENING.strip(),
        f"## ONNX: {len(onnx)} ops, {len(own)} of them on `cpu`",
        f"{ONNX_TEXT} The domain `{OWN_DOMAIN}` adds {ours}.",
        table({"Own kernel on `cpu`": own, "Falls back to `reference`": others}),
    ]
    for domain in BUILT_IN:
        if domain.name in ("", OWN_DOMAIN):
            continue
        families = {op: domain.declare(op, 1).family for op in domain.names()}
        text = FORMAT_TEXT.format(domain=domain.name)
        home = "onnx" if domain.name == RUNTIME_DOMAIN else domain.name
        if (PAGE.parent / f"formats/{home}.md").exists():
            text += f" [Its page](formats/{home}.md) has the limits."
        if domain.name == RUNTIME_DOMAIN:
            text += f" ONNX Runtime also writes {', '.join(f'`{op}`' for op in RUNTIME_OPS)}, in ONNX's domain."
        parts += [f"## {domain.label}: {len(families)} ops", text, table({"Ops": families})]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
