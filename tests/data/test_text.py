import numpy as np
import pytest

import opscope
from opscope_engine.data.inputs.sources import open_typed
from opscope_engine.data.tables import decode_text, parse_table
from tests.data.nets import read, said

RIGHT = [[1234.5, -0.25, 3], [0.001, 5, 6]]
CLEAN = "Größe,b,c\n1234.5,-0.25,3\n1e-3,5,6\n"
TABLES = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": "GRÖSSE;B;C\n1.234,5;−0,25;3\n0,001;5;6",
    "quoted": '"größe","b","c"\n"1,234.5","-0.25","3"\n"0.001","5","6"\n',
    "title": "Measured in 2024, by me\nRun;7\n\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "margin": "".join(f",{line},\n" for line in CLEAN.split()),
    "stated separator": "sep=|\n" + CLEAN.replace(",", "|"),
    "fenced": f"```\n{CLEAN}```\n",
    "savetxt": "# " + CLEAN.replace(",", " ") + "# the end\n",
}


@pytest.mark.parametrize("form", TABLES)
def test_table_as_people_save_it_equals_the_clean_one(form):
    table = parse_table(decode_text(TABLES[form].encode(), "it"), "it")
    columns = [table.column(name) for name in ("größe", "B", "c")]
    assert [[table.number(row, column) for column in columns] for row in table.rows] == RIGHT
    np.testing.assert_array_equal(read(TABLES[form].encode(), ("N", 3), "float64").array, RIGHT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_any_usual_encoding_gives_the_same_text(encoding):
    for text in (CLEAN, "é", "GRÖSSE;½ °C", ".5\n.5\n", "[0. 1. 0.]", "µm\n°C\n", "# coding: latin-1\né"):
        assert decode_text(text.encode(encoding), "it") == text
    np.testing.assert_array_equal(read(CLEAN.encode(encoding), (2, 3), "float64").array, RIGHT)


def test_a_header_in_another_code_page_leaves_the_numbers_readable():
    assert read("幅,高さ\n1.5,2.5\n3.5,4.5\n".encode("shift_jis"), ("N", 2)).array.tolist() == [[1.5, 2.5], [3.5, 4.5]]


@pytest.mark.parametrize(
    "text",
    [
        "1234.5\n-0.25\n3\n.001\n5\n6",
        "1234,5\n-0,25\n3\n0,001\n5\n6",
        "1234,5 -0,25 3\n0,001 5 6",
        "1234.5, -0.25, 3, 0.001,\n5, 6",
        str(RIGHT),
        repr(np.array(RIGHT, np.float32)),
        ",0,1,2\n0,1234.5,-0.25,3\n1,0.001,5,6\n",
        "          0     1  2\n0  1234.500 -0.25  3\n1     0.001  5.00  6",
        ",a,b,c\n0,1234.5,-0.25,3\n1,0.001,5,6\n",
        "0,1,2\n1234.5,-0.25,3.0\n0.001,5.0,6.0\n",
    ],
)
def test_numbers_as_programs_print_them(text):
    np.testing.assert_array_equal(read(text.encode(), (1, 2, 3), "float64").array, [RIGHT])


def test_the_input_settles_whether_a_comma_parts_numbers_or_else_it_is_refused():
    assert read(b"3,25\n1,5\n", ("N", 2)).array.tolist() == [[3, 25], [1, 5]]
    feed = read(b"3,25\n1,5\n", (2, 1))
    assert (feed.array.tolist(), "decimal marks" in said(feed)) == ([[3.25], [1.5]], True)
    with pytest.raises(opscope.OpscopeError, match="commas are ambiguous"):
        read(b"3,25\n1,5\n", ("N",))


@pytest.mark.parametrize(
    "text",
    [
        "[[1,2,3],[4,5,255]]",
        "[1, 2, 3]\n[4, 5, 255]",
        "[1 2 3; 4 5 255]",
        "x = np.array([[1, 2, 3], [4, 5, 255]], dtype=np.uint8)",
        "[array([1., 2., 3.]), array([4., 5., 255.])]",
        str([list(np.float32([1, 2, 3])), list(np.int64([4, 5, 255]))]),
        "#include <x.h>\n// 2 rows\nstatic const float x[2][3] = {{1.0f, 2.f, 3e0F}, /* 9 */ {4, 5u, 0xff},};",
        "unsigned char x[2][3] = {\n  0x01, 0x02, 0x03, 0x04, 0x05, 0xff\n};\nunsigned int x_len = 6;",
    ],
)
def test_brackets_keep_their_shape(text):
    assert read(text.encode(), ("N", "M")).array.tolist() == [[1, 2, 3], [4, 5, 255]]
    with pytest.raises(opscope.OpscopeError, match=r"brackets give the shape \[2, 3\]"):
        read(text.encode(), (3, 2))
    assert read(text.encode(), (3, 2), shape=(3, 2)).array.tolist() == [[1, 2], [3, 4], [5, 255]]


def test_bare_hexadecimal_numbers_and_typed_brackets():
    assert read(b"0x01, 0xff,\n0x1F", ("N",), "uint8").array.tolist() == [1, 255, 31]
    assert open_typed("[[1,2,3],[4,5,6]]").content.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_the_input_settles_whether_the_first_row_is_pandas_header_or_else_it_is_refused():
    text = b"0,1,2\n7,8,9\n4,5,6\n"
    assert read(text, (2, 3)).array.tolist() == [[7, 8, 9], [4, 5, 6]]
    assert read(text, ("N", 3), shape=(3, 3)).array[0].tolist() == [0, 1, 2]
    assert read(b"0\n0.5\n1.5\n", (2,)).array.tolist() == [0.5, 1.5]
    assert read(b"0\n5\n3\n", ("N",)).array.tolist() == [0, 5, 3]
    for doubtful, shape in ((text, ("N", 3)), (b"0;1;2\n7,5;8;9", ("N", 3)), (b"0\n0.5\n1.5\n", ("N",))):
        with pytest.raises(opscope.OpscopeError, match="first row is ambiguous"):
            read(doubtful, shape)


def test_large_integers_and_truth_values_keep_their_value():
    assert read(b"id\n9007199254740993\n1", (2,), "int64").array.tolist() == [2**53 + 1, 1]
    assert read(b"18446744073709551557 1", (2,), "uint64").array.tolist() == [2**64 - 59, 1]
    assert read(b"TRUE,false\n0,1", (2, 2), "bool").array.tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b;c\n1;2;3\n1,234;5;6", "line 3, column 'a': '1,234' is ambiguous: it may mean 1.234 or 1234"),
        ("1,2,3\n\n4,x,6", "line 3, column 2: expected a number, but found 'x'"),
        ("#DIV/0!,2,3\n4,5,6", "line 1, column 1: expected a number, but found '#DIV/0!'"),
        ("1 2 3\n4 5 #N/A", "line 2, column 3"),
        ("n/a,2\n3,4\n5,6\n7,8", "line 1, column 1"),
        ("1,,3\n4,5,6", "line 1, column 2: expected a number, but found nothing"),
        ("a,b,c\n1,2\n4,5,6,7", "line 2, column 'c'"),
        ('a,b,c\n1,"2,3\n4,5,6\n', "line 2: a quotation mark"),
        ("1.5 2\n3 4\n5 6", "the wrong way round"),
        ("1 2 3 4", "holds 4 values, and the input takes a multiple of 3"),
        ("[1, 2, ..., 9]", "in place of most of its values"),
        ("[[1, 2], [3, 4, 5, 6]]", "differ in length"),
        ("[[1, 2, 3], [4, 5, 6", "cut off"),
        ("int x[6] = {1, 2, 3};", r"declares an array of \[6\], but lists 3"),
        ("int x[] = {1, 2, 010};", "octal"),
        ("just words", "holds no numbers"),
    ],
)
def test_bad_text_is_refused_with_its_line(text, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        read(text.encode(), ("N", 3))


@pytest.mark.parametrize(
    "text",
    [b"0,1.5,2.0\n1,3.0,4.5\n", b"index,a,b\n0,1.5,2.0\n1,3.0,4.5\n", b'"V1" "V2"\n"1" 1.5 2\n"2" 3 4.5\n'],
)
def test_a_column_that_counts_the_rows_is_skipped_if_the_input_has_no_room_for_it_and_else_pointed_out(text):
    assert read(text, (2, 2)).array.tolist() == [[1.5, 2], [3, 4.5]]
    kept = read(text, ("rows", "columns"))
    assert (kept.array.shape, "though it counts the rows" in " ".join(kept.assumptions)) == ((2, 3), True)


def test_row_numbers_that_went_through_pandas_twice_are_skipped():
    assert read(b"Unnamed: 0,a,b\n4,1,2\n7,3,4\n", ("rows", "columns")).array.tolist() == [[1, 2], [3, 4]]
