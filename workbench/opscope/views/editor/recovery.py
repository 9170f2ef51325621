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

import platformdirs
import psutil

from opscope_engine.atomic import replacing
from opscope_engine.errors import FormatError, OpscopeError
from opscope_engine.files import read_file
from opscope_engine.formats import load, save
from opscope_engine.graph import Net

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


def drafts_folder() -> Path:
    return Path(os.environ.get("OPSCOPE_STATE_DIR") or platformdirs.user_state_dir("opscope")) / "drafts"


def offers(file: Path | None) -> list[Draft]:
    """Newest first, the drafts that no canvas has any more: those of `file`, or else those made in this folder."""
    left = [draft for draft in _drafts(drafts_folder()) if not _is_in_use(draft)]
    return [draft for draft in left if (draft.file == str(file) if file else draft.folder == os.getcwd())]


def recovered(draft: Draft) -> Net:
    # As bytes, so that the net does not depend on a file that is about to go.
    return load(read_file(drafts_folder() / f"{draft.key}.opsn", "a draft"))


def discard(key: str, folder: Path | None = None) -> None:
    for suffix in (".json", ".opsn"):
        with suppress(OSError):
            ((folder or drafts_folder()) / f"{key}{suffix}").unlink()


class Autosave:
    """Keeps one draft up to date from a thread of its own, once the edits pause. `report` hears why it could not."""

    in_use: set[str] = set()  # noqa: RUF012

    def __init__(self, report: Callable[[str], None]) -> None:
        self._key, self._folder, self._report = secrets.token_hex(8), drafts_folder(), report
        self._waiting: tuple[Net | None, Path | None] | None = None
        self._timer: threading.Timer | None = None
        self._waiting_lock, self._writing_lock = threading.Lock(), threading.Lock()
        self.in_use.add(self._key)
        atexit.register(self.flush)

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
            try:
                if waiting:
                    self._write(*waiting)
            except (OpscopeError, OSError) as error:
                self._report(f"Unsaved work is not being kept for recovery: {error}")
                return False
            return True

    def close(self) -> None:
        """A draft that is left is offered to the next canvas."""
        self.flush()
        atexit.unregister(self.flush)
        self.in_use.discard(self._key)

    def _write(self, net: Net | None, file: Path | None) -> None:
        if net is None:
            discard(self._key, self._folder)
            return
        if sum(array.nbytes for array in net.constants.values()) > MOST_BYTES // 2:
            raise FormatError(f"the weights are over {MOST_BYTES // 2**21} MB")
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        save(net, self._folder / f"{self._key}.opsn")
        owner = psutil.Process()
        facts = net.name, len(net.nodes), os.getcwd(), str(file) if file else None, time.time()
        with replacing(self._folder / f"{self._key}.json") as note:
            note.write(json.dumps(asdict(Draft(self._key, *facts, owner.pid, owner.create_time()))).encode())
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
        return draft.key in Autosave.in_use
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
