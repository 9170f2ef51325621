"""The byte explorer, the round trip and the diff. They share one notebook, and each test runs a cell of its own."""

import struct

import pytest
from playwright.sync_api import expect

import opscope
from tests.views.bytes.nets import NAME, WEIGHTS, awkward, offset_of

HUGE = 5 * 2**30
CELLS = {
    "imports": "import opscope, numpy as np\nfrom tests.views.bytes.nets import *",
    "explorer": "opscope.ByteExplorer(awkward())",
    "huge": "opscope.ByteExplorer('huge.opsn')",
    "damaged": "opscope.ByteExplorer(opscope.serialize(awkward())[:400])",
    "trip": "opscope.RoundTrip(awkward(), feeds={'x': np.ones((2, 2), 'float32')})",
    "scope": "opscope.RoundTrip(opscope.Scope({'w': WEIGHTS}))",
    "diff": "opscope.DiffView(*before_and_after())",
    "bench": "net = awkward()\nbench = opscope.Workbench(net, backend='reference')\nbench",
}
DATA = opscope.serialize(awkward())


@pytest.fixture(scope="module")
def notebook(lab):
    with lab.notebook(*CELLS.values(), run=False, height=1200) as notebook:
        notebook.run(0)
        yield notebook


@pytest.fixture
def show(notebook):
    yield lambda name: notebook.run(list(CELLS).index(name))
    assert notebook.errors == []
    expect(notebook.page.locator(".ops-error[role=alert]:visible")).to_have_count(0)
    notebook.command("notebook:clear-all-cell-outputs")


def cell(view, offset):
    return view.locator(f'.ops-hex-digits [data-offset="{offset}"]')


def box(view, name):
    return view.locator(f'[data-box][data-name="{name}"]')


def go_to(view, text):
    view.get_by_label("Go to byte", exact=True).fill(str(text))
    view.page.keyboard.press("Enter")
    expect(view.locator(".ops-hex")).to_be_focused()


def expect_cursor(view, offset):
    expect(view.locator(".ops-hex-digits .ops-cursor")).to_have_attribute("data-offset", str(offset))


