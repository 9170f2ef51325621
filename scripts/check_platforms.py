"""Check that opscope, with its pins, has wheels for each system and Python version that it supports.

`pip download --platform` would not do: it judges a marker such as `sys_platform` by the machine that it runs on.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
DEV = ("--extra", "dev")
SYSTEMS = {
    "x86_64-manylinux_2_28": DEV,
    "aarch64-manylinux_2_28": DEV,
    "aarch64-apple-darwin": DEV,
    "x86_64-pc-windows-msvc": DEV,
    # The runtimes that the tests compare with have no wheels for Intel Macs.
    "x86_64-apple-darwin": (),
}
UNSUPPORTED = {("x86_64-apple-darwin", "3.14")}
"""Numba left Intel Macs before it came to that version."""


def obstacle(uv: str, system: str, python: str) -> str | None:
    command = [uv, "pip", "compile", "--quiet", "pyproject.toml", "--constraint", "constraints.txt", *SYSTEMS[system]]
    command += ["--only-binary", ":all:", "--python-platform", system, "--python-version", python]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return done.stderr if done.returncode else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uv", nargs="?", default="uv", help="the path of uv")
    uv, failed = parser.parse_args().uv, False
    for system, python in ((system, python) for system in SYSTEMS for python in PYTHONS):
        if (system, python) not in UNSUPPORTED:
            cause = obstacle(uv, system, python)
            failed |= cause is not None
            print(f"{system}, Python {python}: {'resolves' if cause is None else cause}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
