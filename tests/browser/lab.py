"""Drives a real JupyterLab in Chromium, for the browser tests and the benchmarks."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

# Waits are on conditions, so only a failure takes this long. A first run may have kernels to compile.
PATIENCE_S = 75

REPOSITORY = Path(__file__).resolve().parents[2]

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Cells out of sight stay in the page, where locators can find them.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}


# After a reload, ipywidgets gives the kernel a fixed 4 s to send the widgets' state.
PATIENT_WIDGETS = f"""{{
    const setTimer = window.setTimeout;
    window.setTimeout = (handler, delay, ...rest) => {{
        const isForState = delay === 4000 && String(handler).includes("did not respond in time");
        return setTimer(handler, isForState ? {PATIENCE_S * 1000} : delay, ...rest);
    }};
}}"""


def find_chromium():
    """The browser's path, or `None`."""
    names = [os.environ["OPSCOPE_CHROMIUM"]] if "OPSCOPE_CHROMIUM" in os.environ else ["chromium", "chromium-browser"]
    return next(filter(None, map(shutil.which, names)), None)


class Notebook:
    """A notebook open in its own page. `errors` holds the page's uncaught JavaScript errors, and its alerts."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        page.on("dialog", self._answer)

    def _answer(self, dialog):
        """A dialog without an answer stops the page, and JupyterLab asks before a reload if a change is unsaved."""
        if dialog.type != "beforeunload":
            self.errors.append(dialog.message)
        dialog.accept()

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def run(self, index):
        """Run a cell to its end, and return the locator of its output. An error in the cell is raised here."""
        failure = self.page.evaluate(
            """async (index) => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = index;
                await jupyterapp.commands.execute("notebook:run-cell");
                const outputs = notebook.widgets[index].model.outputs.toJSON();
                return outputs.find((output) => output.output_type === "error")?.traceback.join("\\n");
            }""",
            index,
        )
        if failure:
            raise AssertionError(f"cell {index} failed:\n{failure}")
        return self.output(index)

    def evaluate(self, expression):
        """The value of a Python expression in the notebook's kernel. It must be JSON data."""
        result = self.page.evaluate(
            """async (value) => {
                const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
                const reply = await kernel.requestExecute({ code: "", silent: true, user_expressions: { value } }).done;
                return reply.content.user_expressions.value;
            }""",
            f"__import__('json').dumps({expression}).encode().hex()",
        )
        if result["status"] != "ok":
            raise AssertionError(f"{expression} raised {result['ename']}: {result['evalue']}")
        return json.loads(bytes.fromhex(result["data"]["text/plain"].strip("'")))

    def command(self, name, **args):
        """Run one of JupyterLab's commands."""
        self.page.evaluate("async ([name, args]) => { await jupyterapp.commands.execute(name, args); }", [name, args])

    def set_theme(self, theme):
        """Switch to "light" or "dark"."""
        name = f"JupyterLab {theme.title()}"
        self.command("apputils:change-theme", theme=name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def reload(self):
        """Save, then load the page again. The kernel lives on."""
        self.command("docmanager:save")
        self.page.reload()
        self.wait_until_ready()

    def wait_until_ready(self):
        self.page.wait_for_function(
            """() => {
                const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
                return kernel?.connectionStatus === "connected" && kernel.status === "idle";
            }"""
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        self.page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft(); }")


class Lab:
    """A running server and a browser. `folder` is where its notebooks and their kernels live."""

    def __init__(self, url, token, home, browser):
        self.folder = home / "notebooks"
        self._url, self._token, self._home, self._browser = url, token, home, browser

    @contextmanager
    def notebook(self, *cells, run=True, width=1400, height=1000, notebook_7=False):
        """Open a new notebook of these code cells, in the light theme, and run them unless told not to."""
        name = f"n{secrets.token_hex(4)}"
        content = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(content, self.folder / f"{name}.ipynb")
        _write_settings(self._home, "@jupyterlab/apputils-extension/themes", {"theme": "JupyterLab Light"})
        context = self._browser.new_context(viewport={"width": width, "height": height})
        context.set_default_timeout(PATIENCE_S * 1000)
        context.add_init_script(PATIENT_WIDGETS)
        try:
            notebook = Notebook(context.new_page())
            app = "notebooks" if notebook_7 else f"lab/workspaces/{name}/tree"
            notebook.page.goto(f"{self._url}{app}/{name}.ipynb?token={self._token}")
            notebook.wait_until_ready()
            for index in range(len(cells) if run else 0):
                notebook.run(index)
            yield notebook
        finally:
            context.close()
            for session in json.loads(self._call("GET", "api/sessions")):
                if session["path"] == f"{name}.ipynb":
                    self._call("DELETE", f"api/sessions/{session['id']}")

    def _call(self, method, path):
        request = urllib.request.Request(self._url + path, method=method)
        request.add_header("Authorization", f"token {self._token}")
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=PATIENCE_S) as response:
            return response.read()


@contextmanager
def running_lab(chromium):
    """JupyterLab on loopback, with a token and throw-away settings, and a browser to drive it."""
    expect.set_options(timeout=PATIENCE_S * 1000)
    token = secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="opscope-lab-") as folder:
        home = Path(folder)
        with _server(home, token) as url, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
            yield Lab(url, token, home, browser)
            browser.close()


def _write_settings(home, plugin, settings):
    path = home / "settings" / f"{plugin}.jupyterlab-settings"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


@contextmanager
def _server(home, token):
    (home / "notebooks").mkdir()
    for plugin, settings in SETTINGS.items():
        _write_settings(home, plugin, settings)
    # Or each page would start Node.js, to ask whether JupyterLab needs a build.
    page_config = home / "config" / "labconfig" / "page_config.json"
    page_config.parent.mkdir(parents=True)
    page_config.write_text(json.dumps({"buildCheck": False}))
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "OPSCOPE_STATE_DIR": str(home / "state"),
        "IPYTHONDIR": str(home / "ipython"),
        # Cells may import from `tests` and `benchmarks`.
        "PYTHONPATH": os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")])),
    }
    arguments = [
        "--no-browser",
        "--allow-root",
        "--expose-app-in-browser",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--ServerApp.ip=127.0.0.1",
        "--ServerApp.port=0",
        f"--ServerApp.root_dir={home / 'notebooks'}",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    log = home / "server.log"
    with log.open("w") as sink:
        command = [sys.executable, "-m", "jupyterlab", *arguments]
        server = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
    try:
        yield _wait_for_url(server, home / "runtime" / f"jpserver-{server.pid}.json", log)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


def _wait_for_url(server, info_file, log):
    """The server writes its address to a file as it starts, and then says that it is running."""
    deadline = time.monotonic() + PATIENCE_S
    while "is running at" not in log.read_text() or not info_file.exists() or not info_file.stat().st_size:
        if server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
        time.sleep(0.05)
    return json.loads(info_file.read_text())["url"]
