"""Models named `hf://OWNER/REPO/FILE`, fetched into the cache of `huggingface_hub`. No other name is fetched."""

import mmap
import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from opscope_engine import optional, progress
from opscope_engine.errors import FormatError
from opscope_engine.formats.varints import varint_at

# `pathlib` makes one slash of the two.
_SCHEME = re.compile(r"hf://?", re.IGNORECASE)
_NAME = re.compile(r"(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.*[^/])")
_ONNX_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")
"""How an ONNX tensor names its file: the key, and then the length of the value. A search spares parsing it twice."""


def is_hub_name(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and _SCHEME.match(os.fsdecode(given)) is not None


def fetched(given: str | os.PathLike[str]) -> Path:
    """The file's place in the cache. The files that hold its weights are then beside it."""
    rest = _SCHEME.sub("", os.fsdecode(given), count=1)
    label = repr(f"hf://{rest}")
    name = _NAME.fullmatch(rest)
    if name is None or not _is_inside(name["file"]):
        raise FormatError(f"{label} names no file; expected hf://OWNER/REPO/FILE or hf://OWNER/REPO@REVISION/FILE")
    repository, file, revision = name["repository"], name["file"], name["revision"] and unquote(name["revision"])
    model = _download(label, repository, file, revision)
    if model is None:
        raise FormatError(f"cannot fetch {label}: the repository {repository!r} has no file {file!r}")
    if file.lower().endswith(".mnn"):
        # Most have none. The reader says so if it misses one.
        with suppress(FormatError):
            _download(label, repository, f"{file}.weight", revision)
    # The reader refuses a weight file that is missing or lies elsewhere, and names the tensor.
    for location in filter(_is_inside, _onnx_weight_files(model)):
        _download(label, repository, posixpath.normpath(posixpath.join(posixpath.dirname(file), location)), revision)
    return model


def cache_stores(path: Path) -> list[Path]:
    """For a file in the cache, the folders that its links lead to: the repository's own, and the one that all share."""
    snapshots = [folder for folder in path.absolute().parents if folder.name == "snapshots"]
    repositories = [folder.parent for folder in snapshots if folder.parent.name.startswith("models--")]
    stores = [folder / "blobs" for repository in repositories for folder in (repository, repository.parent)]
    # A link of that name might have come with the model.
    return [store for store in stores if not store.is_symlink()]


def _is_inside(location: str) -> bool:
    return location.isprintable() and not location.startswith("/") and ".." not in re.split(r"[/\\]", location)


def _download(label: str, repository: str, file: str, revision: str | None) -> Path | None:
    """`None` if the repository has no such file."""
    if absence := optional.missing("huggingface_hub"):
        raise FormatError(f"cannot fetch {label}: {absence}")
    import huggingface_hub
    from huggingface_hub import errors

    progress.report(f"Fetching {file}…")
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))
    except errors.LocalEntryNotFoundError as error:
        raise FormatError(f"cannot fetch {label}: the Hub gave no {file!r}, and it is not cached. {error}") from error
    except errors.EntryNotFoundError:
        return None
    except errors.RepositoryNotFoundError as error:
        raise FormatError(
            f"cannot fetch {label}: there is no repository {repository!r}, or it is private or gated. "
            "For those, set HF_TOKEN"
        ) from error
    except Exception as error:
        # Its versions use different HTTP libraries, whose errors share no base.
        raise FormatError(f"cannot fetch {label}: {error}") from error
    finally:
        progress.report("")


def _onnx_weight_files(model: Path) -> list[str]:
    if not model.stat().st_size:
        return []
    locations = set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for found in _ONNX_LOCATION.finditer(data):
            length, _ = varint_at(data, *found.span(1))
            locations.add(data[found.end() : found.end() + length].decode(errors="replace"))
    return sorted(locations)
