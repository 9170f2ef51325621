"""FlatBuffers' own compiler, as the peer of our reader and writer."""

import json
import subprocess

from scripts import compile_schemas
from tests.corpus import missing


def flatc_path():
    return compile_schemas.find_flatc() or missing("flatc is neither on PATH nor in $OPSCOPE_FLATC")


def compiled(source, folder):
    """The path of the compiled schema."""
    compile_schemas.compile_schemas(flatc_path(), [source], folder)
    return folder / f"{source.stem}.bfbs"


def _convert(schema, folder, name, content, options):
    (folder / name).write_bytes(content)
    out = folder / "from_flatc"
    inputs = ["--", folder / name] if "--json" in options else [folder / name]
    subprocess.run([flatc_path(), *options, "--strict-json", "--no-warnings", "-o", out, schema, *inputs], check=True)
    [written] = out.iterdir()
    result = written.read_bytes()
    written.unlink()
    return result


def json_text(schema, data, folder, *options):
    return _convert(schema, folder, "data.bin", data, ["--json", "--raw-binary", *options]).decode()


def to_json(schema, data, folder, *options):
    return json.loads(json_text(schema, data, folder, *options))


def from_json(schema, value, folder, *options):
    text = value if isinstance(value, str) else json.dumps(value)
    return _convert(schema, folder, "data.json", text.encode(), ["--binary", *options])
