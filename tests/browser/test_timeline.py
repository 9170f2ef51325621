from playwright.sync_api import expect

CELL = """
import numpy as np, opscope
from tests.data.streams.nets import integrator

net = integrator()
stepper = opscope.Stepper(net, opscope.Frames(np.ones(24), net), backend="reference")
stepper
"""


def test_a_stream_is_stepped_played_plotted_and_reset(open_notebook):
    notebook = open_notebook(CELL)
    row = notebook.output(0).locator(".ops-timeline")
    expect(row.get_by_role("list", name="Carried state")).to_contain_text("stateN → state")
    row.get_by_role("button", name="Next frame").click()
    expect(row).to_contain_text("Frame 1")
    row.get_by_role("button", name="Run on to the end").click()
    expect(row).to_contain_text("Frame 5, the last")
    expect(row.locator(".ops-scale span")).to_have_text(["-1", "-6"])
    row.get_by_role("combobox").select_option("stateN")
    expect(row.locator(".ops-scale span")).to_have_text(["6", "1"])
    row.get_by_role("button", name="Reset the state").click()
    expect(row).to_contain_text("Frame 0")
    assert notebook.evaluate("stepper.tensor('state').tolist()") == [[0] * 4]
    assert notebook.errors == []
