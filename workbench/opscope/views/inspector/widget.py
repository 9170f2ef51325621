"""The tensor inspector: statistics, a histogram, heat maps and exact values."""

from dataclasses import replace
from typing import Any

import numpy as np
import traitlets
from PIL.Image import Image

from opscope.state.quantised import quantised, scales_text
from opscope.state.statistics import Statistics, describe, exact_text, glance_at, is_real, statistics_of
from opscope.state.stepping.debugger import Debugger, Selected
from opscope.views.boxes.backdrop import picture_as_fed
from opscope.views.input.file_picking import FilePicking
from opscope.views.inspector import answers, messages, planes
from opscope.views.inspector.planes import Cursor, Role
from opscope.views.notebook_variables import name_of
from opscope.views.previews import tensor_preview
from opscope.views.stepper.widget import Stepper
from opscope.views.view import command
from opscope_engine.analysis.answers import Answer, Answers, Classes, Mask
from opscope_engine.analysis.nms.heads.outputs import picture_frame
from opscope_engine.containers import is_container, is_sequence, tensors_in
from opscope_engine.data.model_labels import labels_in_upload
from opscope_engine.errors import InvalidError
from opscope_engine.graph.structure import parts_of
from opscope_engine.tensors import Array, Quantization, frozen_copy, shape_text

FEW_VALUES = 12
"""Until the user picks a tab, a tensor this small shows its values rather than a heat map."""


