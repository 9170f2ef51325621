"""The "Run Order" table that TFLite's `benchmark_model` prints, or writes as CSV, with `--enable_op_profiling`.

A row is: type, [start,] first, average ms, %, cumulative %, kB, calls, name. The name is `[outputs]:index` for a node
or a whole delegate, and `Delegate/type:index` for an operator inside one. LiteRT's own summary has `[Builtin]:index`
and `[Delegate]:index`, and counts calls over all runs.
"""

import re
from dataclasses import dataclass

from opscope_engine.analysis.profiles.placement import checked_seconds
from opscope_engine.errors import FormatError

_RUNS, _INITIALISATION = "Operator-wise Profiling Info", "Profiling Info for Benchmark Initialization"
_TABLE = re.compile("=+ Run Order =+")
_NUMBER = r"-?(?:\d[\d.]*(?:[eE][+-]?\d+)?|nan|inf)"
_ROW = re.compile(
    rf"(?P<type>\S.*?)(?:[,\s]+{_NUMBER}){{1,2}}[,\s]+(?P<ms>{_NUMBER})(?:[,\s]+{_NUMBER}%){{2}}"
    rf"[,\s]+{_NUMBER}[,\s]+(?P<calls>\d{{1,12}})[,\s]+(?P<name>.*?)(?::(?P<index>\d{{1,9}}))?[,\s]*"
)
_COLUMNS = re.compile("node type (start )?first avg ms % cdf% mem kb times called name")
_LOG_PREFIX = re.compile(r"^(?:INFO: |.*?\b[VDIWE][ /]tflite\s*(?:\(\s*\d+\))?: ?)", re.MULTILINE)
"""Its own, or that of Android's logcat."""
_LONGEST_ROW = 20_000


@dataclass(frozen=True)
class Row:
    """`seconds` is for all its `calls` in one run. `outputs` is `None` where the table does not name them."""

    type: str
    seconds: float
    calls: int
    index: int
    outputs: str | None
    is_in_delegate: bool


def is_benchmark(text: str) -> bool:
    return any(mark in text for mark in ("Run Order", "STARTING!", "Inference timings in us", _INITIALISATION))


def read_rows(text: str, label: str) -> list[Row]:
    """Those of the first subgraph that ran. The time of the others is within the nodes that call them."""
    text = _LOG_PREFIX.sub("", text)
    if text.count(_RUNS) > 1:
        raise FormatError(f"{label} holds the profiles of {text.count(_RUNS)} benchmarks. Keep one of them")
    start = text.find(_RUNS)
    table = _TABLE.search(text, max(start, 0)) if start >= 0 or _INITIALISATION not in text else None
    if table is None:
        raise FormatError(
            f"{label} has no table of the ops' times: it is cut off, "
            "or benchmark_model ran without --enable_op_profiling=true"
        )
    found = []
    first = text.count("\n", 0, table.end()) + 1
    for number, line in enumerate(text[table.end() :].split("\n"), first):
        line = line.strip().replace('"', "") if re.search('"[,\t]|[,\t]"', line) else line.strip()
        if "Top by Computation Time" in line or "Summary by node type" in line:
            break
        if match := len(line) < _LONGEST_ROW and "%" in line and _ROW.fullmatch(line):
            found.append((number, match))
        elif "node type" in line:
            _check_columns(line, label)
        elif "%" in line:
            raise FormatError(f"{label}, line {number:,}: this row is cut off or damaged: {line[:80]!r}")
    else:
        raise FormatError(f"{label} is cut off: it ends within its table 'Run Order', after {len(found):,} rows")
    is_summary = all(match["name"] in ("[Builtin]", "[Delegate]") for _, match in found)
    runs = min((int(match["calls"]) for _, match in found), default=1) if is_summary else 1
    rows = []
    for number, match in found:
        name, calls = match["name"], int(match["calls"]) / max(runs, 1)
        try:
            seconds = checked_seconds(match["ms"], 1e3) * calls
        except ValueError:
            raise FormatError(f"{label}, line {number:,}: {match['ms']!r} is no time") from None
        is_inside = name.startswith(("Delegate/", "[Delegate]"))
        outputs = name[1:-1] if name.startswith("[") and not is_summary else None
        kind = match["type"].removeprefix("Delegate/")
        if kind == "DelegateOpInvoke":
            kind = name.removeprefix("Delegate/")
        # What ran once, such as AllocateTensors, has no calls in a run.
        if calls:
            rows.append(Row(kind, seconds, round(calls), int(match["index"] or -1), outputs, is_inside))
    if not rows:
        raise FormatError(f"{label} has no rows in its table 'Run Order'")
    return rows


def _check_columns(heading: str, label: str) -> None:
    """A spreadsheet may have added some, which would be read as a part of the type or the name."""
    columns = re.sub(r"[][\s,_]+", " ", heading).strip().lower()
    if "name" in columns and not _COLUMNS.fullmatch(columns):
        raise FormatError(
            f"{label} has other columns than benchmark_model writes: {' '.join(heading.split())[:120]!r}. Expected "
            "node type, first, avg_ms, %, cdf%, mem KB, times called and name, with commas or tabs between them"
        )
