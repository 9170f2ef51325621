"""The part of an NMS lab that opens files. What a file holds decides whether it is boxes, names or a picture."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import traitlets
from PIL.Image import Image

from opscope.views.boxes.case import Case
from opscope.views.boxes.files import OpenFiles, on_picture, with_file_boxes
from opscope.views.input.file_picking import FilePicking
from opscope.views.view import command
from opscope_engine.data.boxes.found import Boxes, NoBoxes
from opscope_engine.data.boxes.reading import box_file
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

    def _load(self, case: Case, picture: Image | None) -> None:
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
            files = files.with_boxes(box_file(text, label), title)
        except NoBoxes:
            files = replace(files, class_names=parse_labels(text, label)).with_title("labels", title)
        self._turn_to(files, picture)

    @command
    def _choose_image(self, image: str) -> None:
        if file := self._files.file:
            self._turn_to(replace(self._files, image=file.chosen(image)), self._backdrop)

    def _turn_to(self, files: OpenFiles, picture: Image | None) -> None:
        """What was drawn or moved by hand stays until the file's boxes are others."""
        with self._lock, self.hold_sync():
            old, boxes = self._files, files.boxes
            case = replace(self._case, class_names=boxes.class_names if boxes else files.class_names)
            is_new = files.file is not old.file or files.image != old.image or _is_renumbered(old.boxes, boxes)
            if boxes and is_new:
                case = with_file_boxes(case, boxes)
            if is_new or picture is not self._backdrop:
                case = on_picture(case, picture, boxes.normalized if boxes else None)
            self._load(case, picture)
            self._files, self._file = files, files.message()


def _is_renumbered(old: Boxes | None, new: Boxes | None) -> bool:
    """A labels file numbers the classes that a file of boxes gives as words."""
    if old is None or new is None or old.classes is None or new.classes is None:
        return False
    return not np.array_equal(old.classes, new.classes)
