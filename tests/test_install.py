"""opscope as a user gets it: from a wheel or a git URL, in a new environment, with no other program on PATH.

Nothing is downloaded. A new environment gets links to the installed copies of the declared dependencies, and to
nothing else, so an import that pyproject.toml does not cover fails here.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opscope import examples
from tests.corpus import missing

REPOSITORY = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((REPOSITORY / "pyproject.toml").read_text(encoding="utf-8"))

USE_EVERYTHING = """
import importlib, json, pkgutil
import numpy, opscope, opscope_engine
from opscope import examples
from opscope.cli.starter_notebooks import shipped_notebooks

for package in (opscope, opscope_engine):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        # These need their extras.
        if ".backends.cuda." not in module.name and not module.name.endswith((".sweep.cluster", ".pytorch.recording")):
            importlib.import_module(module.name)
try:
    opscope.Session(examples.detector(), "cuda")
    raise SystemExit("the CUDA backend needs its extra")
except opscope.OpscopeError as error:
    assert "numba-cuda" in str(error), error
opscope.save(examples.detector(), "detector.onnx")
numpy.savez("feeds.npz", **examples.feeds(0))
# Its picture needs a layout of the graph.
shown, _ = opscope.GraphView(examples.detector())._repr_mimebundle_()
print(json.dumps({
    "package": opscope.__file__,
    "notebooks": [path.name for path in shipped_notebooks()],
    "shown": sorted(shown),
}))
"""


def needed_by(requirements):
    """The installed distributions that these requirements pull in, by name."""
    found, seen = {}, set()
    pending = [(Requirement(text), "") for text in requirements]
    while pending:
        requirement, extra = pending.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        name = canonicalize_name(requirement.name)
        found[name] = metadata.distribution(name)
        for wanted in {"", *requirement.extras}:
            if (name, wanted) not in seen:
                seen.add((name, wanted))
                pending += [(Requirement(text), wanted) for text in found[name].requires or ()]
    return found


def link_into(folder, requirements):
    for distribution in needed_by(requirements).values():
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(distribution.locate_file(top))


def call(*command, cwd=None, env=None):
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of the source archive, so that is checked too."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, REPOSITORY)
    return next(folder.glob("*.whl"))


@pytest.fixture(params=["wheel", "git"])
def source(request):
    if request.param == "wheel":
        return request.getfixturevalue("wheel")
    if not (REPOSITORY / ".git").exists():
        missing("this is no git checkout")
    return f"git+{REPOSITORY.as_uri()}"


def install(source, home):
    """A new environment with `source` in it. Returns its folder of programs."""
    prefix, build_tools = home / "environment", home / "build_tools"
    venv.create(prefix, symlinks=True)
    link_into(Path(sysconfig.get_path("purelib", "venv", {"base": prefix})), PROJECT["project"]["dependencies"])
    build_tools.mkdir()
    link_into(build_tools, PROJECT["build-system"]["requires"])
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"]
    options = ["--no-index", "--no-build-isolation", "--no-compile"]
    call(*pip, "install", *options, source, env=os.environ | {"PYTHONPATH": str(build_tools)})
    return prefix / "bin"


def test_installed_copy_works_from_any_folder_with_no_other_program(source, tmp_path):
    programs = install(source, tmp_path)
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    bare = {"cwd": elsewhere, "env": {"PATH": str(programs), "HOME": str(tmp_path)}}

    found = json.loads(call("python", "-c", USE_EVERYTHING, **bare))
    assert Path(found["package"]).is_relative_to(tmp_path)
    assert {"tour.ipynb", "callbacks.ipynb"} <= set(found["notebooks"])
    assert {"application/vnd.jupyter.widget-view+json", "image/png"} <= set(found["shown"])

    assert "NonMaxSuppression" in call("opscope", "info", "detector.onnx", **bare)

    # One run on Numba's kernels is enough: a new environment has to compile them all.
    backend = "cpu" if isinstance(source, Path) else "reference"
    call("opscope", "run", "detector.onnx", "--input=feeds.npz", "--output=out.npz", f"--backend={backend}", **bare)
    with np.load(elsewhere / "out.npz") as outputs:
        assert sorted(outputs["classes"]) == sorted(examples.truth(0)["classes"])


def test_wheel_holds_the_bundles_the_example_and_the_notebooks(wheel):
    package = REPOSITORY / "workbench" / "opscope"
    bundles = [f"opscope/{path.relative_to(package)}" for path in package.rglob("*") if path.suffix in (".js", ".css")]
    notebooks = [f"opscope/notebooks/{path.name}" for path in (REPOSITORY / "notebooks").glob("*.ipynb")]
    example = ["opscope/examples/detector.onnx", "opscope/examples/pictures/shapes_0.png"]
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()

    assert bundles
    assert notebooks
    assert {*bundles, *notebooks, *example} <= set(names)
    assert {name.split("/")[0].split("-")[0] for name in names} == {"opscope", "opscope_engine"}
    assert not [name for name in names if "__pycache__" in name or "node_modules" in name]


def test_every_declared_dependency_is_pinned_within_its_bounds():
    lines = (REPOSITORY / "constraints.txt").read_text().splitlines()
    pairs = [line.partition(";")[0].split("==") for line in lines if not line.startswith("#")]
    pins = {canonicalize_name(name): version for name, version in pairs}
    project = PROJECT["project"]
    extras = [text for extra, texts in project["optional-dependencies"].items() if extra != "train" for text in texts]
    for requirement in map(Requirement, project["dependencies"] + extras):
        if requirement.name != project["name"]:
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
