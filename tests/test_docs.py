"""The manual's Python runs, and its links lead somewhere.

A page's blocks share one namespace and one folder. A block that cannot run here stands under a comment that says why:
`<!-- not run: REASON -->`.
"""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import ipywidgets
import numpy as np
import pytest

import opscope
from opscope.examples._detector import PICTURES
from tests.corpus import shared_path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

FENCE = re.compile(
    r"^(?P<excuse> *<!-- not run: \S.* -->\n+)?(?P<indent> *)```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)
LINK = re.compile(r"\]\(([^)\s]+)\)")

# What the pages call the reader's own.
PRELUDE = "import opscope\nfeeds = opscope.examples.feeds()\nimage = feeds['image']\n"
CORPUS_FILES = {"yolox_nano_nms.onnx": "corpus/onnx/yolox_nano_nms/model.onnx"}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def program_of(text):
    """A page's Python, each line where it stands on the page, so that a traceback points there."""
    lines = [""] * (text.count("\n") + 1)
    for block in FENCE.finditer(text):
        if block["language"] in ("python", "py") and not block["excuse"]:
            first = text.count("\n", 0, block.start("code"))
            code = [line.removeprefix(block["indent"]) for line in block["code"].splitlines()]
            lines[first : first + len(code)] = code
    return "\n".join(lines)


def anchors_of(text):
    """As GitHub names them."""
    anchors = []
    for heading in re.findall(r"^#+ (.+)$", FENCE.sub("", text), re.MULTILINE):
        stem = anchor = re.sub(r"[^\w\- ]", "", LINK.sub("", heading).lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        anchors.append(anchor)
    return anchors


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    broken = []
    for link in LINK.findall(prose):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        if not target.exists() or (parts.fragment and parts.fragment not in anchors_of(target.read_text("utf-8"))):
            broken.append(link)
    return broken


def classifier():
    """A net that every format can hold."""
    net = opscope.Net()
    image = net.input("image", (1, 3, 128, 128), "float32", binding_id=0)
    weights = np.random.default_rng(0).standard_normal((4, 3, 3, 3), np.float32)
    features = net.add("Conv", image, weights, strides=[8, 8], name="features")
    net.output(net.add("Relu", features), "scores", binding_id=0)
    return net


def provide_files(program, folder):
    """The reader's own files, as far as the program names them."""
    for name in set(re.findall(r'"([\w.]+/?)"', program)):
        path = folder / name
        if name in CORPUS_FILES:
            shutil.copy(shared_path(CORPUS_FILES[name]), path)
        elif name == "model.onnx":
            opscope.save(opscope.examples.detector(), path)
        elif re.fullmatch(r"(model|converted)\.(onnx|tflite|mnn|armnn|nb)", name):
            opscope.save(classifier(), path)
        elif re.fullmatch(r"photo\.(jpg|png)", name):
            opscope.examples.picture().save(path)
        elif name == "photos/":
            shutil.copytree(PICTURES, path, ignore=shutil.ignore_patterns("*.json"))


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened = []
    monkeypatch.setattr(ipywidgets.Widget, "_widget_construction_callback", opened.append)
    yield {"__name__": "page"}
    for widget in opened:
        widget.close()


@pytest.mark.parametrize("page", [page for page in PAGES if program_of(page.read_text("utf-8")).strip()], ids=name_of)
def test_the_python_on_a_page_runs(page, namespace, tmp_path, monkeypatch):
    program = program_of(page.read_text(encoding="utf-8"))
    provide_files(program, tmp_path)
    if 'backend="cuda"' in program:
        # Numba chooses between the GPU and its simulator once, when it is imported.
        environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
        subprocess.run([sys.executable, "-c", PRELUDE + program], env=environment, check=True)
        return
    if "dask.distributed" in program:
        from dask.distributed import Client

        # Threads stand in for the workers' processes, each of which would take seconds to start.
        monkeypatch.setattr("dask.distributed.Client", partial(Client, processes=False, dashboard_address=None))
    exec(PRELUDE, namespace)
    exec(compile(program, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name_of)
def test_the_links_on_a_page_resolve(page):
    assert broken_links(page) == []


def test_blocks_keep_their_lines_and_only_an_excused_one_is_left_out():
    page = "```python\na = 1\n```\n<!-- not run: it downloads -->\n```python\nb = 2\n```\n```sh\nc\n```\n"
    page += "- Item\n  ```python\n  d = 4\n  ```\n"
    lines = program_of(page).splitlines()
    assert {number: line for number, line in enumerate(lines, 1) if line} == {2: "a = 1", 13: "d = 4"}


def test_a_missing_file_and_a_missing_anchor_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# `opscope lab`, again\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text("# Top\n[a](#top) [b](other.md#opscope-lab-again) [c](other.md#comment) ![d](absent.png) `[e](f)`")
    assert broken_links(page) == ["other.md#comment", "absent.png"]
