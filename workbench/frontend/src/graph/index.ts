import "../theme.css";
import "./frame.css";
import "./drawing.css";
import { errorBanner, html } from "../dom";
import { claimKeys, type KeyBindings } from "../keys";
import { Channel, type RenderContext } from "../messages";
import { Actions } from "./actions";
import { Bars, ZOOM_STEP } from "./bars";
import { Canvas } from "./canvas";
import { Overview } from "./overview";
import { Panel } from "./panel";
import { handlePointer } from "./pointer";
import type { Details, GraphChannel, Scene, State } from "./scene";
import { Search } from "./search";

const PAN_STEP = 120;

function keyBindings(canvas: Canvas, actions: Actions, search: Search, details: () => Details): KeyBindings {
  const { camera } = canvas;
  return {
    ArrowUp: () => actions.move("up"),
    ArrowDown: () => actions.move("down"),
    ArrowLeft: () => actions.move("left"),
    ArrowRight: () => actions.move("right"),
    "Shift+ArrowUp": () => camera.pan(0, -PAN_STEP),
    "Shift+ArrowDown": () => camera.pan(0, PAN_STEP),
    "Shift+ArrowLeft": () => camera.pan(-PAN_STEP, 0),
    "Shift+ArrowRight": () => camera.pan(PAN_STEP, 0),
    PageUp: () => camera.pan(0, -0.8 * camera.height),
    PageDown: () => camera.pan(0, 0.8 * camera.height),
    Home: () => camera.home(canvas.scene.boxes),
    "+": () => camera.zoom(ZOOM_STEP),
    "=": () => camera.zoom(ZOOM_STEP),
    "-": () => camera.zoom(1 / ZOOM_STEP),
    "0": () => camera.zoom(1 / camera.scale),
    f: () => camera.fit(),
    "/": () => search.focus(),
    Enter: () => actions.open(actions.selected),
    Backspace: () => actions.leave(),
    "[": () => actions.foldInnermost(details()),
    b: () => actions.askStepper("toggle_breakpoint"),
    r: () => actions.askStepper("run_to"),
  };
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const channel: GraphChannel = new Channel(model, errors.show);
  let sceneBytes = model.get("_scene");
  const parse = (): Scene => JSON.parse(new TextDecoder().decode(sceneBytes));

  const canvas = new Canvas(parse(), model.get("_marks"));
  const focusCanvas = () => canvas.element.focus({ preventScroll: true });
  const actions = new Actions(channel, canvas);
  const overview = new Overview(canvas);
  const search = new Search(channel, canvas);
  const bars = new Bars(actions, canvas.camera, search.element);
  const panel = new Panel(actions, focusCanvas);
  canvas.onDrawn = () => overview.draw();
  handlePointer(canvas, actions);
  bars.showScene(canvas.scene);

  const stage = html("div", { class: "ops-stage" }, canvas.element, overview.element);
  const main = html("div", { class: "ops-main" }, bars.breadcrumb, stage, bars.legend);
  const split = html("div", { class: "ops-split" }, main, panel.element);
  const root = el.appendChild(html("div", { class: "ops ops-graph" }, bars.toolbar, errors.element, split));

  // The traits change together, so whichever tells first, all are read.
  const update = () => {
    const isNew = model.get("_scene") !== sceneBytes;
    sceneBytes = model.get("_scene");
    canvas.update(isNew ? parse() : canvas.scene, model.get("_marks"));
    if (isNew) {
      if (bars.breadcrumb.contains(document.activeElement)) focusCanvas();
      bars.showScene(canvas.scene);
      search.refresh();
    }
    bars.showMarks(canvas.marks);
    panel.show(model.get("_details"), canvas.marks);
  };
  for (const trait of ["_scene", "_marks", "_details"] as const) channel.watch(trait, update);
  channel.watch("_height", (height) => root.style.setProperty("--ops-graph-height", `${height}px`));
  const releaseKeys = claimKeys(
    root,
    keyBindings(canvas, actions, search, () => model.get("_details")),
  );

  return () => {
    releaseKeys();
    canvas.close();
    channel.close();
  };
}

export default { render };
