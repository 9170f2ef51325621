from playwright.sync_api import expect

FAULTY = """
import time, numpy as np, opscope

def same(x):
    return x

@opscope.register_kernel("Identity")
def kernel(x):
    return np.where(x == 30, x + 1, x)

def ramp(generator, shape, dtype):
    return np.arange(np.prod(shape)).reshape(shape)

shapes, dtypes = [(3,), (7, 9), (2, 0)], ["float32", "int32"]
opscope.ArenaView(opscope.Arena("Identity", shapes, dtypes=dtypes, baseline=same, data=ramp))
"""
MENDED = 'opscope.register_kernel("Identity")(same);'
UNREACHED = """
opscope.register_kernel("Identity", dtypes=["float32"])(same)
opscope.ArenaView(opscope.Arena("Identity", shapes, dtypes=dtypes, baseline=lambda x: x))
"""
ENDLESS = """
def slow(x):
    time.sleep(0.02)
    return x

many = opscope.ArenaView(opscope.Arena("Identity", [(size,) for size in range(1, 10_001)], baseline=slow))
many
"""
# While a cell waits, another view shows the progress. It gives way to this one.
RESULT = ".jp-OutputArea-executeResult .ops-arena"
START_CELL = """(index) => {
    jupyterapp.shell.currentWidget.content.activeCellIndex = index;
    jupyterapp.commands.execute("notebook:run-cell");
}"""


def test_a_failure_is_opened_shrunk_and_mended_and_a_long_run_is_cancelled(open_notebook):
    notebook = open_notebook(FAULTY, MENDED, ENDLESS, UNREACHED, run=False)
    page = notebook.page
    view = notebook.run(0).locator(RESULT)
    case, cells = view.get_by_label("Opened case"), view.get_by_role("gridcell")
    expect(view).to_contain_text("4 of 6 passed")
    expect(cells.nth(2)).to_have_attribute("data-sign", "✕")
    expect(case).to_contain_text("Shrunk to[1, 1], float32")
    expect(case.locator("mark")).to_have_text(["31.0", "30.0"])

    cells.first.click()
    expect(case).to_contain_text("[3], float32passed")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    expect(case.locator("mark")).to_have_text(["31", "30"])
    expect(case.get_by_label("Python")).to_contain_text('opscope.Arena("Identity", [[x0]], baseline=same).check()')
    page.keyboard.press("n")
    expect(case).to_contain_text("[7, 9], float32")
    view.get_by_role("button", name="Speed").click()
    expect(view.locator('[role="gridcell"][data-pace]')).to_have_count(4)

    notebook.run(1)
    view.get_by_role("button", name="Run again").click()
    expect(view).to_contain_text("6 of 6 passed")
    expect(case).to_contain_text("[7, 9], float32passed")

    page.evaluate(START_CELL, 2)
    many = notebook.output(2).locator(".ops-arena")
    expect(many.get_by_role("gridcell").first).to_have_attribute("data-outcome", "passed")
    many.get_by_role("button", name="Cancel").click()
    many = notebook.output(2).locator(RESULT)
    expect(many).to_contain_text("not run")
    many.get_by_role("grid").press("End")
    expect(many.get_by_label("Opened case")).to_contain_text("[10000], float32not run")
    expect(many.locator('[aria-selected="true"]')).to_have_attribute("data-label", "[10000]")
    assert many.get_by_role("gridcell").count() < 500

    unreached = notebook.run(3).locator(RESULT)
    expect(unreached).to_contain_text("3 of 6 passed3 untested")
    expect(unreached.get_by_role("gridcell").nth(1)).to_have_attribute("data-outcome", "untested")
    assert notebook.errors == []
