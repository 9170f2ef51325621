"""Starts JupyterLab in this process, with opscope's settings."""

import io
import os
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ipykernel.kernelspec import RESOURCES, get_kernel_dict
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpec, KernelSpecManager
from jupyter_server import serverapp
from jupyterlab.labapp import LabApp
from traitlets.config.loader import KVArgParseConfigLoader

from opscope_engine.errors import InvalidError


class OwnKernelSpecs(KernelSpecManager):
    """Makes "python3" this interpreter, which has opscope, whatever the user has installed under that name."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        if kernel_name.lower() == NATIVE_KERNEL_NAME:
            return KernelSpec(resource_dir=RESOURCES, **get_kernel_dict())
        return super().get_kernel_spec(kernel_name)


@dataclass(frozen=True)
class Options:
    """The user's command line, as Jupyter reads it."""

    files: tuple[str, ...]
    for_jupyter: tuple[str, ...]
    settings: frozenset[str]
    """Those that it sets, by full name: `--port` sets `ServerApp.port`."""
    root: str | None


def parse_options(words: Sequence[str]) -> Options:
    aliases = {**serverapp.aliases, **LabApp.aliases}
    loader = KVArgParseConfigLoader(list(words), aliases=aliases, flags={**serverapp.flags, **LabApp.flags})
    try:
        # Its parser prints a screen of usage before the cause, and exits.
        with redirect_stderr(io.StringIO()) as complaint:
            config = loader.load_config()
    except SystemExit:
        cause = complaint.getvalue().rpartition("error: ")[2].strip()
        raise InvalidError(f"Jupyter cannot read these options: {cause}") from None
    for_jupyter = list(words)
    for file in loader.extra_args:
        for_jupyter.remove(file)
    settings = frozenset(f"{section}.{name}" for section in config for name in config[section])
    return Options(tuple(loader.extra_args), tuple(for_jupyter), settings, config.ServerApp.get("root_dir"))


def serve(root: Path, notebook: Path, options: Options) -> None:
    """Run the server until it is stopped. Our settings win over Jupyter's files, and the command line over ours."""
    settings = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.root_dir": root,
        "ServerApp.kernel_spec_manager_class": f"{__name__}.{OwnKernelSpecs.__name__}",
        # Root is the usual user in a container.
        "ServerApp.allow_root": hasattr(os, "geteuid") and os.geteuid() == 0,
        "LabApp.default_url": "/lab/tree/" + quote(notebook.relative_to(root).as_posix()),
        # Each of these three would otherwise call a server on the internet.
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    ours = [f"--{name}={value}" for name, value in settings.items() if name not in options.settings]
    server = LabApp.initialize_server([*ours, *options.for_jupyter])
    server.web_app.settings.setdefault("page_config_hook", _without_announcements)
    server.start()


def _without_announcements(_handler: object, page: dict[str, Any]) -> dict[str, Any]:
    """Even with no feed, this plugin would ask the user whether they want Jupyter's news."""
    disabled = [*page.get("disabledExtensions", ()), "@jupyterlab/apputils-extension:announcements"]
    return page | {"disabledExtensions": disabled}
