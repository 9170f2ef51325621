"""Boxes as rows of text: a table whose header names its columns, YOLO's lines, or bare corners."""

import re
from dataclasses import replace

from opscope_engine.data.boxes.columns import USUAL_NAMES, Assigned, Columns, stated_format
from opscope_engine.data.boxes.found import BoxFile, Entry, NoBoxes, is_class_number
from opscope_engine.data.tables import Row, Table, is_number, parse_table, separator_beside
from opscope_engine.data.tensors.printed import printed_array
from opscope_engine.errors import FormatError, InvalidError

_LEFT, _TOP = ("xmin", "minx", "left", "xtl"), ("ymin", "miny", "top", "ytl")
_WIDTH, _HEIGHT = (
    ("bbox_width", "box_width", "bbox_w", "w", "width"),
    ("bbox_height", "box_height", "bbox_h", "h", "height"),
)
_LAYOUTS = (
    # Corners come first: beside them, a width and a height are the picture's.
    ("xyxy", (_LEFT, _TOP, ("xmax", "maxx", "right", "xbr"), ("ymax", "maxy", "bottom", "ybr"))),
    ("xyxy", (("x0",), ("y0",), ("x1",), ("y1",))),
    ("xyxy", (("x1",), ("y1",), ("x2",), ("y2",))),
    (
        "cxcywh",
        (
            ("cx", "xc", "x_center", "x_centre", "center_x", "centre_x"),
            ("cy", "yc", "y_center", "y_centre", "center_y", "centre_y"),
            _WIDTH,
            _HEIGHT,
        ),
    ),
    ("xywh", ((*_LEFT, "x0", "x1", "bbox_x"), (*_TOP, "y0", "y1", "bbox_y"), _WIDTH, _HEIGHT)),
)
_PLAIN = (("x",), ("y",), _WIDTH, _HEIGHT)
_PACKED = re.compile(r"(?:array|tensor)?[\[(]+[-+.\deE]+(?:[,\s]+[-+.\deE]+){3}\s*[\])]+")
"""A box in one cell."""

_ADD_HEADER = "Put a header above the numbers, such as x0,y0,x1,y1,score,class or class,cx,cy,w,h,score"
_NO_BOXES = "has no boxes; expected CSV with four coordinates in a row, COCO JSON or YOLO text"
_NAME_EACH = "Name each column, and put a cell that holds a separator in quotation marks"
_OVERHANG = 0.5
"""How far a normalised coordinate may lie outside the picture."""


def read_table(text: str, label: str, box_format: str | None, assigned: Assigned) -> BoxFile:
    """`box_format` settles what the file leaves open. A header that names corners or centres counts before it."""
    table = _table(text, label, assigned)
    if assigned and not table.header:
        raise InvalidError(f"{label} has no header, so its columns have no names. {_ADD_HEADER}")
    columns = Columns(table.header or (), assigned, label)
    if found := _box_columns(table, columns, box_format):
        return _named(table, columns, *found)
    if not text.strip():
        # This is how YOLO says that a picture has no boxes.
        return BoxFile(label, {"": []}, box_format or "cxcywh")
    is_packed = any(_PACKED.fullmatch(cell) for row in table.rows for cell in row.cells)
    if not is_packed and not any(sum(map(is_number, row.cells)) >= 4 for row in table.rows):
        raise NoBoxes(f"{label} {_NO_BOXES}")
    if table.header and (table.separator != " " or assigned or is_packed):
        raise FormatError(
            f"{label} has the columns {', '.join(table.header)[:200]}, and it is not clear which are the box. "
            'Name them x0,y0,x1,y1 or left,top,width,height or cx,cy,w,h or bbox, or give columns={"box": ...}'
        )
    return replace(_unnamed(table, box_format), ignored=columns.ignored())


def _table(text: str, label: str, assigned: Assigned) -> Table:
    try:
        table = parse_table(text, label, separator_beside(text, *assigned.get("box", USUAL_NAMES["box"])))
    except FormatError:
        if any(len(re.findall(r"\d+", line)) >= 4 for line in text.split("\n")):
            raise
        raise NoBoxes(f"{label} {_NO_BOXES}") from None
    # A header that is too short looks like a title. R writes one, by leaving its row names unnamed.
    if table.rows and not table.header and separator_beside(text, "x0", "x1", "xmin", "cx", "bbox"):
        first = table.rows[0]
        if sum(map(is_number, first.cells)) >= 4:
            raise FormatError(f"{label}, line {first.line:,} has more cells than the header names. {_NAME_EACH}")
    return table


