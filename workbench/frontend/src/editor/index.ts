import "../theme.css";
import "../graph/frame.css";
import "../graph/drawing.css";
import "./frame.css";
import "./drawing.css";
import { assign, button, errorBanner, html, icon } from "../dom";
import { Bars } from "../graph/bars";
import { keyBindings } from "../graph/keys";
import { Overview } from "../graph/overview";
import { Panel } from "../graph/panel";
import { sceneReader } from "../graph/patch";
import { handlePointer } from "../graph/pointer";
import { Search } from "../graph/search";
import { claimKeys } from "../keys";
import { Channel, type RenderContext } from "../messages";
import { hold, release } from "../together";
import { CodePanel } from "./code";
import { Drawing } from "./drawing";
import { Edits } from "./edits";
import { FileBar } from "./files";
import { handleGestures } from "./gestures";
import { editingKeys, keyList, type Panes } from "./keys";
import type { Line, State } from "./messages";
import { Notices } from "./notices";
import { Palette } from "./palette";
import { EditPanel } from "./panel";

const UNDO = "M5.5 3L2.5 6l3 3M2.5 6H10a3.5 3.5 0 010 7H7";
const REDO = "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 000 7h3";
const KEYBOARD = "M1.5 4h13v8h-13zM4 6.7h.1M6.7 6.7h.1M9.3 6.7h.1M12 6.7h.1M5 9.5h6";

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const scene = sceneReader(model, () => line.send("resend", {}));

  const drawing = new Drawing(scene(), model.get("_marks"));
  const focusCanvas = () => drawing.element.focus({ preventScroll: true });
  const edits = new Edits(line, drawing);
  const overview = new Overview(drawing);
  const search = new Search(edits.channel, drawing);
  const bars = new Bars(edits, drawing.camera, search.element);
  const [details, panel] = [new Panel(edits, focusCanvas), new EditPanel(edits, focusCanvas)];
  const [palette, code, keys] = [new Palette(drawing, edits), new CodePanel(line), keyList()];
  const files = new FileBar(line, errors, focusCanvas, (text) => {
    errors.element.hidden = true;
    notices.say(text);
  });
  const notices = new Notices(edits, files, drawing.element);
  drawing.onDrawn = () => overview.draw();
  edits.onMode = () => notices.showHint();
  edits.onRename = () => panel.fields.focus();
  handleGestures(drawing, edits);
  handlePointer(drawing, edits);
  bars.showScene(drawing.scene);

  const toggle = (pane: HTMLElement, control: HTMLElement) => {
    pane.hidden = !pane.hidden;
    assign(control, { "aria-pressed": String(!pane.hidden) });
    code.show(model.get("_status"));
  };
  const panes: Panes = {
    palette: () => palette.focus(),
    files: (action) => files.ask(action, model.get("_status")),
    code: () => toggle(code.element, codeButton),
    keys: () => toggle(keys, keysButton),
  };
  // A button may be disabled in a moment, and the keys would then go to JupyterLab.
  const sending = (command: "undo" | "redo" | "tidy") => () => [focusCanvas(), line.send(command, {})];
  const undo = button("Undo (Ctrl+Z)", sending("undo"), icon(UNDO));
  const redo = button("Redo (Ctrl+Y)", sending("redo"), icon(REDO));
  const codeButton = button("Show the Python that makes this net (K)", panes.code, "Code");
  const keysButton = button("List the keys (?)", panes.keys, icon(KEYBOARD));
  const rule = () => html("span", { class: "ops-rule" });
  bars.toolbar.prepend(
    button("Open a model (O)", () => panes.files("open_file"), "Open"),
    button("Save the net (S)", () => panes.files("save"), "Save"),
    button("Export the graph or its code (E)", () => panes.files("export"), "Export"),
    ...[rule(), undo, redo, button("Tidy the layout (T)", sending("tidy"), "Tidy"), codeButton, keysButton, rule()],
  );

  const empty = html("div", { class: "ops-empty ops-muted" }, "Drag an Input here from the list, or press A");
  const stage = html("div", { class: "ops-stage" }, drawing.element, overview.element, empty);
  // The bars lie over the drawing, so that nothing moves under the pointer when one appears.
  const floating = html("div", { class: "ops-floating" }, notices.top, files.element, notices.cut, errors.element);
  const main = html("div", { class: "ops-main" }, bars.breadcrumb, stage, floating);
  const bench = html("div", { class: "ops-bench" }, palette.element, main);
  const split = html("div", { class: "ops-split" }, bench, panel.element, details.element);
  const root = html(
    "div",
    { class: "ops ops-graph ops-editor" },
    bars.toolbar,
    split,
    notices.foot,
    code.element,
    keys,
  );
  el.append(root);

  // The traits change together, so whichever tells first, all are read.
  const traits = ["_scene", "_patch", "_marks", "_details", "_form", "_status", "_mends"] as const;
  let shown: unknown[] = [];
  const update = () => {
    if (traits.every((trait, at) => model.get(trait) === shown[at])) return;
    shown = traits.map((trait) => model.get(trait));
    const isNew = scene() !== drawing.scene;
    const [status, mends] = [model.get("_status"), model.get("_mends")];
    drawing.mendable = new Set(mends.map(({ node }) => node));
    drawing.update(scene(), model.get("_marks"));
    if (isNew) {
      if (bars.breadcrumb.contains(document.activeElement)) focusCanvas();
      errors.element.hidden = true;
      bars.showScene(drawing.scene);
      search.refresh();
    }
    bars.showMarks(drawing.marks);
    [undo.disabled, redo.disabled] = [!status.canUndo, !status.canRedo];
    empty.hidden = drawing.scene.boxes.length > 0;
    overview.element.style.visibility = empty.hidden ? "" : "hidden";
    palette.element.inert = panel.element.hidden = !drawing.isEditable;
    details.element.hidden = drawing.isEditable;
    if (drawing.isEditable) panel.show(model.get("_form"), status, mends, drawing.marks.chosen.length);
    else details.show(model.get("_details"), drawing.marks);
    notices.show(status, mends);
    code.show(status);
  };
  for (const trait of traits) line.watch(trait, update);
  // A command tells the other views first, and this one last.
  line.onPost = hold;
  for (const trait of traits) model.on(`change:${trait}`, release);
  line.watch("_catalogue", (groups) => palette.show(groups));
  line.watch("_height", (height) => root.style.setProperty("--ops-graph-height", `${height}px`));
  const viewing = keyBindings(drawing, edits, search, () => model.get("_details"));
  const releaseKeys = claimKeys(root, editingKeys(drawing, edits, panes, viewing));
  const checkFile = () => line.send("check_file", {});
  root.addEventListener("pointerenter", checkFile);
  window.addEventListener("focus", checkFile);

  return () => {
    window.removeEventListener("focus", checkFile);
    for (const trait of traits) model.off(`change:${trait}`, release);
    releaseKeys();
    files.release();
    drawing.close();
    line.close();
  };
}

export default { render };
