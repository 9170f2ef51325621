"""A whole graph as a file: DOT for Graphviz, SVG and PNG as it lies on the canvas, or the Python that builds it."""

import math
import os
import re
from collections.abc import Callable
from xml.etree import ElementTree

import graphviz
from PIL import Image

from opscope.views.graph.preview import DANGER, FILL_STRENGTH, LINE, MARGIN, OVERSAMPLING, PAPER, Sheet
from opscope.views.graph.scene import LABEL_LETTER, TITLE_LETTER, Json, Scene, info_of, shape_label
from opscope.views.previews import INK, MUTED, WIDTH, paled, png_bytes
from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError
from opscope_engine.files import as_path
from opscope_engine.formats.python import to_python
from opscope_engine.graph import Analysis, Net

MOST_PIXELS = 40_000_000
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def export(path: str | os.PathLike[str], scene: Scene, graph: Analysis, net: Net) -> None:
    target = as_path(path, "a path to export to")
    makers: dict[str, Callable[[], bytes]] = {
        ".dot": lambda: dot_source(scene, graph).encode(),
        ".svg": lambda: svg_source(scene).encode(),
        ".png": lambda: _png(scene),
        ".py": lambda: to_python(net).encode(),
    }
    if target.suffix.lower() not in makers:
        raise FormatError(f"cannot export as {target.suffix!r}; expected a path that ends in {', '.join(makers)}")
    content = makers[target.suffix.lower()]()
    with replacing(target) as file:
        file.write(content)


def dot_source(scene: Scene, graph: Analysis) -> str:
    """Vertices are numbers, so a name from the model only ever appears inside a quoted label."""

    def label(*lines: str) -> str:
        text = _UNPRINTABLE.sub("\ufffd", "\n".join(lines)).replace("&", "&amp;")
        plain: str = graphviz.nohtml(text.replace("\\", "\\\\").replace("\n", "\\n"))
        return plain

    font = {"fontname": "sans-serif", "fontsize": "11"}
    dot = graphviz.Digraph(node_attr={"style": "rounded,filled", **font}, edge_attr={**font, "color": LINE})
    for vertex, box in enumerate(scene.boxes[: len(scene.diagram.boxes)]):
        text, shape = (label(box["title"], box["note"]), "box") if "note" in box else (label(box["title"]), "ellipse")
        dot.node(str(vertex), text, shape=shape, color=_outline(box), fillcolor=_fill(box))
    for (tail, head), tensors in scene.diagram.links.items():
        for tensor in tensors:
            dot.edge(str(tail), str(head), label(f" {shape_label(info_of(graph, tensor))}"), tooltip=label(tensor))
    return str(dot.source)


def svg_source(scene: Scene) -> str:
    left, top, width, height = _frame(scene)
    style = {"font-family": "sans-serif", "text-anchor": "middle", "viewBox": f"{left} {top} {width} {height}"}
    root = ElementTree.Element("svg", style, xmlns="http://www.w3.org/2000/svg", width=f"{width}", height=f"{height}")

    def add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag, {key.replace("_", "-"): str(v) for key, v in attributes.items()})
        element.text = _UNPRINTABLE.sub("\ufffd", text)
        return element

    add(root, "rect", x=left, y=top, width=width, height=height, fill=PAPER)
    head = add(root, "marker", id="head", orient="auto", overflow="visible", markerUnits="userSpaceOnUse")
    add(head, "path", d="M0 0l-7 3v-6z", fill=LINE)
    for edge in scene.edges:
        x, y, *rest = edge["path"]
        colour, course = DANGER if "fault" in edge else LINE, f"M{x} {y}C{' '.join(map(str, rest))}"
        add(
            add(root, "path", d=course, fill="none", stroke=colour, marker_end="url(#head)"),
            "title",
            edge["tensors"][0],
        )
    for text, x, y in (edge["label"] for edge in scene.edges if "label" in edge):
        add(
            root,
            "rect",
            x=x - len(text) * LABEL_LETTER // 2,
            y=y - 6,
            width=len(text) * LABEL_LETTER,
            height=12,
            fill=PAPER,
        )
        add(root, "text", text, x=x, y=y + 3.5, font_size=10, fill=MUTED)
    for box in scene.boxes:
        group, middle, room = add(root, "g"), box["x"] + box["width"] / 2, box["width"] - 12
        add(group, "title", box["name"])
        rect = {key: box[key] for key in ("x", "y", "width", "height")}
        add(group, "rect", **rect, rx=5 if "note" in box else box["height"] / 2, fill=_fill(box), stroke=_outline(box))
        title = _ending(box["title"], room / (TITLE_LETTER if "note" in box else LABEL_LETTER + 0.5))
        if "note" in box:
            add(group, "text", title, x=middle, y=box["y"] + 16.5, font_size=12, font_weight=600, fill=INK)
            note = _ending(box["note"], room / LABEL_LETTER)
            add(group, "text", note, x=middle, y=box["y"] + 30.5, font_size=10, fill=MUTED)
        else:
            add(group, "text", title, x=middle, y=box["y"] + box["height"] / 2 + 4, font_size=11, fill=INK)
    return ElementTree.tostring(root, encoding="unicode")


