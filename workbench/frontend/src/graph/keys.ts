/** The keys that move about a graph. */
import type { KeyBindings } from "../keys";
import type { Actions } from "./actions";
import { ZOOM_STEP } from "./bars";
import type { Canvas } from "./canvas";
import type { Details } from "./scene";
import type { Search } from "./search";

const PAN_STEP = 120;

export function keyBindings(canvas: Canvas, actions: Actions, search: Search, details: () => Details): KeyBindings {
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
