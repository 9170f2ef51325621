"""Reports as CSV and JSON, and saved to files."""

import csv
import dataclasses
import io
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from opscope_engine.analysis.compare.verdict.findings import Finding
from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError
from opscope_engine.files import as_path

WRITERS = {".html": "to_html", ".md": "to_markdown", ".csv": "to_csv", ".json": "to_json"}
"""By a file's suffix, the method of a report that gives its text."""

_PLAIN = ("node", "op", "tensor", "partner", "paired_by", "layout", "verdict", "severity")
_FIGURES = ("max_abs", "max_rel", "sqnr", "cosine", "steps", "clipped")
_OF_LAYER = ("layer", "partner_layer", "precision", "effect")
_NANS = ("nans_ours", "nans_theirs")
COLUMNS = (
    *_PLAIN,
    *(f"{error}_{figure}" for error in ("own", "inherited") for figure in (*_FIGURES, *_NANS)),
    "stretch",
    "hints",
    *_OF_LAYER,
    "inner",
)


def row_of(finding: Finding) -> dict[str, Any]:
    row = {name: getattr(finding, name) for name in (*_PLAIN, *_OF_LAYER)}
    for error, difference in (("own", finding.own), ("inherited", finding.inherited)):
        if difference is not None:
            row |= {f"{error}_{figure}": getattr(difference, figure) for figure in _FIGURES}
            row |= {f"{error}_{side}": count for side, count in zip(_NANS, difference.nans, strict=True)}
    inner = [name for each in finding.inner for name in each.stretch]
    lists = {"stretch": finding.stretch, "hints": finding.hints, "inner": inner}
    return row | {column: " | ".join(texts) for column, texts in lists.items()}


def csv_text(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    stream = io.StringIO()
    # With every text quoted, a spreadsheet that splits at semicolons finds no cell inside a name.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return stream.getvalue()


def json_text(value: Any) -> str:
    return json.dumps(_plain(value), indent=1, allow_nan=False) + "\n"


def report_text(report: object, suffix: str) -> str:
    """Of a comparison or a sweep."""
    return getattr(report, WRITERS[suffix])()


def save(path: str | os.PathLike[str], report: object) -> None:
    target = as_path(path, "a path to save the report to")
    if target.suffix.lower() not in WRITERS:
        raise FormatError(f"a report is saved as {', '.join(WRITERS)}, so {str(target)!r} should end in one of them")
    text = report_text(report, target.suffix.lower())
    with replacing(target) as file:
        file.write(text.encode(errors="backslashreplace"))


def _cell(value: Any) -> Any:
    """A spreadsheet takes text that starts with one of these signs for a formula, unless an apostrophe comes first."""
    if value == -math.inf:
        value = "-inf"
    if isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@")) or value.startswith(tuple("\t\r\n"))):
        return f"'{value}"
    return value


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
