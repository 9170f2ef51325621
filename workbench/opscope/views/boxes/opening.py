"""The part of an NMS lab that opens files. What a file holds decides whether it is boxes, names or a picture."""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import replace
from pathlib import Path

import traitlets
from PIL.Image import Image

from opscope.views.boxes.case import Case, with_settings
from opscope.views.boxes.files import BoxText, OpenFiles, on_picture, with_file_boxes
from opscope.views.boxes.sheets import Sheet, renumbered, sheet_key
from opscope.views.input.file_picking import FilePicking
from opscope.views.view import command
from opscope_engine.data.boxes.found import NoBoxes
from opscope_engine.data.labels import parse_labels
from opscope_engine.data.pictures.files import decode_picture, is_picture
from opscope_engine.data.tables import decode_text
from opscope_engine.formats.content import content_of
from opscope_engine.memory import check_room


class BoxOpening(FilePicking):
    _file = traitlets.Any(None).tag(sync=True)
    """`None` where the boxes come from a run."""

    _case: Case
    _backdrop: Image | None
    _files: OpenFiles
    _undoable: deque[Case | OpenFiles]
    _sheets: dict[Hashable, Sheet]

    def _load(self, case: Case, picture: Image | None, undoable: Iterable[Case | OpenFiles] = ()) -> None:
        raise NotImplementedError

    def _first_folder(self, name: str) -> Path:
        return self._files.folder

    def _take_path(self, name: str, path: str) -> None:
        content = content_of(path, "boxes, a labels file or a picture")
        check_room(len(content.data))
        assert content.path is not None
        self._take_upload(name, content.path.name, bytes(content.data))
        self._files = replace(self._files, folder=content.path.parent)

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        label, files, picture = repr(title), self._files, self._backdrop
        if is_picture(data):
            picture = decode_picture(data, label).opaque().convert("RGB")
            self._turn_to(files.with_title("picture", title).at_picture(), picture)
            return
        text = decode_text(data, label)
        try:
            files = files.with_boxes(BoxText(text, label), title)
        except NoBoxes:
            files = replace(files, class_names=parse_labels(text, label)).with_title("labels", title)
        self._turn_to(files, picture)

    @command
    def _choose_image(self, image: str) -> None:
        if file := self._files.file:
            self._turn_to(replace(self._files, image=file.chosen(image)), self._backdrop)

    @command
    def _assign_column(self, role: str, column: str) -> None:
        self._turn_to(self._files.with_column(role, column), self._backdrop)

    def _return_to(self, earlier: OpenFiles) -> None:
        """Undo the opening of a file of boxes. The labels and the picture stay."""
        titles = {kind: title for kind, title in self._files.titles.items() if kind != "boxes"}
        titles |= {kind: title for kind, title in earlier.titles.items() if kind == "boxes"}
        files = replace(self._files, file=earlier.file, source=earlier.source, image=earlier.image, titles=titles)
        self._turn_to(files, self._backdrop, undoable=False)

    def _turn_to(self, files: OpenFiles, picture: Image | None, undoable: bool = True) -> None:
        """What was done by hand waits with the boxes that it was done on, and Undo leads back from another file."""
        with self._lock, self.hold_sync():
            old, boxes, case = self._files, files.boxes, self._case
            is_other = sheet_key(files) != sheet_key(old)
            self._sheets[sheet_key(old)] = Sheet(case, self._undoable, old.boxes)
            steps: list[Case | OpenFiles] = []
            if sheet := self._sheets.get(sheet_key(files)):
                sheet = renumbered(sheet, boxes)
                case = with_settings(
                    replace(case, candidates=sheet.case.candidates), 0, {"box_format": sheet.case.box_format}
                )
                steps += sheet.undoable
            elif boxes:
                case = with_file_boxes(case, boxes)
            if undoable and is_other and files.file is not old.file and len(self._case):
                steps.append(old)
            if is_other or picture is not self._backdrop:
                case = on_picture(case, picture, boxes.normalized if boxes else None)
            self._load(replace(case, class_names=boxes.class_names if boxes else files.class_names), picture, steps)
            self._files, self._file = files, files.message()
