/** The mouse, the wheel and touch on the canvas. */
import { assign } from "../dom";
import type { Actions } from "./actions";
import type { Canvas } from "./canvas";
import type { Box } from "./scene";

const DRAG_THRESHOLD = 4;
const WHEEL_LINE = 16;

export function handlePointer(canvas: Canvas, actions: Actions): void {
  const { element, camera } = canvas;
  let press: { x: number; y: number } | null = null;
  let dragged = false;
  let clicked: Box | undefined;
  // The wheel belongs to the notebook, except from a click on the graph until the pointer leaves it.
  let ownsWheel = false;

  const closest = (event: Event, name: string) =>
    (event.target as Element).closest(`[data-${name}]`)?.getAttribute(`data-${name}`);
  const boxOf = (event: MouseEvent) =>
    canvas.scene.boxes[Number(closest(event, "box") ?? -1)] ?? canvas.boxAt(event.clientX, event.clientY);
  const release = () => {
    press = null;
    element.classList.remove("ops-dragging");
  };

  assign(element, {
    onpointerdown(event: PointerEvent) {
      if (event.button > 1) return;
      press = { x: event.clientX, y: event.clientY };
      dragged = false;
      ownsWheel = true;
    },
    // JupyterLab would give the focus to the cell.
    onmousedown(event: MouseEvent) {
      event.preventDefault();
      element.focus({ preventScroll: true });
    },
    onpointermove(event: PointerEvent) {
      if (!press || !event.buttons) return;
      const [dx, dy] = [press.x - event.clientX, press.y - event.clientY];
      if (!dragged && Math.hypot(dx, dy) < DRAG_THRESHOLD) return;
      dragged = true;
      element.setPointerCapture(event.pointerId);
      element.classList.add("ops-dragging");
      press = { x: event.clientX, y: event.clientY };
      camera.pan(dx, dy);
    },
    onpointerup: release,
    onpointercancel: release,
    onpointerleave() {
      ownsWheel = false;
    },
    onclick(event: MouseEvent) {
      if (dragged) return;
      const [box, part] = [boxOf(event), closest(event, "part")];
      const edge = canvas.scene.edges[Number(closest(event, "edge") ?? -1)];
      // The first click of a double one may have moved the camera, so the second acts on what the first picked.
      if (event.detail === 2) actions.open(clicked);
      if (event.detail > 1 && part !== "stop") return;
      clicked = part ? undefined : box;
      if (part === "open") actions.open(box);
      else if (part === "stop" && box?.kind === "op") actions.askStepper("toggle_breakpoint", box);
      else if (edge) actions.pick("tensor", edge.tensors[0]);
      else if (box) actions.pickBox(box);
      else actions.pick(null);
    },
  });

  const onWheel = (event: WheelEvent) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) {
      event.preventDefault();
      const { left, top } = element.getBoundingClientRect();
      // A pinch comes as many small turns, and a notch of a wheel as one large one.
      camera.zoom(Math.exp(-Math.max(-25, Math.min(dy, 25)) / 100), event.clientX - left, event.clientY - top);
    } else if (ownsWheel && (event.shiftKey ? camera.pan(dx + dy, 0) : camera.pan(dx, dy))) {
      event.preventDefault();
    }
  };
  element.addEventListener("wheel", onWheel, { passive: false });
}
