"""Works a canvas through the messages that the browser would send."""

import json

from tests.views.graph.scenes import scene_in


class Refused(Exception):
    pass


def end(place, slot=0):
    return {"place": place, "slot": slot}


class Hand:
    def __init__(self, builder):
        self.builder, self.canvas, self.net = builder, builder._canvas, builder.net
        self._answers = []
        self.canvas.send = lambda message, buffers=None: self._answers.append(message)

    def send(self, command, **args):
        message = json.loads(json.dumps({"id": "1", "command": command, "args": args}))
        self.canvas._dispatch(None, message, [])
        answer = self._answers.pop()
        if answer["type"] == "error":
            assert not answer["message"].startswith("Unexpected"), (message, answer["message"])
            raise Refused(answer["message"])
        return answer["data"]

    @property
    def scene(self):
        return scene_in(self.canvas)

    @property
    def boxes(self):
        """By place."""
        solid = [box for box in self.scene["boxes"] if "far" not in box]
        return {("node" if box["kind"] == "op" else box["kind"], box["name"]): box for box in solid}

    @property
    def corners(self):
        return {place: (box["x"], box["y"]) for place, box in self.boxes.items()}

    @property
    def status(self):
        return self.canvas._status

    @property
    def fields(self):
        return {field["key"]: field for section in self.canvas._form["sections"] for field in section["fields"]}

    def choose(self, *places):
        self.send("choose_boxes", places=places, how="only")

    def pick(self, tensor):
        self.send("pick", kind="tensor", name=tensor, path=[])

    def add(self, op, attach=True, domain=""):
        """Returns the new box's place."""
        domain = None if op in ("Input", "Output", "Constant") else domain
        self.send("add", op=op, domain=domain, at=[0, 0], attach=attach)
        return list(self.boxes)[self.canvas._marks["chosen"][0]]

    def connect(self, source, target, slot=None, output=0):
        self.send("connect", source=end(source, output), target=end(target, slot))

    def type(self, key, text=""):
        refusal = self.send("set_field", target=self.canvas._form["target"], key=key, text=text)["refusal"]
        if refusal:
            raise Refused(refusal)