def test_bytes_fields_sizes_and_graph_are_linked(show):
    view = show("explorer")
    keys, meaning, field = view.page.keyboard, view.locator(".ops-meaning"), view.locator('[aria-selected="true"]')
    cell(view, 0).click()
    expect_cursor(view, struct.unpack_from("<I", DATA)[0])
    keys.press("Backspace")
    expect_cursor(view, 0)
    cell(view, 5).hover()
    expect(meaning).to_contain_text("'OPSN'")

    go_to(view, hex(DATA.index(b"Neg\0")))
    expect(field).to_have_text("op'Neg'")
    expect(view.locator("[data-box].ops-selected")).to_have_attribute("data-name", "neg")
    box(view, NAME).click()
    expect(field).to_contain_text(f"Node '{NAME}'")
    view.get_by_role("treeitem").filter(has_text="'Add'").click()
    expect_cursor(view, DATA.index(b"Add\0"))
    keys.press("ArrowUp")
    expect(field).to_have_text(f"name'{NAME}'")

    view.get_by_role("button", name="By tensor").click()
    view.locator('.ops-tiles [data-name="w"]').click()
    expect_cursor(view, DATA.index(WEIGHTS.tobytes()))
    expect(view.locator("[data-box].ops-reader")).to_have_attribute("data-name", NAME)
    view.locator(".ops-hex").focus()
    for key in ("d", "d", *["ArrowRight"] * 4):
        keys.press(key)
    expect(meaning.locator(".ops-element")).to_have_text("[0, 1] = -0.0")
    expect(view.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(len(CELLS))


def test_every_row_of_a_file_of_five_gigabytes_can_be_reached(lab, show):
    with (lab.folder / "huge.opsn").open("wb") as file:
        file.write(DATA)
        for offset, byte in ((2**32 + 5, b"\xab"), (HUGE - 1, b"\xcd")):
            file.seek(offset)
            file.write(byte)
    view = show("huge")
    mouse = view.page.mouse
    go_to(view, 2**32 + 5)
    expect(cell(view, 2**32 + 5)).to_have_text("ab")
    cell(view, 2**32 + 5).hover()
    top = cell(view, 2**32 + 5).bounding_box()["y"]
    mouse.wheel(0, 7)
    view.page.wait_for_function(
        "([cell, y]) => cell.getBoundingClientRect().y === y", arg=[cell(view, 2**32 + 5).element_handle(), top - 7]
    )
    view.locator(".ops-hex-thumb").hover()
    mouse.down()
    mouse.move(700, 1190, steps=5)
    mouse.up()
    expect(cell(view, HUGE - 1)).to_have_text("cd")
    assert view.locator(".ops-hex-row").count() < 25


def test_a_damaged_file_shows_what_is_sound_and_where_it_breaks(show):
    view = show("damaged")
    [first, *_] = opscope.annotate(DATA[:400]).damage
    expect(view.locator(".ops-damage")).to_contain_text("the data ends at byte 400")
    expect(cell(view, first.offset)).to_have_attribute("data-kind", "damaged")
    expect(view.get_by_role("treeitem").filter(has_text="name'awkward'")).to_be_visible()


def test_a_changed_byte_gives_another_value_or_a_refusal_and_can_be_undone(show):
    view = show("trip")
    keys, same = view.page.keyboard, view.locator('.ops-verdict[data-state="same"]')
    weight = view.locator(".ops-entry", has_text="weightw").locator(".ops-mono")
    expect(same).to_have_count(3)
    expect(weight).to_have_text(["float32 [2, 2]: [NaN, -0.0, 1.5, 2.6e-7]"] * 2)
    expect(view.locator(".ops-entry", has_text="inputx").locator(".ops-mono").last).to_contain_text("scale 2.6e-7,")

    go_to(view, sign := offset_of(DATA, 1.5) + 3)
    expect_cursor(view, sign)
    keys.type("bf\n")
    expect(weight.last).to_have_text("float32 [2, 2]: [NaN, -0.0, -1.5, 2.6e-7]")
    expect(box(view.locator(".ops-after"), NAME).locator(".ops-highlight")).to_have_text("± weights")
    expect(view.locator(".ops-verdict").last).to_contain_text("-2.5 → 0.5")

    keys.press("Control+Home")
    keys.type("1\n")
    expect(view.locator(".ops-refusal")).to_contain_text("Refused at byte 0")
    keys.press("Control+z")
    view.get_by_role("button", name="Undo").click()
    expect(same).to_have_count(3)
    expect(cell(view, sign)).to_have_text("3f")

    view.get_by_label("Format").select_option("onnx")
    expect(view.locator(".ops-between header")).to_have_text(
        f"ONNX · {len(opscope.serialize(awkward(), 'onnx'))} bytes"
    )
    expect(same).to_have_count(3)


def test_a_scope_shows_the_bytes_that_its_view_shares(show):
    view = show("scope")
    start = opscope.Scope({"w": WEIGHTS}).to_bytes().index(WEIGHTS.tobytes())
    expect(view.locator(".ops-memory")).to_have_text(["copyown memory", f"zero-copyshares {start}–{start + 15}"])
    view.locator(".ops-shared").click()
    expect_cursor(view, start)


def test_the_list_of_changes_is_linked_to_both_graphs(show):
    view = show("diff")
    before, after = view.locator(".ops-graph").nth(0), view.locator(".ops-graph").nth(1)
    expect(box(before, "gone").locator(".ops-highlight")).to_have_text("− removed")
    view.get_by_role("option").filter(has_text="added node new").click()
    expect(after.locator("[data-box].ops-selected .ops-highlight")).to_have_text("+ added")
    view.page.keyboard.press("ArrowUp")
    expect(before.locator("[data-box].ops-selected")).to_have_attribute("data-name", "same")
    box(after, "scale").click()
    expect(view.locator('[aria-selected="true"]')).to_contain_text("1 of 2 values moved: [1] 2.0 → 2.5")


def test_bytes_and_graph_outlive_a_reload_of_the_page(notebook, show):
    view = show("explorer")
    box(view, "neg").click()
    expect(view.locator(".ops-meaning")).to_contain_text("node neg")
    notebook.reload()
    expect(view.locator(".ops-hex-digits .ops-cursor")).to_have_attribute("data-kind", "table")
    expect(view.locator("[data-box].ops-selected")).to_have_attribute("data-name", "neg")


def test_the_workbenchs_tab_shares_the_selection_and_follows_edits(notebook, show):
    view = show("bench")
    box(view, "neg").click()
    expect(view.locator(".ops-bytes")).to_have_count(0)
    view.get_by_role("tab", name="Bytes").click()
    expect(view.locator('.ops-tree [aria-selected="true"]')).to_contain_text("Node 'neg'")
    go_to(view, DATA.index(b"Add\0"))
    expect(view.locator("[data-box].ops-selected")).to_have_attribute("data-name", NAME)
    notebook.evaluate(f"net.replace({NAME!r}, 'Mul')")
    expect(view.locator(".ops-tree")).to_contain_text("op'Mul'")
