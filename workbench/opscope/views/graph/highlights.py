"""Colours and notes laid over a graph, in place of its op families: what changed, what is wrong, what is slow."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from opscope.state.document import Highlight, Selection
from opscope.views.graph.scene import Json, Scene
from opscope.views.graph.viewpoint import Viewpoint

PLAIN = "#a3a3a3"


def highlighted(viewpoint: Viewpoint, highlights: Mapping[Selection, Highlight] | None) -> Scene:
    """The viewpoint's scene. A box that hides several highlights takes the colour of the first."""
    scene = viewpoint.scene
    if highlights is None:
        return scene
    held: dict[int, list[Selection]] = defaultdict(list)
    for target in highlights:
        if (number := viewpoint.box_of(target)) is not None:
            held[number].append(target)

    boxes = [_plain(box) for box in scene.boxes]
    for number, targets in held.items():
        box = boxes[number]
        is_box = (box["kind"] != "fold", viewpoint.path, box["name"])
        own = [highlights[target] for target in targets if (True, target.path, target.name) == is_box]
        shown = own[0] if own else highlights[targets[0]]
        tag = shown.tag if own else f"{len(targets):,} inside"
        box |= {"colour": shown.colour, "highlight": {"tag": tag, "note": shown.note if own else ""}}
    colours = {highlight.legend: highlight.colour for highlight in highlights.values() if highlight.legend}
    legend = [{"label": label, "colour": colour, "families": ()} for label, colour in colours.items()]
    return replace(scene, boxes=boxes, legend=legend)


def _plain(box: Json) -> Json:
    plain = {key: value for key, value in box.items() if key != "shares"}
    return plain | {"colour": PLAIN} if "colour" in box else plain
