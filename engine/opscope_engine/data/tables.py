"""Text as people and spreadsheets save it, as rows of cells and numbers."""

import csv
import json
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from opscope_engine.errors import FormatError

COMMENT = re.compile(r"(?:#(?![A-Z/0]{3,}[!?]|N/[AV]\b)|```).*")
"""Or Markdown's fence. A spreadsheet's #DIV/0! and #N/A are cells."""

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt):?", re.IGNORECASE)
_SEPARATORS = "\t;|, "
"""In order of preference. The last stands for any run of white space."""

_SAMPLE_LINES = 200
_TITLE_LINES = 10
_SAMPLE_WIDTH = 4000
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_SPECIAL = r"(?i:nan|inf|infinity)"


def _notation(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'\u2019 \xa0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}|{_SPECIAL})", re.ASCII)


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", ",'\u2019 \xa0\u202f"),
    ",": str.maketrans("−,", "-.", ".'\u2019 \xa0\u202f"),
}


class Row(NamedTuple):
    line: int
    """Counted from 1, as an editor does."""
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """The rows of data. Titles, comments, totals, empty rows and empty columns are left out, and cells are stripped."""

    label: str
    header: tuple[str, ...] | None
    """The columns' names as written. `column` finds one however it is spelt."""
    rows: tuple[Row, ...]
    separator: str
    decimal_mark: str | None
    """`None` if the file does not show which it uses."""

    def column(self, *names: str) -> int | None:
        """The first of `names` that the header has, apart from letter case, spaces and punctuation."""
        keys = [header_key(name) for name in self.header or ()]
        for key in map(header_key, names):
            if keys.count(key) > 1:
                raise FormatError(f"{self.label} has {keys.count(key)} columns named {key!r}. Keep one of them")
            if key in keys:
                return keys.index(key)
        return None

    def cell(self, row: Row, column: int) -> str:
        return row.cells[column] if column < len(row.cells) else ""

    def number(self, row: Row, column: int) -> float:
        return float(self.plain(row, column))

    def plain(self, row: Row, column: int) -> str:
        """A number as Python spells it. A cell that is no number, or could be two, is refused."""
        cell = self.cell(row, column)
        if self.decimal_mark and _NOTATIONS[self.decimal_mark].fullmatch(cell):
            return cell.translate(_TO_PLAIN[self.decimal_mark])
        readings = _readings(cell)
        if len(spellings := set(readings.values())) == 1:
            return spellings.pop()
        named = self.header is not None and column < len(self.header) and self.header[column]
        place = f"{self.label}, line {row.line:,}, column {repr(named) if named else column + 1}"
        if not readings:
            raise FormatError(f"{place}: expected a number, but found {repr(cell[:40]) if cell else 'nothing'}")
        raise FormatError(
            f"{place}: {cell!r} is ambiguous: it may mean {' or '.join(sorted(spellings))}. "
            "Save the file with commas between cells, decimal points, and no thousands separators"
        )


def header_key(name: str) -> str:
    """`X Min`, `x_min` and `XMIN` are all `xmin`."""
    return re.sub(r"[\W_]+", "", name).casefold()


def is_number(cell: str) -> bool:
    return any(notation.fullmatch(cell) for notation in _NOTATIONS.values())


def decode_text(data: bytes, label: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with each line ending as `\\n`. Binary data is refused."""
    from charset_normalizer import from_bytes

    # Given every UTF, it would take ASCII such as `0. 1. 0.` for Chinese in UTF-16. Any bytes are Latin-1.
    candidates = [json.detect_encoding(data).removesuffix("-sig"), "cp1252", "latin_1"]
    # It rates a sample by its likeness to prose, which numbers lack. With one byte and no threshold, validity decides.
    found = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=candidates, preemptive_behaviour=False
    )
    text = str(found.best())
    if _CONTROL.search(text):
        raise FormatError(f"{label} is not text: it starts with {data[:8]!r}")
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def parse_table(text: str, label: str, separator: str = "") -> Table:
    """`text` is from `decode_text`, and `label` names the file in messages. Rows may differ in length."""
    lines = text.split("\n")
    if stated := re.fullmatch(r'"?sep=(.)"?', lines[0], re.IGNORECASE):
        separator, lines[0] = stated[1], ""
    elif not separator:
        separator = _likeliest_separator(lines)
    rows = _without_empty_columns(list(_rows(lines, separator, label)))
    start = _first_data_row(rows)
    header, start = _header(rows, start)
    data = tuple(row for row in rows[start:] if row.cells != header and not _is_comment(row))
    table = Table(label, header, data, separator, _decimal_mark(data, separator))
    return replace(table, rows=data[:-1]) if _ends_with_totals(table) else table


def separator_beside(text: str, *names: str) -> str:
    """The one that makes a cell of one of `names` near the top, or else none. It helps where few cells are numbers."""
    keys = set(map(header_key, names))
    for line in text.split("\n", _TITLE_LINES)[:_TITLE_LINES]:
        for separator in _SEPARATORS.strip(" "):
            cells = list(filter(None, map(header_key, line[:_SAMPLE_WIDTH].split(separator))))
            if len(cells) > 1 and keys.intersection(cells) and not any(map(str.isdecimal, cells)):
                return separator
    return ""


def _readings(cell: str) -> dict[str, str]:
    """What the cell means under each decimal mark that can read it."""
    return {mark: cell.translate(_TO_PLAIN[mark]) for mark, notation in _NOTATIONS.items() if notation.fullmatch(cell)}


def _likeliest_separator(lines: Sequence[str]) -> str:
    """The one under which most of the cells are numbers."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")]
    sample = [line[:_SAMPLE_WIDTH] for line in filled[:_SAMPLE_LINES]]

    def merit(separator: str) -> float:
        rows = [[cell.strip(' \t"') for cell in line.split(separator)] for line in sample]
        cells = [cell for row in rows if len(row) > 1 for cell in row if cell]
        unsplit = sum(len(row) == 1 for row in rows)
        return sum(map(is_number, cells)) / (len(cells) + unsplit) if cells else -1.0

    best = max(_SEPARATORS, key=merit)
    return best if merit(best) >= 0 else ","