def _box_columns(
    table: Table, columns: Columns, box_format: str | None
) -> tuple[list[int], str, tuple[str, ...]] | None:
    """Four columns or one, their format, and the doubt about that."""
    if not (box := columns.assigned("box")):
        for stated, names in _LAYOUTS:
            if box := columns.all_of(names):
                return box, stated, ()
        if box := columns.all_of(_PLAIN):
            doubt = "x and y are taken for the top left corner. If they are the centre, choose the format cxcywh."
            return box, box_format or "xywh", () if box_format else (doubt,)
        box = columns.all_of([USUAL_NAMES["box"]])
    header = table.header or ()
    return (box, *stated_format(", ".join(header[column] for column in box), box_format)) if box else None


def _named(table: Table, columns: Columns, box: list[int], box_format: str, doubts: tuple[str, ...]) -> BoxFile:
    score, number, name, image = map(columns.one, ("score", "class", "class_name", "image"))
    label_column = name if number is None else number
    are_words = label_column is not None and not all(is_number(table.cell(row, label_column)) for row in table.rows)
    images: dict[str, list[Entry]] = {}
    class_names = {}
    for row in table.rows:
        if len(row.cells) > len(table.header or ()):
            raise FormatError(f"{table.label}, line {row.line:,} has more cells than the header names. {_NAME_EACH}")
        entries = images.setdefault("" if image is None else _image_id(table, row, image), [])
        if image is not None and not any(table.cell(row, column).strip("[]") for column in box):
            continue  # A picture without boxes.
        label = None if label_column is None else _label(table, row, label_column, are_words)
        if isinstance(label, int) and name is not None and not is_number(word := table.cell(row, name) or "0"):
            class_names[label] = word
        entries.append(Entry(_box(table, row, box), None if score is None else table.number(row, score), label))
    return BoxFile(table.label, images or {"": []}, box_format, None, class_names, {}, doubts, columns.ignored())


def _image_id(table: Table, row: Row, column: int) -> str:
    """pandas writes frame 7 as 7.0 once its column has held a gap."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", table.cell(row, column))


def _box(table: Table, row: Row, columns: list[int]) -> list[float]:
    if len(columns) > 1:
        return [table.number(row, column) for column in columns]
    cell, place = table.cell(row, columns[0]), f"{table.label}, line {row.line:,}"
    values = printed_array(cell, place)
    if values.size != 4:
        raise FormatError(f"{place}: expected the four numbers of a box, but found {cell[:60]!r}")
    return list(map(float, values.ravel()))


def _label(table: Table, row: Row, column: int, is_word: bool = False) -> int | str | None:
    cell = table.cell(row, column)
    if not cell or (is_word and not is_number(cell)):
        return cell or None
    if not is_class_number(number := table.number(row, column)):
        raise FormatError(f"{table.label}, line {row.line:,}: a class is a whole number or a name, not {cell!r}")
    return int(number)


def _unnamed(table: Table, box_format: str | None) -> BoxFile:
    width = _checked_width(table)
    rows = [[table.number(row, column) for column in range(width)] for row in table.rows]
    may_be_yolo = width > 4 and all(map(_fits_yolo, rows))
    may_be_box_first = all(_fits_box_first(row, box_format) for row in rows)
    if may_be_yolo and (table.separator in " \t" or not may_be_box_first):
        entries = [Entry(row[1:5], row[5] if width > 5 else None, int(row[0])) for row in rows]
        return BoxFile(table.label, {"": entries}, box_format or "cxcywh", normalized=True)
    if may_be_yolo or not may_be_box_first:
        raise FormatError(
            f"{table.label} has no header, and its numbers fit {'both' if may_be_yolo else 'neither of'} "
            f"YOLO's class, cx, cy, w, h from 0 to 1 and x0, y0, x1, y1, score, class. {_ADD_HEADER}"
        )
    entries = [Entry(row[:4], row[4] if width > 4 else None, int(row[5]) if width > 5 else None) for row in rows]
    order = ", ".join([f"a box as {box_format or 'xyxy'}", "its score", "its class"][: width - 3])
    assumption = f"The file has no header, so a row is taken for {order}."
    return BoxFile(table.label, {"": entries}, box_format or "xyxy", assumptions=(assumption,))


def _checked_width(table: Table) -> int:
    first = table.rows[0]
    for row in table.rows:
        place = f"{table.label}, line {row.line:,} has {len(row.cells):,} values"
        if len(row.cells) > 6:
            raise FormatError(f"{place}, as a polygon or a pose has; a box has 4 to 6. {_ADD_HEADER}")
        if len(row.cells) != len(first.cells):
            raise FormatError(f"{place}, but line {first.line:,} has {len(first.cells):,}")
    return len(first.cells)


def _fits_yolo(row: list[float]) -> bool:
    return row[0] >= 0 and is_class_number(row[0]) and all(-_OVERHANG <= value <= 1 + _OVERHANG for value in row[1:])


def _fits_box_first(row: list[float], box_format: str | None) -> bool:
    if len(row) > 5 and not is_class_number(row[5]):
        return False
    has_corners = row[0] <= row[2] and row[1] <= row[3]
    return box_format is not None or (has_corners and all(0 <= score <= 1 for score in row[4:5]))
