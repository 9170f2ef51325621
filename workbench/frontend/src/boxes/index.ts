import "../theme.css";
import "./boxes.css";
import { assign, button, errorBanner, html, icon } from "../dom";
import { download } from "../download";
import { claimKeys } from "../keys";
import { aligned, Channel, ignoreShown, type RenderContext } from "../messages";
import { Camera } from "./camera";
import { Curve } from "./curve";
import { FileBar } from "./files";
import { integers, type Line, type State } from "./messages";
import { showDoubts, showLacking, showShortfall } from "./notices";
import { Pane, type Stage } from "./pane";
import { Player } from "./player";
import { settingsPanel } from "./settings";
import { Sheet } from "./sheet";
import { SourceBar } from "./source";
import { verdictPanel } from "./verdict";

const ICONS = {
  pointer: "M4 2.5l8.5 6-4 .8L6.2 13z",
  draw: "M8 12H2.5V3h10v4M12 9.5v5M9.5 12h5",
  undo: "M5.5 3L2.5 6l3 3M2.5 6H10a3.5 3.5 0 010 7H6",
  out: "M3.5 8h9",
  in: "M3.5 8h9M8 3.5v9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  label: "M2.5 2.5h5l6 6-5 5-6-6zM5.4 5.4h.1",
  compare: "M2 3h12v10H2zM8 3v10",
  save: "M8 2.5v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
};
const ZOOM_STEP = 1.5;

