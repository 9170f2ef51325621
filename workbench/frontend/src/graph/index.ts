import "../theme.css";
import "./frame.css";
import "./drawing.css";
import { button, errorBanner, html, setText } from "../dom";
import { claimKeys } from "../keys";
import { Channel, type RenderContext } from "../messages";
import { Actions } from "./actions";
import { Bars } from "./bars";
import { Canvas } from "./canvas";
import { keyBindings } from "./keys";
import { Overview } from "./overview";
import { Panel } from "./panel";
import { sceneReader } from "./patch";
import { handlePointer } from "./pointer";
import type { GraphChannel, State } from "./scene";
import { Search } from "./search";

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const channel: GraphChannel = new Channel(model, errors.show);
  const scene = sceneReader(model, () => channel.send("resend", {}));

  const canvas = new Canvas(scene(), model.get("_marks"));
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
  const leftText = html("span");
  const answer = (send: () => void) => () => [focusCanvas(), send()];
  const toCanvas = answer(() => channel.send("set_editing", { editing: true }));
  const later = answer(() => channel.send("hide_notice", {}));
  const leftWork = html(
    "div",
    { class: "ops-left-work" },
    leftText,
    button("Go to the canvas, which can recover it", toCanvas, "Review"),
    button("Keep it for another time", later, "Later"),
  );
  const root = el.appendChild(html("div", { class: "ops ops-graph" }, bars.toolbar, errors.element, leftWork, split));

  // The traits change together, so whichever tells first, all are read.
  const update = () => {
    const isNew = scene() !== canvas.scene;
    canvas.update(scene(), model.get("_marks"));
    if (isNew) {
      if (bars.breadcrumb.contains(document.activeElement)) focusCanvas();
      bars.showScene(canvas.scene);
      search.refresh();
    }
    bars.showMarks(canvas.marks);
    leftWork.hidden = !canvas.marks.leftWork;
    setText(leftText, `Unsaved work was left: ${canvas.marks.leftWork}.`);
    panel.show(model.get("_details"), canvas.marks);
  };
  for (const trait of ["_scene", "_patch", "_marks", "_details"] as const) channel.watch(trait, update);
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