def _rows(lines: Sequence[str], separator: str, label: str) -> Iterator[Row]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if cells and reader.line_num == len(lines) > line and record[-1].endswith("\n"):
                raise FormatError(f"{label}, line {line:,}: a quotation mark opens a cell, and none closes it")
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, tuple(cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise FormatError(f"{label}, line {line:,}: {error}") from None


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    """A table may start in any column of a sheet, while its title stands in the first."""
    wide = [row for row in rows if len(row.cells) > 1]
    margin = min((next(index for index, cell in enumerate(row.cells) if cell) for row in wide), default=0)
    return [Row(row.line, row.cells[margin:]) if len(row.cells) > 1 else row for row in rows] if margin else rows


def _ends_with_totals(table: Table) -> bool:
    """A class may be called "total" too, so the sums must hold."""
    if len(table.rows) < 3:
        return False
    *rows, last = table.rows
    columns = [column for column, cell in enumerate(last.cells) if is_number(cell)]
    if not columns or not _TOTAL.fullmatch(next(filter(None, last.cells))):
        return False
    try:
        sums = [sum(table.number(row, column) for row in rows if table.cell(row, column)) for column in columns]
        stated = [table.number(last, column) for column in columns]
    except FormatError:
        return False
    return all(math.isclose(*pair, rel_tol=1e-3, abs_tol=0.006) for pair in zip(sums, stated, strict=True))


def _is_comment(row: Row) -> bool:
    return COMMENT.match(row.cells[0]) is not None


def _has_data(row: Row) -> bool:
    return not _is_comment(row) and any(map(is_number, row.cells))


def _first_data_row(rows: Sequence[Row]) -> int:
    """A title may hold a number too, such as a year. But it starts with a word, and is mostly words or short."""
    numeric = [row for row in rows[:_SAMPLE_LINES] if _has_data(row)]
    if not numeric:
        return next((index + 1 for index, row in enumerate(rows) if len(row.cells) > 1), len(rows))
    width = statistics.median_high(len(row.cells) for row in numeric)
    count = statistics.median_high(sum(map(is_number, row.cells)) for row in numeric)
    for row in numeric:
        numbers = sum(map(is_number, row.cells))
        if is_number(row.cells[0]) or numbers >= count or (len(row.cells) == width and 2 * numbers > count):
            return rows.index(row)
    return len(rows)


def _header(rows: Sequence[Row], start: int) -> tuple[tuple[str, ...] | None, int]:
    """The nearest row above the data that has a word for each column, and the row after it. All those are data."""
    data = rows[start : start + _SAMPLE_LINES]
    width = min((len(row.cells) for row in data if _has_data(row)), default=1)
    for index in reversed(range(start)):
        cells = rows[index].cells
        # `numpy.savetxt` writes its header as a comment.
        if cells[0] == "#" and len(cells) > width:
            cells = cells[1:]
        if len(cells) >= width and not any(map(is_number, cells)):
            return (cells[0].removeprefix("#").strip(), *cells[1:]), index + 1
    # Without a header, a full row with a number in it is faulty data sooner than a title.
    full = (index for index, row in enumerate(rows[:start]) if len(row.cells) == width and _has_data(row))
    return None, next(full, start)


def _decimal_mark(rows: Sequence[Row], separator: str) -> str | None:
    """`1,234` can be read in two ways. Another cell, such as `0,5`, may show which the file means."""
    shown: set[str] = set()
    for row in rows:
        if shown and row.line > _SAMPLE_LINES:
            break
        for cell in row.cells:
            if ("," in cell or "." in cell) and len(readings := _readings(cell)) == 1:
                shown.update(readings)
    if shown:
        return shown.pop() if len(shown) == 1 else None
    # Programs print points. Semicolons, though, come from the spreadsheets that group thousands with them.
    has_commas = any("," in cell and is_number(cell) for row in rows for cell in row.cells)
    return None if separator == ";" or has_commas else "."
