"""`opscope lab`: its notebooks, and a real server on loopback."""

import ast
import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
import psutil
import pytest

import opscope
from opscope import examples
from opscope.cli import main
from opscope.cli.lab_server import parse_options
from opscope.cli.starter_notebooks import copy_shipped_notebooks, write_starter_notebook

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"
PATIENCE_S = 120


@contextmanager
def opscope_lab(home, *words):
    """The command, run in `home/work` by a user with no venv on PATH, and with Jupyter settings that get in the way."""
    kernel = home / "data" / "kernels" / "python3"
    for folder in (kernel, home / "config", home / "work"):
        folder.mkdir(parents=True, exist_ok=True)
    foreign = {"argv": ["/absent/python", "{connection_file}"], "display_name": "Another", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(foreign))
    (home / "config" / "jupyter_server_config.json").write_text(json.dumps({"ServerApp": {"ip": "127.0.0.2"}}))
    environment = {
        "PATH": os.defpath,
        "HOME": str(home),
        "JUPYTER_PATH": str(home / "data"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
    }
    log = home / "server.log"
    command = [sys.executable, "-m", "opscope", "lab", "--no-browser", "--port", "0", *words]
    with log.open("w") as sink:
        process = subprocess.Popen(
            command, cwd=home / "work", env=environment, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
        )
    try:
        deadline = time.monotonic() + PATIENCE_S
        while "To access the server" not in log.read_text():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        info = json.loads((home / "runtime" / f"jpserver-{process.pid}.json").read_text())
        yield SimpleNamespace(url=info["url"], token=info["token"], process=psutil.Process(process.pid), log=log)
    finally:
        process.terminate()
        process.wait(PATIENCE_S)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    opscope.save(examples.detector(), home / "my model.onnx")
    with opscope_lab(home, "../my model.onnx") as server:
        yield server


def request(server, path, token, method="GET"):
    headers = {"Authorization": f"token {token}"} if token else {}
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    message = urllib.request.Request(server.url + path, headers=headers, method=method)
    with without_proxy.open(message, timeout=PATIENCE_S) as response:
        return response.read().decode()


@pytest.mark.parametrize("token", [None, "wrong"])
def test_server_refuses_a_request_without_its_token(server, token):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        request(server, "api/contents", token)


def test_server_listens_on_loopback_only(server):
    listening = [link.laddr.ip for link in server.process.net_connections() if link.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"]


def test_printed_address_opens_the_models_notebook(server):
    assert f"{server.url}lab/tree/opscope-notebooks/my_model.ipynb?token={server.token}" in server.log.read_text()
    notebook = json.loads(request(server, "api/contents/opscope-notebooks/my_model.ipynb", server.token))
    assert "my model.onnx" in notebook["content"]["cells"][0]["source"]


def test_kernel_is_the_interpreter_that_has_opscope(server):
    request(server, "api/kernels", server.token, method="POST")
    commands = []
    for child in server.process.children():
        with suppress(psutil.NoSuchProcess):  # Jupyter starts short-lived programs too.
            commands.append(child.cmdline())
    kernels = [command for command in commands if "ipykernel_launcher" in command]
    assert [command[0] for command in kernels] == [sys.executable]


def test_server_has_no_news_feed_and_no_extension_index(server):
    page = request(server, "lab", server.token)
    config = json.loads(page.split('type="application/json">')[1].split("</script>")[0])
    assert config["news"] == {"disabled": True}
    assert "@jupyterlab/apputils-extension:announcements" in config["disabledExtensions"]
    assert config["extensionManager"]["can_install"] is False


@pytest.mark.parametrize(
    "words", [["m.onnx", "--port", "9000", "--no-browser"], ["--port", "9000", "--no-browser", "m.onnx"]]
)
def test_model_may_stand_before_or_after_jupyters_options(words):
    options = parse_options(words)
    assert (options.files, options.for_jupyter) == (("m.onnx",), ("--port", "9000", "--no-browser"))


def test_users_options_replace_our_settings(tmp_path, monkeypatch):
    initialize_server = Mock()
    monkeypatch.setattr("jupyterlab.labapp.LabApp.initialize_server", initialize_server)
    assert main(["lab", "--ip=::1", "--notebook-dir", str(tmp_path)]) == 0
    [launched] = initialize_server.call_args.args
    assert launched[-3:] == ["--ip=::1", "--notebook-dir", str(tmp_path)]
    assert not [word for word in launched if word.startswith(("--ServerApp.ip", "--ServerApp.root_dir"))]
    assert "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate" in launched
    assert "--LabApp.default_url=/lab/tree/opscope-notebooks/tour.ipynb" in launched
    assert (tmp_path / "opscope-notebooks" / "tour.ipynb").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--port"], "port: expected one"), (["a", "b"], "takes one MODEL"), (["--notebook-dir=absent"], "no folder")],
)
def test_bad_options_are_refused_in_one_line(capsys, words, cause):
    assert main(["lab", *words]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_place_that_cannot_take_a_notebook_is_refused(tmp_path, capsys):
    (tmp_path / "opscope-notebooks").touch()
    assert main(["lab", f"--notebook-dir={tmp_path}"]) == 1
    assert "cannot put a notebook in" in capsys.readouterr().err


def test_shipped_notebooks_are_copied_but_never_over_a_users_changes(tmp_path):
    first = copy_shipped_notebooks(tmp_path)
    first.write_text("mine")
    (tmp_path / "callbacks.ipynb").unlink()
    assert copy_shipped_notebooks(tmp_path).read_text() == "mine"
    assert (tmp_path / "callbacks.ipynb").read_bytes() == (NOTEBOOKS / "callbacks.ipynb").read_bytes()


def test_each_model_gets_its_own_notebook_and_finds_it_again(tmp_path):
    (tmp_path / "model.ipynb").write_text("someone else's")
    first = write_starter_notebook(tmp_path, Path("/a/model.onnx"))
    second = write_starter_notebook(tmp_path, Path("/b/model.onnx"))
    first.write_text(first.read_text().replace("import opscope", "import opscope, mine"))

    assert (first.name, second.name) == ("model-2.ipynb", "model-3.ipynb")
    assert write_starter_notebook(tmp_path, Path("/a/model.onnx")) == first
    assert "mine" in first.read_text()
    assert (tmp_path / "model.ipynb").read_text() == "someone else's"


def test_model_path_stays_text_in_the_starter_notebook(tmp_path):
    model = Path('/models/it\'s "new"\n{0} \\ #?.onnx')
    notebook = nbformat.read(write_starter_notebook(tmp_path, model), as_version=4)
    nbformat.validate(notebook)
    code = ast.parse(notebook.cells[0].source)
    assert [node.value for node in ast.walk(code) if isinstance(node, ast.Constant) and node.value] == [str(model)]
