"""Drafts of unsaved work, which outlive the kernel. Each is an .opsn file with a JSON note beside it."""

import atexit
import json
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar
from weakref import WeakKeyDictionary

import platformdirs
import psutil

from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError, OpscopeError
from opscope_engine.files import read_file
from opscope_engine.formats import load, save
from opscope_engine.graph import Net
from opscope_engine.graph.diff import diff
from opscope_engine.graph.editing import history_of
from opscope_engine.graph.structure import parts_of
from opscope_engine.units import counted

PAUSE_SECONDS = 1.0
MOST_DRAFTS = 20
MOST_BYTES = 2**30
OLDEST_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Draft:
    """`folder` is where its kernel ran, and `file` the model's own file, if it has one."""

    key: str
    name: str
    nodes: int
    folder: str
    file: str | None
    written: float
    process: int
    process_start: float
    source: str | None = None
    """The file with which its canvas began, and so the one that its notebook opens again."""

    @property
    def text(self) -> str:
        when = time.strftime("%d %b, %H:%M", time.localtime(self.written))
        return f"{Path(self.file).name if self.file else self.name}, {counted(self.nodes, 'node')}, {when}"


def drafts_folder() -> Path:
    return Path(os.environ.get("OPSCOPE_STATE_DIR") or platformdirs.user_state_dir("opscope")) / "drafts"


def offers(net: Net, file: Path | None) -> list[Draft]:
    """Newest first, the drafts that differ from `net`: those of its files, or else those made in this folder.

    Those of this kernel's other canvases are among them, since a canvas lives on unseen when its output is lost.
    """
    for autosave in list(Autosave.active.values()):
        autosave.flush()
    origin = history_of(net).origin
    files = {str(path) for path in (file, origin and origin.path) if path}
    return [
        draft
        for draft in _drafts(drafts_folder())
        if (files & {draft.file, draft.source} if files else draft.folder == os.getcwd())
        and (draft.process == os.getpid() or not _is_in_use(draft))
        and draft.key != Autosave.keys.get(net)
        and not _holds(draft, net)
    ]


def notice(net: Net) -> str:
    """Words on the newest draft of this very model, if there is one."""
    has_file = history_of(net).origin is not None
    return next((draft.text for draft in offers(net, None) if has_file or draft.name == net.name), "")


def _holds(draft: Draft, net: Net) -> bool:
    """As when a cell makes the same edits again."""
    with suppress(OpscopeError):
        if (draft.name, draft.nodes) == (net.name, len(net.nodes)):
            kept = recovered(draft)
            return parts_of(kept).positions == parts_of(net).positions and not diff(kept, net)
    return False


def recovered(draft: Draft) -> Net:
    # As bytes, so that the net does not depend on a file that is about to go.
    return load(read_file(drafts_folder() / f"{draft.key}.opsn", "a draft"))


def discard(key: str, folder: Path | None = None) -> None:
    for suffix in (".json", ".opsn"):
        with suppress(OSError):
            ((folder or drafts_folder()) / f"{key}{suffix}").unlink()


class Autosave:
    """Keeps a net's draft up to date from a thread of its own, once the edits pause. Its canvases share it."""

    active: ClassVar[dict[Net, "Autosave"]] = {}
    keys: ClassVar[WeakKeyDictionary[Net, str]] = WeakKeyDictionary()

    def __init__(self, net: Net) -> None:
        origin = history_of(net).origin
        self.key, self._folder = self.keys.setdefault(net, secrets.token_hex(8)), drafts_folder()
        self.warning = ""
        """Why the last draft could not be written."""
        self._net, self._source = net, str(origin.path) if origin else None
        self._listeners: list[Callable[[], None]] = []
        self._waiting: tuple[Net | None, Path | None] | None = None
        self._timer: threading.Timer | None = None
        self._waiting_lock, self._writing_lock = threading.Lock(), threading.Lock()
        self.active[net] = self
        atexit.register(self.flush)

    @classmethod
    def of(cls, net: Net, listener: Callable[[], None]) -> "Autosave":
        """`listener` hears when the `warning` changes, until it is given to `leave`."""
        autosave = cls.active.get(net) or cls(net)
        autosave._listeners.append(listener)
        return autosave

    def note(self, unsaved: Net | None, file: Path | None) -> None:
        """`unsaved` must be a net that nothing changes any more. `None` says that no draft is needed."""
        with self._waiting_lock:
            self._waiting = unsaved, file
            if self._timer is None:
                self._timer = threading.Timer(PAUSE_SECONDS, self.flush)
                self._timer.daemon = True
                self._timer.start()

    def flush(self) -> bool:
        """Write what waits, now. Says whether that worked."""
        with self._writing_lock:
            with self._waiting_lock:
                waiting, timer, self._waiting, self._timer = self._waiting, self._timer, None, None
            if timer:
                timer.cancel()
            warning = before = self.warning
            try:
                if waiting:
                    self._write(*waiting)
                    warning = ""
            except (OpscopeError, OSError) as error:
                warning = f"Unsaved work is not being kept for recovery: {error}"
            self.warning = warning
        for listener in list(self._listeners) if warning != before else ():
            listener()
        return not warning

    def leave(self, listener: Callable[[], None]) -> None:
        """A draft that is left is offered to the next canvas."""
        self._listeners.remove(listener)
        self.flush()
        if not self._listeners:
            atexit.unregister(self.flush)
            del self.active[self._net]

    def _write(self, net: Net | None, file: Path | None) -> None:
        if net is None:
            discard(self.key, self._folder)
            return
        if sum(array.nbytes for array in net.constants.values()) > MOST_BYTES // 2:
            raise FormatError(f"the weights are over {MOST_BYTES // 2**21} MB")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        save(net, self._folder / f"{self.key}.opsn")
        owner = psutil.Process()
        facts = net.name, len(net.nodes), os.getcwd(), str(file) if file else None, time.time()
        with replacing(self._folder / f"{self.key}.json") as note:
            draft = Draft(self.key, *facts, owner.pid, owner.create_time(), self._source)
            note.write(json.dumps(asdict(draft)).encode())
        _prune(self._folder)


def _drafts(folder: Path) -> list[Draft]:
    def readable() -> Iterator[Draft]:
        for path in folder.glob("*.json"):
            with suppress(OSError, ValueError, TypeError):
                draft = Draft(**{**json.loads(path.read_bytes()), "key": path.stem})
                if isinstance(draft.written, float) and path.with_suffix(".opsn").exists():
                    yield draft

    return sorted(readable(), key=lambda draft: -draft.written)


def _is_in_use(draft: Draft) -> bool:
    if draft.process == os.getpid():
        return any(draft.key == autosave.key for autosave in list(Autosave.active.values()))
    try:
        owner = psutil.Process(draft.process)
        return abs(owner.create_time() - draft.process_start) < 1 and owner.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, TypeError, ValueError):
        return False


def _prune(folder: Path) -> None:
    total = 0
    for count, draft in enumerate(_drafts(folder), 1):
        with suppress(OSError):
            total += (folder / f"{draft.key}.opsn").stat().st_size
        is_surplus = count > MOST_DRAFTS or total > MOST_BYTES or time.time() - draft.written > OLDEST_SECONDS
        if is_surplus and not _is_in_use(draft):
            discard(draft.key, folder)
    # What a kernel was writing when it was killed.
    for part in folder.glob(".*.part"):
        with suppress(OSError):
            if time.time() - part.stat().st_mtime > 3600:
                part.unlink()
