"""Files that are often taken for a model, told by their first bytes. None is unpacked or unpickled."""

import re

from opscope_engine.flat import Buffer
from opscope_engine.formats.table import model_formats

_HEAD, _TAIL = 1 << 10, 1 << 20
_FROM_PYTORCH = "In PyTorch, build the model, load its weights, and export it with torch.onnx.export"
_FROM_KERAS = "Convert it with tf.lite.TFLiteConverter, or with Keras's model.export(path, format='onnx')"
_UNPACK = "Unpack it, and open the model inside"
_TEXT = rb"(?:\xef\xbb\xbf)?\s*"

_SIGNS = (
    (
        _TEXT + rb"version https://(?:git-lfs|hawser)\.github\.com/spec/",
        "a Git LFS pointer, which only stands in for the file. Run `git lfs pull` in its repository",
    ),
    (rb"(?:\.\./|\.git/|/)[\w./]*annex/objects/", "a git-annex pointer. Run `git annex get` on it"),
    (
        _TEXT + rb"(?i:(?:<!--(?:(?!-->).)*-->\s*|<\?xml[^>]*>\s*)*<(?:!doctype\s+html|html|head|body)\b)",
        "a saved HTML page, perhaps the one about the model. Download the file by that page's Raw or Download link",
    ),
    (
        _TEXT + rb"(?:<\?xml[^>]*>\s*)?<net\s",
        "an OpenVINO IR file. Open the ONNX or TFLite model that it was converted from",
    ),
    (_TEXT + rb"<(?:\?xml|Error>)", "XML, perhaps a server's refusal. Read it, and download the model again"),
    (
        rb"\x80[\x02-\x05](?:\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19",
        f"a PyTorch checkpoint in the legacy format. That is a pickle, which opscope never loads. {_FROM_PYTORCH}",
    ),
    (
        rb"\x80[\x02\x03][}\]c(]|\x80[\x04\x05]\x95",
        "a Python pickle, which opscope never loads, since that can run code. Export the model as ONNX instead",
    ),
    (rb'.{4}\0{4}\{\s*"', f"a safetensors file, which holds weights but no graph. {_FROM_PYTORCH}"),
    (rb"\x89HDF\r\n\x1a\n", f"an HDF5 file, as Keras saves a model or its weights. {_FROM_KERAS}"),
    (rb"GGUF[\x01-\x09]\0\0\0", "a GGUF file, which holds weights but no graph. Export the original model as ONNX"),
    (rb"\x93NUMPY", "a NumPy array. Give it to a model as an input"),
    (rb"\x89PNG\r\n|\xff\xd8\xff[\xdb-\xef]", "a PNG or JPEG picture. Give it to a model as an input"),
    (rb"\x1f\x8b\x08", f"a gzip archive. {_UNPACK}"),
    (rb"BZh[1-9]1AY&SY|\xfd7zXZ\0|7z\xbc\xaf\x27\x1c|\x28\xb5\x2f\xfd|Rar!\x1a\x07", f"an archive. {_UNPACK}"),
    (rb"[^\0\x08].{256}ustar(?:\x0000|  \0)", f"a tar archive. {_UNPACK}"),
    (
        _TEXT + rb'\{\s*"[^\0"]*"\s*:',
        "JSON, perhaps a model's settings or a server's refusal. Look for the model's own file",
    ),
    (rb"\0{64}", "blank at its start, as a download that never finished may be. Download it again"),
)

_ZIPPED = (
    (rb"/constants\.pkl", "a TorchScript archive. In PyTorch, load it and export it with torch.onnx.export"),
    (rb"/data\.pkl", f"a PyTorch checkpoint. It holds a pickle, which opscope never loads. {_FROM_PYTORCH}"),
    (rb"model\.weights\.h5", f"a Keras model. {_FROM_KERAS}"),
    (rb"(?i:\.(?:%b))" % "|".join(known.name for known in model_formats()).encode(), f"a zip archive. {_UNPACK}"),
    (rb"\.npy", "a zip archive of NumPy arrays. Give it to a model as its inputs"),
)


def foreign_kind(data: Buffer) -> str | None:
    """What the file is and what to do with it, to follow "it is". `None` if it may be a model."""
    head = bytes(data[:_HEAD])
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        # The members' names are listed at the end, and the first also stands at the start, if the rest is cut off.
        names = head + bytes(data[-_TAIL:])
        return next((kind for sign, kind in _ZIPPED if re.search(sign, names)), f"a zip archive. {_UNPACK}")
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        head = head.decode("utf-16", "ignore").encode()
    return next((kind for sign, kind in _SIGNS if re.match(sign, head, re.DOTALL)), None)
