"""Class names as plain text: one on each line, numbered lines, a table, or a single row."""

import csv
import re
from collections import Counter

from opscope_engine.data.documents import whole_number
from opscope_engine.data.tables import header_key, parse_table, separator_beside
from opscope_engine.errors import FormatError

_NUMBER_FIRST = re.compile(r""""?(?P<number>\d{1,9})(?:\.0)?"?(?P<mark>\s*[:,;=|\t]\s*|\s+)(?P<name>\S.*)""")
_NUMBER_LAST = re.compile(r"(?P<name>.*\S)\s*[:,;=|\t]\s*(?P<number>\d{1,9})")
_COMMENT = re.compile(r"#+[ \t]+\S.*|#{4,}|```\w*")
_NAME_COLUMNS = ("display_name", "class_name", "label_name", "category_name", "name", "label", "class", "category")
_NUMBER_COLUMNS = ("class_id", "label_id", "category_id", "id", "index", "idx", "number", "class", "label")
_HEADINGS = ("classname", "classnames", "classes", "labelname", "labels", "names", "categories", "displayname")
BE_PLAIN = 'Write the names as JSON, such as ["cat", "dog"] or {"1": "cat", "18": "dog"}'


def names_on_lines(text: str, label: str) -> dict[int, str]:
    separator = separator_beside(text, *_NAME_COLUMNS)
    if separator and (names := _table(text, label, separator)) is not None:
        return names
    lines = _lines(text)
    return _numbered(lines, label) or dict(enumerate(map(_unquoted, _listed(lines, label))))


def _table(text: str, label: str, separator: str) -> dict[int, str] | None:
    """`None`, unless the header has a column for the name and another for the number."""
    table = parse_table(text, label, separator)
    name = table.column(*_NAME_COLUMNS)
    header = table.header or ("-",)
    # pandas' own column of numbers has no name.
    candidates = [*(table.column(each) for each in _NUMBER_COLUMNS), None if header[0] else 0]
    number = next((column for column in candidates if column not in (None, name)), None)
    if name is None or number is None:
        return None
    pairs = []
    for row in table.rows:
        if (found := whole_number(cell := table.cell(row, number))) is None:
            raise FormatError(f"{label}, line {row.line:,}: expected the number of a class, but found {cell[:40]!r}")
        # The last cell may hold separators that nobody quoted.
        pairs.append((found, separator.join(row.cells[name : None if name == len(header) - 1 else name + 1])))
    return _by_number(pairs, label)


def _lines(text: str) -> list[str]:
    """Without empty lines and comments. In an alphabet, though, `#`, `,` and a space are classes."""
    raw = [line for line in text.split("\n") if line]
    if 2 * sum(len(line) == 1 and line not in ",; \t" for line in raw) > len(raw):
        return [line.strip() or line for line in raw if not _COMMENT.fullmatch(line)]
    lines = [line.strip() for line in raw]
    # A spreadsheet pads each row to the widest, and leaves only separators of an empty one.
    padding = "".join({line[-1] for line in lines if len(line) > 1 and line[-1] in ",;"})
    is_comment = [_COMMENT.fullmatch(line) is not None for line in lines]
    return [
        name
        for index, line in enumerate(lines)
        if (name := line.rstrip(padding + " \t"))
        and not is_comment[index]
        and not (line == "#" and any(is_comment[max(index - 1, 0) : index + 2]))
    ]


def _numbered(lines: list[str], label: str) -> dict[int, str]:
    """Nothing, if the numbers are part of the names."""
    lines = [line for line in lines if not line.startswith("#")]
    if found := _matches(_NUMBER_FIRST, lines):
        pairs = [(int(match["number"]), _unquoted(match["name"])) for match in found]
        if all(not match["mark"].strip(" ") for match in found):
            if len(pairs) > 1 and len({name for _, name in pairs}) == 1:
                return {}  # 30 km/h, 50 km/h
            # 1 euro, 2 euro, 5 cent
            repeated = sum(count for count in Counter(name for _, name in pairs).values() if count > 1)
            is_counted = [number - pairs[0][0] for number, _ in pairs] == list(range(len(pairs)))
            if min(pairs)[0] > 1 or (2 * repeated > len(pairs) and not is_counted):
                if len(pairs) == 1:
                    return {}
                raise FormatError(
                    f"{label} is ambiguous: {found[0][0][:40]!r} may be a name, or a number and a name. {BE_PLAIN}"
                )
        return _by_number(pairs, label)
    pairs = [(int(match["number"]), _unquoted(match["name"])) for match in _matches(_NUMBER_LAST, lines)]
    return _by_number(pairs, label) if len(pairs) > 1 and min(pairs)[0] <= 1 else {}


def _matches(pattern: re.Pattern[str], lines: list[str]) -> list[re.Match[str]]:
    """Of all lines but a title and a header, or else of none."""
    found = [pattern.fullmatch(line) for line in lines]
    start = next((index for index, match in enumerate(found[:4]) if match), len(found))
    matches = [match for match in found[start:] if match]
    return matches if start < len(matches) == len(found) - start else []


def _by_number(pairs: list[tuple[int, str]], label: str) -> dict[int, str]:
    names = dict(pairs)
    if len(names) < len(set(pairs)):
        raise FormatError(f"{label} seems to number its classes, but has a number twice. {BE_PLAIN}")
    return names


def _listed(lines: list[str], label: str) -> list[str]:
    """A line that is wrongly kept or dropped shifts every class after it, so a doubtful one is refused."""
    if len(lines) == 1:
        separator = next((each for each in "\t;|," if each in lines[0].strip(each)), ",")
        try:
            return [cell.strip() for cell in next(csv.reader(lines, delimiter=separator, skipinitialspace=True))]
        except csv.Error as error:
            raise FormatError(f"{label} is no list of names: {error}") from None
    if lines and all(len(re.findall(r"[,;\t]\S", line)) > 1 for line in lines):
        raise FormatError(f"{label} is ambiguous: {lines[0][:40]!r} may be one name or several. {BE_PLAIN}")
    hashed = [line for line in lines if re.match(r"#[^\W\d]", line)]
    if hashed and 2 * len(hashed) <= len(lines):
        raise FormatError(f"{label} is ambiguous: {hashed[0][:40]!r} may be a name or a comment. {BE_PLAIN}")
    heading = header_key(lines[0]) if lines else ""
    # pandas heads a column that has no name with 0.
    is_lone_zero = lines[:1] == ["0"] and not any(len(line) == 1 or line.isdecimal() for line in lines[1:])
    if is_lone_zero or heading in ("name", "label", "class", "category"):
        raise FormatError(f"{label} is ambiguous: {lines[0]!r} may be a name or a heading. {BE_PLAIN}")
    return lines[heading in _HEADINGS :]


def _unquoted(name: str) -> str:
    is_quoted = len(name) > 2 and name[0] == name[-1] and name[0] in "'\""
    return name[1:-1].replace('""', '"') if is_quoted else name