class TensorInspector(FilePicking):
    """Shows an array. Given a `Stepper` instead, it shows whichever tensor is selected there.

    `quantization` says what the integers of an array stand for. A stepper's net says so itself.
    """

    _bundle = "inspector"
    _shown = traitlets.Dict().tag(sync=True)

    def __init__(self, array: Any, name: str = "tensor", *, quantization: Quantization | None = None) -> None:
        self._debugger: Debugger | None = array._debugger if isinstance(array, Stepper) else None
        selected = self._debugger.selected if self._debugger else _lone(str(name), _own_array(array), quantization)
        super().__init__()
        self._selected = Selected()
        self._array: Array | None = None
        self._wants_real: bool | None = None
        """Until the user chooses, a quantised tensor shows as it is stored."""
        self._statistics: Statistics | None = None
        self._cursor = Cursor((), ())
        self._cursor_shape: tuple[int, ...] = ()
        self._first_cursor = self._cursor
        self._tab: str | None = None
        self._same_scale = False
        self._columns = 4
        self._answers: tuple[object, Answers] | None = None
        self._answer: Answer | None = None
        self._shows_answer, self._row = True, 0
        self._member = 0
        """Which tensor of a sequence is on show."""
        self._present(selected)
        if self._debugger:
            self._subscribe(self._debugger, self._follow, "selected")
            self._subscribe(self._debugger.document, lambda _change: self._present(self._selected), "labels")

    @property
    def array(self) -> Array | None:
        """The tensor on show, read-only; of a sequence, the chosen one. `None` while the selection has no value."""
        return self._array

    @property
    def real_values(self) -> bool:
        """Whether a quantised tensor shows as real values, and not as integers. Set it to switch."""
        quantised = self._selected.quantised
        return bool(quantised and not quantised.stores_integers) if self._wants_real is None else self._wants_real

    @real_values.setter
    def real_values(self, real: bool) -> None:
        self._show_real(bool(real))

    def _release(self) -> None:
        self._debugger, self._selected, self._array = None, Selected(), None
        self._answers = self._answer = None

    def _follow(self, change: Any) -> None:
        self._present(change["new"])

    def _present(self, selected: Selected) -> None:
        with self._lock:
            self._read_answer(selected)
            self._selected, array = selected, selected.array
            if array is not None and is_container(array.dtype):
                members = tensors_in(array)
                self._member = max(min(self._member, len(members) - 1), 0)
                array = members[self._member] if members else None
            if quantised := selected.quantised:
                array = quantised.real if self.real_values else quantised.integers
            if array is not self._array:
                self._array, self._statistics = array, None if array is None else statistics_of(array)
            if array is not None:
                # The channel and axes stay from one step to the next, as long as the shape and layout do.
                first = planes.first_cursor(array.shape, selected.layout)
                if (array.shape, first) != (self._cursor_shape, self._first_cursor):
                    self._cursor, self._first_cursor, self._cursor_shape = first, first, array.shape
            self._draw()

    def _read_answer(self, selected: Selected) -> None:
        """An output opens on its answer, whichever tab was open on the tensor before it."""
        self._answer = None
        if self._debugger is None or selected.array is None or is_container(selected.array.dtype):
            return
        run = self._debugger.run
        if selected.name not in parts_of(run.net).outputs:
            return
        if self._answers is None or self._answers[0] is not run.net:
            self._answers = run.net, Answers(run.net)
        real = selected.quantised.real if selected.quantised else selected.array
        frame = picture_frame(run.net, run.feeds)
        self._answer = answer = self._answers[1].of(
            selected.name, real, frame.size if frame else None, len(self._names)
        )
        if answer and (selected.name != self._selected.name or self._row >= answer.rows):
            self._shows_answer, self._row = True, answer.first_row if isinstance(answer, Classes) else 0

    @property
    def _names(self) -> dict[int, str]:
        return self._debugger.document.class_names if self._debugger else {}

    def _answer_message(self, answer: Answer) -> dict[str, Any]:
        debugger, picture = self._debugger, None
        if debugger and isinstance(answer, Mask):
            picture = picture_as_fed(debugger.run, debugger.given, self._row)
        return answers.message(answer, self._row, self._names, picture)

    def _take_upload(self, name: str, title: str, data: bytes) -> None:
        if self._debugger:
            self._debugger.document.labels = labels_in_upload(title, data)

    def _draw(self) -> None:
        selected, array, statistics = self._selected, self.array, self._statistics
        shown: dict[str, Any] = {"name": selected.name, "note": self._note(), "tensor": None}
        if array is not None and selected.array is not None and statistics is not None:
            has_map = is_real(array.dtype) and array.size > 1
            answer = self._answer if self._shows_answer else None
            shows_map = has_map and not answer and (self._tab == "map" if self._tab else array.size > FEW_VALUES)
            shows_table = array.size > 0 and not shows_map and not answer
            coloured, origin = self._coloured(array)
            span = (
                planes.colour_span(glance_at(coloured) if origin else statistics.glance) if self._same_scale else None
            )
            count = self._members()
            shown["tensor"] = {
                "type": f"{(array if count else selected.array).dtype.name} {shape_text(array.shape)}",
                "member": {"at": self._member, "count": count} if count else None,
                "shape": array.shape,
                "roles": self._cursor.roles,
                "index": self._cursor.index,
                "answerTitle": self._answer and answers.TITLES[type(self._answer)],
                "answer": answer and self._answer_message(answer),
                "hasMap": has_map,
                "sameScale": self._same_scale,
                "real": self.real_values,
                "scales": selected.quantised and messages.scales(selected.quantised, self._cursor),
                "figures": messages.figures(array, statistics),
                "maps": messages.maps(coloured, self._cursor, span, origin) if shows_map else None,
                "table": messages.table(array, self._cursor, self._columns) if shows_table else None,
            }
        self._shown = shown

    def _members(self) -> int:
        """The length of the selection, if it is a sequence."""
        selected = self._selected.array
        return len(selected) if selected is not None and is_sequence(selected.dtype) else 0

    def _note(self) -> str:
        selected = self._selected.array
        if selected is None or self._array is not None:
            return self._selected.note
        return "This sequence is empty." if is_sequence(selected.dtype) else "This optional has no value."

    def _coloured(self, array: Array) -> tuple[Array, int]:
        """What the heat map colours. For quantised integers that is their distance from the zero point, also given."""
        both = self._selected.quantised
        return (both.steps, both.origin) if both and not self.real_values else (array, 0)

    @command
    def _look(
        self, tab: str | None = None, same_scale: bool | None = None, columns: int | None = None, row: int | None = None
    ) -> None:
        with self._lock:
            if tab:
                self._shows_answer, self._tab = tab == "answer", self._tab if tab == "answer" else tab
            if row is not None and self._answer:
                self._row = min(max(row, 0), self._answer.rows - 1)
            self._same_scale = self._same_scale if same_scale is None else same_scale
            self._columns = min(max(columns or self._columns, 1), 32)
            self._draw()

    @command
    def _show_real(self, real: bool) -> None:
        with self._lock:
            self._wants_real = real
            if self._debugger:
                self._debugger.shows_real = real
            self._present(self._selected)

    @command
    def _show_member(self, at: int) -> None:
        with self._lock:
            self._member = at
            self._present(self._selected)

    @command
    def _go_to(self, index: str) -> None:
        with self._lock:
            self._cursor = replace(self._cursor, index=planes.parse_index(index, self._cursor_shape))
            self._draw()

    @command
    def _find(self, figure: str) -> None:
        """Go to the first element that is the "min", the "max", a "NaN" or an "Inf"."""
        with self._lock:
            if self.array is not None and (index := planes.place_of(self.array, figure)) is not None:
                self._cursor = replace(self._cursor, index=index)
                self._draw()

    @command
    def _set_role(self, axis: int, role: Role) -> None:
        with self._lock:
            self._cursor = planes.with_role(self._cursor, axis, role)
            self._draw()

    @command
    def _set_layout(self, layout: str) -> None:
        with self._lock:
            if len(self._cursor_shape) == 4:
                self._cursor = replace(self._cursor, roles=planes.LAYOUTS[layout])
                self._draw()

    @command
    def _probe(self, row: int, column: int, block: list[int]) -> dict[str, Any] | None:
        """The element behind a cell of the large map. A step may have taken that map away since."""
        with self._lock:
            if self.array is None or not self.array.size or not is_real(self.array.dtype):
                return None
            found = planes.strongest_in_cell(self._coloured(self.array)[0], self._cursor, block, row, column)
            return None if found is None else {"index": found, "text": exact_text(self.array[found])}

    @command
    def _handle(self) -> str:
        """What to type in the next cell to get the array."""
        if name := name_of(lambda value: value is self):
            return f"{name}.array"
        name = name_of(lambda value: isinstance(value, traitlets.HasTraits) and vars(value).get("inspector") is self)
        return f"{name}.inspector.array" if name else ".array"

    def _text(self) -> str:
        answer = f"\n{answers.answer_text(self._answer, self._row, self._names)}" if self._answer else ""
        return f"TensorInspector: {self._summary()}{answer}"

    def _summary(self) -> str:
        selected = self._selected
        if self.array is None:
            return self._note()
        member = f", tensor {self._member} of {self._members()}:" if self._members() else ""
        summary = f"{selected.name!r}{member} {describe(self.array)}"
        if selected.quantised is None:
            return summary
        form = "real values" if self.real_values else "integers"
        return f"{summary} ({form}; {scales_text(selected.quantised.quantization)})"

    def _picture(self) -> Image | None:
        with self._lock:
            coloured = None if self.array is None else self._coloured(self.array)[0]
            return tensor_preview(self._summary(), coloured, self._cursor, self._statistics)


def _lone(name: str, array: Array, quantization: Quantization | None) -> Selected:
    if quantization is None:
        return Selected(name, array)
    if not isinstance(quantization, Quantization):
        raise InvalidError(f"quantization must be an opscope.Quantization, not a {type(quantization).__name__}")
    if (both := quantised(array, quantization)) is None:
        raise InvalidError(
            f"this quantisation does not fit {array.dtype.name} {shape_text(array.shape)}: it takes integers, and "
            "positive scales, either one or one for each index along its axis."
        )
    return Selected(name, array, quantised=both)


def _own_array(value: Any) -> Array:
    """A copy, so that the figures on show stay true of it."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InvalidError(
            f"expected an array or a Stepper, but this {type(value).__name__} is neither: {error}"
        ) from error
    if array.dtype == object and not all(isinstance(element, str | bytes) for element in array.flat):
        raise InvalidError(f"expected an array of numbers or strings, or a Stepper, but got {type(value).__name__}.")
    return frozen_copy(array)
