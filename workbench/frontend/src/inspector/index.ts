import "../theme.css";
import "./inspector.css";
import "./answer.css";
import { assign, button, errorBanner, fill, html, icon } from "../dom";
import { claimKeys } from "../keys";
import { Channel, ignoreShown, type RenderContext } from "../messages";
import { redraw } from "../redraw";
import { answerPanel, LabelsBar } from "./answer";
import { axesRow, layoutButtons, memberRow, toggle } from "./controls";
import { figuresPanel, scalesPanel } from "./figures";
import { MapsFrame, mapsPanel } from "./maps";
import { type Line, moveAlong, positionOf, type Role, type State, type Tensor } from "./messages";
import { THEME_ATTRIBUTE } from "./palette";
import { tablePanel } from "./table";

const COLUMN_WIDTH = 100;
const COPY = "M6 6h7v7H6zM10 6V3H3v7h3";

/** Says how the next cell gets the array. The variable may be renamed at any time, so it asks again on approach. */
function handleButton(line: Line): HTMLElement {
  const code = html("span", { class: "ops-mono" }, ".array");
  const ask = () => line.request("handle", {}).then(({ data }) => fill(code, data), ignoreShown);
  const copy = () => navigator.clipboard?.writeText(code.textContent ?? "");
  ask();
  const element = button("Copy the code that gives this array in a cell", copy, code, icon(COPY));
  return assign(element, { class: "ops-button ops-handle", onpointerenter: ask });
}

function render({ model, el }: RenderContext<State>): () => void {
  const errors = errorBanner();
  const line: Line = new Channel(model, errors.show);
  const title = html("div", { class: "ops-title" });
  const handle = handleButton(line);
  const body = html("div", { class: "ops-body" });
  const root = html("div", { class: "ops ops-inspector", tabindex: 0 }, html("header", {}, title, handle));
  root.append(errors.element, body);
  const frame = new MapsFrame();
  const labels = new LabelsBar(line, errors);
  let showsAxes = false;

  const openTable = () =>
    line.send("look", { tab: "table", columns: Math.floor((root.clientWidth - 48) / COLUMN_WIDTH) });
  const goTo = (index: number[]) => {
    line.send("go_to", { index: index.join(",") });
    openTable();
  };
  const find = (figure: string) => {
    line.send("find", { figure });
    openTable();
  };
  const toggleAxes = () => {
    showsAxes = !showsAxes;
    draw();
  };
  const tabs = (tensor: Tensor) =>
    html(
      "div",
      { class: "ops-tabs" },
      tensor.answerTitle &&
        toggle(tensor.answerTitle, "Show what this output stands for", tensor.answer !== null, () =>
          line.send("look", { tab: "answer" }),
        ),
      tensor.hasMap &&
        toggle("Heat map", "Show heat maps", tensor.maps !== null, () => line.send("look", { tab: "map" })),
      toggle("Values", "Show exact values", tensor.table !== null, openTable),
      html("span", { class: "ops-gap" }),
      ...(tensor.answer ? [] : layoutButtons(line, tensor)),
      !tensor.answer && toggle("Axes", "Choose the role of each axis", showsAxes, toggleAxes),
    );

  function panels(tensor: Tensor) {
    const size = tensor.shape.reduce((product, length) => product * length, 1);
    return [
      memberRow(line, tensor),
      tensor.scales && scalesPanel(line, tensor, tensor.scales, size),
      size > 1 && tensor.figures && figuresPanel(tensor.figures, size, tensor.answer !== null, find),
      size === 0 && html("div", { class: "ops-nothing" }, "This tensor has no elements."),
      size > 1 && tabs(tensor),
      size > 1 && !tensor.answer && axesRow(line, tensor, showsAxes),
      ...(tensor.answer ? answerPanel(line, tensor.answer, labels, goTo) : []),
      ...(tensor.maps ? mapsPanel(line, tensor, tensor.maps, frame, openTable) : []),
      ...(tensor.table ? tablePanel(line, tensor, tensor.table) : []),
    ];
  }

  function draw(): void {
    const { name, note, tensor } = model.get("_shown");
    errors.element.hidden = true;
    handle.hidden = !tensor;
    fill(
      title,
      html("b", { title: name }, name),
      tensor && html("span", { class: "ops-mono ops-muted" }, tensor.type),
      tensor && note && html("span", { class: "ops-tag" }, note),
    );
    redraw(root, body, ...(tensor ? panels(tensor) : [html("div", { class: "ops-nothing" }, note)]));
  }

  const nudge = (role: Role, by: number) => () => {
    const { tensor } = model.get("_shown");
    const along = tensor?.maps ? "channels" : role;
    if (tensor?.maps || tensor?.table) moveAlong(line, tensor, { [along]: positionOf(tensor, along) + by });
  };
  const releaseKeys = claimKeys(root, {
    ArrowLeft: nudge("columns", -1),
    ArrowRight: nudge("columns", 1),
    ArrowUp: nudge("rows", -1),
    ArrowDown: nudge("rows", 1),
  });
  // In a notebook, Enter alone does not make a field report its change.
  body.addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target instanceof HTMLInputElement) target.dispatchEvent(new Event("change"));
  });
  line.watch("_shown", draw);
  const themeWatcher = new MutationObserver(draw);
  themeWatcher.observe(document.body, { attributeFilter: [THEME_ATTRIBUTE] });
  el.classList.add("ops-inspector-host");
  el.append(root);
  return () => {
    releaseKeys();
    labels.release();
    themeWatcher.disconnect();
    line.close();
  };
}

export default { render };
