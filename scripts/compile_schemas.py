"""Compile schemas/*.fbs into the package, so that users need no flatc. It is taken from $OPSCOPE_FLATC or PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ROOT / "schemas"
COMPILED = ROOT / "engine/opscope_engine/flat/compiled"


def find_flatc() -> str | None:
    return shutil.which(os.environ.get("OPSCOPE_FLATC") or "flatc")


def compile_schemas(flatc: str, sources: list[Path], folder: Path) -> None:
    for source in sources:
        # Without the built-in attributes, a compiled schema says nothing of `bit_flags` and `force_align`.
        options = ["--binary", "--schema", "--bfbs-builtins", "--bfbs-filenames", str(source.parent)]
        # Fields keep the names that their formats give them, which flatc warns of where they are in camelCase.
        subprocess.run([flatc, "--no-warnings", *options, "-o", folder, source], check=True)


if __name__ == "__main__":
    found = find_flatc()
    if found is None:
        sys.exit("There is no flatc. Install conda-forge's `flatbuffers`, and put it on PATH or in $OPSCOPE_FLATC.")
    compile_schemas(found, sorted(SOURCES.glob("*.fbs")), COMPILED)
