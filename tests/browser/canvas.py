"""A user's hands on the canvas of a notebook. Nothing here reaches past the mouse and the keyboard."""

import re

from playwright.sync_api import expect


class Canvas:
    SELECTED = re.compile("ops-selected")

    def __init__(self, notebook):
        self.notebook, self.page = notebook, notebook.page
        self.root = self.page.locator(".ops-editor")
        self.surface = self.root.locator(".ops-canvas")
        self.boxes = self.root.locator(".ops-box")
        self.verdict = self.root.locator(".ops-verdict")
        expect(self.surface).to_be_visible()

    def box(self, name):
        return self.root.locator(f'.ops-box[data-name="{name}"]')

    def middle(self, element):
        # An element that is drawn anew just now has no box.
        box = element.bounding_box() or element.bounding_box()
        return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)

    def centre(self, name):
        return self.middle(self.box(name).locator(".ops-body"))

    def drag(self, start, end):
        mouse = self.page.mouse
        mouse.move(*start)
        mouse.down()
        mouse.move(*end, steps=3)
        mouse.up()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def drop(self, op, x, y):
        """Drag an op from the palette to a point of the canvas."""
        self.root.get_by_label("Find an op to add").click()
        self.page.keyboard.type(op)
        corner = self.surface.bounding_box()
        self.drag(self.middle(self.root.locator(f'[data-op="{op}"]').first), (corner["x"] + x, corner["y"] + y))
        self._await_form(op)

    def add_by_key(self, op):
        self.keys("a")
        self.page.keyboard.type(op)
        self.keys("Enter")
        self._await_form(op)

    def wire(self, source, target, slot=None):
        port = self.box(target).locator(f'[data-in="{slot}"]' if slot else "[data-in]")
        self.drag(self.middle(self.box(source).locator("[data-out]").first), self.middle(port))
        expect(port).to_have_class(re.compile("ops-port-wired"))

    def type(self, texts):
        """Type into the form's fields, by their labels."""
        for label, text in texts.items():
            self.root.locator(".ops-form").get_by_label(label, exact=True).click()
            self.keys("Control+a")
            self.page.keyboard.type(text)
            self.keys("Enter")

    def find(self, name):
        self.root.get_by_label("Find a node, op or tensor").click()
        self.keys("Control+a")
        self.page.keyboard.type(name)
        self.keys("Enter")
        expect(self.box(name)).to_have_class(self.SELECTED)

    def file(self, button, path, outcome=None):
        self.root.locator(".ops-toolbar").get_by_role("button", name=button).click()
        self.page.keyboard.type(path)
        self.keys("Enter")
        if outcome:
            expect(self.root.locator(".ops-hint")).to_have_text(outcome)

    def _await_form(self, op):
        expect(self.root.locator(".ops-form strong")).to_have_text(op)
        expect(self.root.locator(".ops-box.ops-selected")).to_have_count(1)