def _png(scene: Scene) -> bytes:
    """At twice the canvas's size if that is not too large. It is painted a tile at a time."""
    left, top, width, height = _frame(scene)
    shrink = math.ceil(math.sqrt(width * height * OVERSAMPLING**2 / MOST_PIXELS))
    side = WIDTH * OVERSAMPLING // shrink
    picture = Image.new("RGB", (math.ceil(width * side / WIDTH), math.ceil(height * side / WIDTH)), PAPER)
    tiles: dict[tuple[int, int], list[Json]] = {}
    for item in (*scene.edges, *scene.boxes):
        x0, y0, x1, y1 = _extent(item)
        for row in range((y0 - top - MARGIN) // WIDTH, (y1 - top + MARGIN) // WIDTH + 1):
            for column in range((x0 - left - MARGIN) // WIDTH, (x1 - left + MARGIN) // WIDTH + 1):
                tiles.setdefault((row, column), []).append(item)
    for (row, column), items in tiles.items():
        sheet = Sheet(left + column * WIDTH, top + row * WIDTH, WIDTH)
        edges = [item for item in items if "path" in item]
        for edge in edges:
            sheet.edge(edge["path"], DANGER if "fault" in edge else LINE)
        sheet.labels(edges)
        for box in items[len(edges) :]:
            sheet.box(box, marked=False)
        picture.paste(sheet.image.resize((side, side), Image.Resampling.BOX), (column * side, row * side))
    return png_bytes(picture, compress_level=3)


def _extent(item: Json) -> tuple[int, int, int, int]:
    """Of a box, or of an edge with its label."""
    if "path" not in item:
        return item["x"], item["y"], item["x"] + item["width"], item["y"] + item["height"]
    xs, ys = item["path"][::2], item["path"][1::2]
    if "label" in item:
        text, x, y = item["label"]
        xs, ys = [*xs, x - len(text) * LABEL_LETTER // 2, x + len(text) * LABEL_LETTER // 2], [*ys, y]
    return min(xs), min(ys), max(xs), max(ys)


def _frame(scene: Scene) -> tuple[int, int, int, int]:
    """Left, top, width and height."""
    lefts, tops, rights, bottoms = zip(
        *map(_extent, scene.boxes + scene.edges) if scene.boxes else [(0,) * 4], strict=True
    )
    left, top = min(lefts) - MARGIN, min(tops) - MARGIN
    return left, top, max(rights) + MARGIN - left, max(bottoms) + MARGIN - top


def _outline(box: Json) -> str:
    return DANGER if "problem" in box else str(box.get("colour", INK))


def _fill(box: Json) -> str:
    return "#" + bytes(paled(box.get("colour", "white"), FILL_STRENGTH)).hex()


def _ending(text: str, letters: float) -> str:
    return text if len(text) <= letters else f"…{text[1 - int(letters) :]}"