async function savePicture(line: Line): Promise<void> {
  download("nms.png", "image/png", (await line.request("png", {})).buffers);
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const root = html("div", { class: "ops ops-boxes", tabindex: 0 });
  const repaint = () => {
    for (const pane of panes) pane.repaint();
  };
  const camera = new Camera(repaint);
  const stage: Stage = { root, line, camera, image: undefined, labelled: true, drawing: false };
  const panes = [new Pane(stage), new Pane(stage)] as const;
  const curve = new Curve(line, (changes) => settings.change(changes));
  const settings = settingsPanel(line, curve.element, show);
  const verdict = verdictPanel(root, line);
  const player = new Player(line);
  const shown = () => model.get("_shown");

  const fit = () => camera.fit(panes[0].sheet?.extent());
  const setTool = (drawing: boolean) => {
    stage.drawing = drawing;
    showTools();
  };
  const toggleLabels = () => {
    stage.labelled = !stage.labelled;
    showTools();
    repaint();
  };
  const tools = {
    pointer: button("Select, move and pan (V)", () => setTool(false), icon(ICONS.pointer)),
    draw: button("Draw a box (D)", () => setTool(true), icon(ICONS.draw)),
    undo: button("Undo the last edit of a box (Ctrl+Z)", () => line.send("undo", {}), icon(ICONS.undo)),
    labels: button("Show labels (L)", toggleLabels, icon(ICONS.label)),
    compare: button(
      "Show two settings side by side",
      () => line.send("split", { on: shown().sides.length === 1 }),
      icon(ICONS.compare),
      "Compare",
    ),
  };
  function showTools(): void {
    assign(tools.pointer, { "aria-pressed": String(!stage.drawing) });
    assign(tools.draw, { "aria-pressed": String(stage.drawing) });
    assign(tools.labels, { "aria-pressed": String(stage.labelled) });
    assign(tools.compare, { "aria-pressed": String(shown().sides.length > 1) });
    tools.undo.disabled = !shown().canUndo;
  }

  const toolbar = html(
    "div",
    { class: "ops-toolbar" },
    ...[tools.pointer, tools.draw, tools.undo, html("hr")],
    button("Zoom out (−)", () => camera.zoom(1 / ZOOM_STEP), icon(ICONS.out)),
    button("Zoom in (+)", () => camera.zoom(ZOOM_STEP), icon(ICONS.in)),
    button("Fit (F)", fit, icon(ICONS.fit)),
    ...[tools.labels, html("hr"), player.element, tools.compare],
    button("Save as a PNG", () => savePicture(line).catch(ignoreShown), icon(ICONS.save), "PNG"),
  );
  const shortfall = html("div", { class: "ops-shortfall", role: "status", hidden: true });
  const blank = html("div", { class: "ops-blank", hidden: true });
  const doubts = html("div");
  const sheets = html("div", { class: "ops-panes" }, ...panes.map(({ element }) => element));
  const body = html("div", { class: "ops-lab" }, html("main", {}, sheets, verdict.element), settings.element);
  const files = new FileBar(line, errors);
  const releaseFolderKeys = files.picker.attach(root);
  const sourceBar = new SourceBar(root, line, files.labels);
  root.append(sourceBar.element, files.element, toolbar, errors.element, doubts, shortfall, body, blank);
  const showBest = () => showShortfall(root, shortfall, line, shown().shortfall, model.get("_trial"));

  let subject = "";
  function show(): void {
    const [scene, now] = [model.get("_scene"), shown()];
    const selectedBefore = panes[0].sheet?.selected;
    errors.element.hidden = true;
    for (const [place, pane] of panes.entries()) {
      const side = now.sides[place];
      pane.element.hidden = !side;
      pane.sheet = undefined;
      if (side) pane.show(new Sheet(scene, now, side), now, now.sides.length > 1 ? "AB".charAt(place) : "");
    }
    // On blank axes another format puts the boxes somewhere else.
    const lookingAt = `${now.subject} ${scene.pictureSize ?? now.sides[0].settings.box_format}`;
    const { sheet } = panes[0];
    if (lookingAt !== subject) {
      stage.drawing = !sheet?.fates.length;
      fit();
    } else if (sheet?.selected !== undefined && sheet.selected !== selectedBefore) {
      camera.reveal(sheet.box(sheet.selected));
    }
    subject = lookingAt;
    settings.show(scene, now);
    curve.show(scene, now, settings.side());
    player.show(now, settings.side());
    verdict.show(now);
    showDoubts(root, doubts, line, now);
    showBest();
    showTools();
  }

  async function loadImage(data: DataView): Promise<void> {
    const image = data.byteLength ? await createImageBitmap(new Blob([aligned(data)])) : undefined;
    if (data !== model.get("_image")) return;
    stage.image = image;
    repaint();
  }

  const nextDifference = () => {
    const boxes = integers(shown().differences);
    const box = boxes.find((each) => each > (shown().selected?.box ?? -1)) ?? boxes[0];
    if (box !== undefined) line.send("select", { box });
  };
  const deleteSelected = () => {
    const { selected } = shown();
    if (selected) line.send("delete", { box: selected.box });
  };
  const releaseKeys = claimKeys(root, {
    v: () => setTool(false),
    d: () => setTool(true),
    l: toggleLabels,
    f: fit,
    n: nextDifference,
    "+": () => camera.zoom(ZOOM_STEP),
    "=": () => camera.zoom(ZOOM_STEP),
    "-": () => camera.zoom(1 / ZOOM_STEP),
    " ": () => player.toggle(),
    ArrowLeft: () => player.nudge(-1),
    ArrowRight: () => player.nudge(1),
    Delete: deleteSelected,
    Backspace: deleteSelected,
    "Ctrl+z": () => line.send("undo", {}),
  });

  const { surface } = panes[0];
  const sizes = new ResizeObserver(() => camera.resize([surface.clientWidth, surface.clientHeight]));
  sizes.observe(surface);
  // A canvas does not follow the theme by itself. The new colours have loaded when this transition on them ends.
  root.addEventListener("transitionend", (event) => event.target === root && repaint());
  line.watch("_file", (file) => files.show(file));
  line.watch("_image", loadImage);
  line.watch("_shown", show);
  line.watch("_source", (source) => {
    if (!source) return;
    sourceBar.show(source);
    showLacking(root, blank, line, source);
    toolbar.hidden = body.hidden = doubts.hidden = Boolean(source.lacking);
  });
  line.watch("_code", (code) => sourceBar.showCode(code ?? ""));
  line.watch("_trial", showBest);
  el.classList.add("ops-boxes-host");
  el.append(root);
  return () => {
    player.pause();
    curve.close();
    sizes.disconnect();
    releaseKeys();
    releaseFolderKeys();
    line.close();
  };
}

export default { render };
