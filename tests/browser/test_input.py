import base64

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from opscope import examples

CELL = "import opscope\nnet = opscope.examples.detector()\nbench = opscope.Workbench(net, backend='reference')\nbench"
DROP = """([name, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))], name));
    return data;
}"""


def test_a_photo_is_picked_uploaded_or_dropped_and_the_boxes_lie_on_it(lab, open_notebook):
    # The sample, sixteen times as large and between two bands: over 10 MB as a BMP.
    folder = lab.folder / "my photos"
    folder.mkdir(exist_ok=True)
    wide = Image.new("RGB", (2560, 2048))
    wide.paste(examples.picture().resize((2048, 2048)), (256, 0))
    wide.save(folder / "wide.bmp")
    examples.picture(1).save(folder / "small.png")
    notebook = open_notebook(CELL)
    page = notebook.page
    page.get_by_role("tab", name="Input").click()
    view = page.locator(".ops-inputs")
    assumptions, code, status = (
        view.get_by_label("Assumptions"),
        view.get_by_label("Python"),
        view.get_by_role("status"),
    )
    expect(view).to_contain_text("seeded random values")

    view.get_by_label("Path").fill("absent.jpg")
    page.keyboard.press("Enter")
    expect(view.get_by_role("alert")).to_contain_text("there is no file 'absent.jpg'")
    expect(view.get_by_label("Path")).to_have_value("absent.jpg")
    view.get_by_role("button", name="Browse").click()
    view.get_by_role("button", name="my photos").click()
    # The second half of a slow double click lands on the new list.
    view.get_by_role("button", name="wide.bmp").dispatch_event("click", {"detail": 2})
    notebook.evaluate("0")
    expect(view.get_by_role("button", name="small.png")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(assumptions).to_contain_text("Stretched from 2560 × 2048 to 128 × 128.")
    expect(view.get_by_role("alert")).to_have_count(0)

    small = base64.b64encode((folder / "small.png").read_bytes()).decode()
    view.dispatch_event("drop", {"dataTransfer": page.evaluate_handle(DROP, ["dropped.png", small])})
    expect(code).to_contain_text("'dropped.png'")
    with page.expect_file_chooser() as choosing:
        view.get_by_role("button", name="Upload").click()
    choosing.value.set_files(folder / "wide.bmp")
    expect(code).to_contain_text("'wide.bmp'")
    expect(status).to_have_text("Not applied yet")

    view.get_by_label("Fit", exact=True).select_option("crop")
    expect(assumptions).not_to_contain_text("Stretched")
    view.get_by_label("Scale", exact=True).fill("1/256")
    view.get_by_role("button", name="Apply").click()
    expect(status).to_have_text("The run uses this")
    expect(code).to_contain_text("scale=1/256")
    expect(page.locator(".ops-notes")).to_contain_text("Assumed of 'wide.bmp'")

    found = np.array(notebook.evaluate("bench.stepper.run() or bench.boxes.picture_boxes[bench.boxes.kept].tolist()"))
    truth = examples.truth()["boxes"] * 16 + [256, 0, 256, 0]
    assert len(found) == len(truth)
    # Within four of the model's pixels.
    assert np.abs(found[:, None] - truth).max(axis=2).min(axis=0).max() < 4 * 16
    assert notebook.errors == []
