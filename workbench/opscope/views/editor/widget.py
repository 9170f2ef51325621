"""The canvas on which a net is edited: the graph view, with commands that change the net."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import traitlets

from opscope.state.document import Document, Selection
from opscope.views.editor import messages, wiring
from opscope.views.editor.catalogue import catalogue, declared, help_of
from opscope.views.editor.commands import Editor
from opscope.views.editor.cutting import CutPlan
from opscope.views.editor.file_commands import FileCommands
from opscope.views.editor.forms.form import Form
from opscope.views.editor.forms.node_form import node_form
from opscope.views.editor.forms.tensor_form import tensor_form
from opscope.views.editor.placement.arrangement import Arrangement, place_of
from opscope.views.editor.storage import Storage
from opscope.views.editor.undo import UndoStack
from opscope.views.editor.wiring import End
from opscope.views.graph.details import Details
from opscope.views.graph.layout_dot import ROW_GAP
from opscope.views.graph.scene import OP_SIZE, Json, Scene
from opscope.views.graph.widget import GraphView
from opscope.views.notebook_variables import variable
from opscope.views.reruns import after_each_cell
from opscope.views.view import command, let_messages_out
from opscope_engine.collector import collector_paused
from opscope_engine.errors import InvalidError, OpscopeError
from opscope_engine.graph import Analysis, Net
from opscope_engine.graph.editing import history_of
from opscope_engine.graph.structure import Place, parts_of
from opscope_engine.graph.surgery import node_named

Pair = Sequence[Any]


class EditCanvas(GraphView, FileCommands):
    """Edits the outermost graph of a document's net. Subgraphs are only on show."""

    _bundle = "editor"
    _edits = True

    _catalogue = traitlets.List[Json]().tag(sync=True)
    _form = traitlets.Instance(dict, allow_none=True).tag(sync=True)
    _status = traitlets.Dict().tag(sync=True)
    _mends = traitlets.List[Json]().tag(sync=True)

    def __init__(self, document: Document, height: int) -> None:
        self._chosen: list[Place] = []
        self._wire: End | None = None
        self._chosen_for: Selection | None = None
        """The shared selection that those two belong to. Any other replaces them."""
        self._cut, self._revision = CutPlan(), 0
        self._in_command = False
        self._indexed: tuple[Scene | None, dict[Place, int]] = None, {}
        self._mended: Analysis | None = None
        self._editor = Editor(document.net, UndoStack(document.net), self._outermost_scene)
        self._storage = Storage(self._editor, self._redraw)
        self._export_to = self.export
        super().__init__(document, height=height)
        # Before the view stops following, so that the last edit reaches the draft.
        self._on_close.callback(document.catch_up)
        self._on_close.callback(after_each_cell(self._check_file))
        self._offer_mends()
        if history_of(self.net).edits:
            self._storage.note(self.net.copy())

    def _release(self) -> None:
        self._editor.history.close()
        self._storage.close()

    @command
    def _check_file(self) -> None:
        """A cell or another program may have written the file, which no edit tells of."""
        if self._editor.history.is_saved != self._status.get("saved"):
            self._storage.note(self.net.copy())
            self._redraw()

    @command
    def _choose_boxes(self, places: Sequence[Pair], how: str) -> None:
        given, now = [(kind, name) for kind, name in places], [] if how == "only" else self._choice()[0]
        kept = [place for place in now if place not in given]
        self._select(kept + [place for place in given if how != "toggle" or place not in now])

    @command
    def _choose_wire(self, into: Json) -> None:
        end = self._end(into)
        self._select([], end, wiring.tensor_into(self.net, end))

    @command
    def _add(self, op: str, domain: str | None, at: Pair, attach: bool) -> None:
        """With `attach`, it goes on the selected wire or after the selected box, if there is one."""
        tensors, wire = self._chosen_tensors() if attach else [], self._choice()[1]
        if tensors and wire and domain is not None:
            x, y = self._editor.centres[wire.place]
            added = self._editor.insert(op, domain, (x, y - OP_SIZE[1] / 2 - ROW_GAP / 2), tensors[0], wire)
        else:
            added = self._editor.add(op, domain, (at[0], at[1]), tensors[0] if tensors else None)
        self._select([added])

    @command
    def _insert(self, op: str, domain: str, at: Pair, tensor: str, into: Json | None) -> None:
        self._select([self._editor.insert(op, domain, (at[0], at[1]), tensor, self._end(into) if into else None)])

    @command
    def _connect(self, source: Json, target: Json) -> None:
        self._editor.connect(self._end(source), self._end(target))

    @command
    def _rewire(self, old: Json, new: Json | None) -> None:
        """Move the end of a wire to another slot, or take the wire away."""
        end = self._end(old)
        if new is None:
            self._editor.disconnect(end)
        else:
            self._editor.move_wire(end, self._end(new))

    @command
    def _move(self, places: Sequence[Pair] | None, by: Pair, snap: bool) -> None:
        moved = self._choice()[0] if places is None else [(kind, name) for kind, name in places]
        if moved:
            self._editor.move(moved, (by[0], by[1]), snap)
            self._select(moved)

    @command
    def _delete(self) -> None:
        chosen, wire = self._choice()
        selection = self._document.selection
        if wire:
            self._editor.disconnect(wire)
        elif chosen:
            self._editor.delete(chosen)
        elif selection and selection.name in self.net.constants:
            self._editor.delete([("constant", selection.name)])
        self._select([])

    @command
    def _copy(self) -> None:
        if chosen := self._choice()[0]:
            self._editor.copy(chosen)

    @command
    def _paste(self, at: Pair | None) -> None:
        self._select(self._editor.paste((at[0], at[1]) if at else None))

    @command
    def _tidy(self) -> None:
        self._editor.tidy()

    @command
    def _undo(self) -> None:
        self._editor.history.undo()

    @command
    def _redo(self) -> None:
        self._editor.history.redo()

    @command
    def _set_field(self, target: Pair, key: str, text: str) -> Json:
        """A refusal is shown under the field. A quick hand may still name a target that it has just renamed."""
        form = self._form_of(self.net, Selection(*target)) or self._form_of(self.net, self._document.selection)
        if form is None:
            raise InvalidError(f"the net has no {target[0]} {target[1]!r}")
        try:
            with self._editor.change():
                following = form.apply(key, text)
        except OpscopeError as error:
            return {"refusal": str(error)}
        if isinstance(following, Selection):
            with self._holding_still():
                self._document.selection = following
        return {"refusal": None}

    @command
    def _mend(self, node: str | None) -> None:
        """One node's hard-coded sizes, or else all."""
        if mends := [mend for mend in self.net.mends() if node in (None, mend.node)]:
            with self._editor.change():
                for mend in mends:
                    mend.apply()

    @command
    def _mark_cut(self, side: str, tensor: str | None) -> None:
        """A cut that starts at a node takes what the node reads; one that ends there, what it writes."""
        tensors = [tensor] if tensor else self._chosen_tensors(read=side == "inputs")
        if not tensors:
            raise InvalidError("select the tensor or the node at which to cut")
        self._cut = self._cut.toggled(side, tensors)

    @command
    def _end_cut(self, keep: bool) -> None:
        if keep and self._cut:
            self._editor.cut(self._cut.inputs, self._cut.outputs)
        self._cut = CutPlan()

    @command
    def _op_help(self, op: str, domain: str) -> str:
        declaration = declared(self.net, op, domain)
        return help_of(declaration) if declaration else ""

    @contextmanager
    def _handling(self) -> Iterator[None]:
        """The browser hears of a command's edit and of the selection that follows it in one message."""
        let_messages_out()
        self._document.catch_up()
        self._in_command = True
        with collector_paused():
            try:
                yield
            finally:
                self._document.catch_up()
                self._in_command = False
                self._redraw()
                let_messages_out()
        self._offer_mends()

    def _end(self, end: Mapping[str, Any]) -> End:
        place = end["place"][0], end["place"][1]
        return End(place, wiring.open_slot(self.net, place) if end["slot"] is None else end["slot"])

    def _outermost_scene(self) -> Scene:
        self._document.catch_up()
        with self._lock:
            self._viewpoint.open(())
            return self._viewpoint.scene

    def _select(self, places: list[Place], wire: End | None = None, tensor: str | None = None) -> None:
        """One box, or a wire's tensor, is the shared selection too."""
        selection = Selection("tensor", tensor) if tensor else None
        if len(places) == 1:
            selection = Selection("node" if places[0][0] == "node" else "tensor", places[0][1])
        self._document.catch_up()
        self._chosen, self._wire, self._chosen_for = places, wire, selection
        self._choose(selection)

    @command
    def _pick(self, kind: Any, name: str, path: Sequence[Sequence[str]]) -> None:
        self._chosen, self._wire = [], None
        super()._pick(kind, name, path)

    def _choice(self) -> tuple[list[Place], End | None]:
        """The selected boxes, and the selected wire."""
        selection = self._document.selection
        if selection == self._chosen_for and (self._chosen or self._wire):
            chosen, wire = self._chosen, self._wire
        elif selection is None or selection.path:
            return [], None
        else:
            kinds = ["node"] if selection.kind == "node" else ["input", "constant", "output"]
            chosen, wire = [(kind, selection.name) for kind in kinds], None
        boxes = self._boxes()
        return [place for place in chosen if place in boxes], wire if wire and wire.place in boxes else None

    def _boxes(self) -> dict[Place, int]:
        with self._lock:
            if (scene := self._viewpoint.scene) is not self._indexed[0]:
                boxes = () if self._viewpoint.path else scene.diagram.boxes
                self._indexed = scene, {place_of(box): index for index, box in enumerate(boxes)}
            return self._indexed[1]

    def _chosen_tensors(self, read: bool = False) -> list[str]:
        """The selection as tensors. A node stands for its results or, with `read`, for its inputs."""
        net, selection = self.net, self._document.selection
        names: list[str] = []
        for kind, name in self._choice()[0] or ([(selection.kind, selection.name)] if selection else []):
            node = node_named(net, name) if kind == "node" else None
            inputs = [tensor for tensor in node.inputs if tensor not in net.constants] if node else []
            names += [name] if node is None else inputs if read else node.outputs
        return [name for name in names if name in net.tensors]

    def _form_of(self, net: Net, target: Selection | None) -> Form | None:
        if target is None or target.path:
            return None
        if target.kind == "node":
            with suppress(InvalidError):
                return node_form(net, node_named(net, target.name), variable)
        elif target.name in net.tensors or target.name in parts_of(net).outputs:
            return tensor_form(net, target.name, variable, self._editor.recipes)
        return None

    @contextmanager
    def _holding_still(self) -> Iterator[None]:
        """The selection changes inside, but the camera is not sent after it."""
        count = self._focus_count
        yield
        self._focus_count = count

    def _redraw(self) -> None:
        with self._lock:
            self._draw()

    def _follow(self, change: traitlets.Bunch) -> None:
        if change.name == "edition":
            self._revision += 1
            self._cut = self._cut.within(change.new.net)
            self._storage.note(change.new.net)
        super()._follow(change)
        if not self._in_command and not self._is_hidden:
            self._offer_mends()

    def _offer_mends(self) -> None:
        """Finding them takes a pass over the net, so the edit is drawn first."""
        edition = self._document.edition
        if edition is not self._mended:
            mends = messages.mends(_net_of(edition))
            with self._lock:
                self._mended, self._mends = edition, mends

    def _arrangement(self) -> Arrangement:
        return self._editor.arrangement

    def _root(self) -> Analysis:
        """Shapes are the net's own, with their symbols, and not those of a run."""
        return self._document.edition

    def _details_of(self, selection: Selection | None) -> Details:
        return super()._details_of(selection) if self._viewpoint.path else Details("graph", "", "", ())

    def _draw(self) -> None:
        if self._in_command:
            return
        root = self._viewpoint.root
        form = self._form_of(_net_of(root), self._document.selection)
        status = messages.status(root, self._editor.history, self._storage, self._cut)
        self._document.file = self._editor.history.file
        with self.hold_sync():
            super()._draw()
            self._catalogue = catalogue(_net_of(root))
            self._form = form.as_json() if form else None
            self._status = status | {"revision": self._revision}

    def _marks_data(self, fold: int | None) -> Json:
        viewpoint, position, boxes, (chosen, wire) = (
            self._viewpoint,
            self._document.position,
            self._boxes(),
            self._choice(),
        )
        marks = super()._marks_data(fold) | {
            "chosen": [boxes[place] for place in chosen],
            "wire": wire and (boxes[wire.place], wire.slot),
            "dropped": [] if viewpoint.path else self._cut.dropped(viewpoint.root.net, viewpoint.scene.diagram),
        }
        if chosen or wire:
            marks["focus"] = boxes[wire.place if wire else chosen[-1]]
        return marks | {"run": None} if position and position.unasked else marks

    def _text(self) -> str:
        self._document.catch_up()
        return messages.text(self.net, self._document.edition)


def _net_of(analysis: Analysis) -> Net:
    assert isinstance(analysis.net, Net)
    return analysis.net
