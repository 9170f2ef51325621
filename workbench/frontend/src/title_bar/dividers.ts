/** The lines between a workbench's parts. Drag one or use the arrow keys; a double click puts it back. */

import { html } from "../dom";

const KEY_STEP = 24;
const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const NARROWEST_GRAPH = 180;
const NARROWEST_TABS = 290;

/** `resize` gets the size in pixels, or `null` for the usual one. */
function divider(name: string, isUpright: boolean, size: () => number, resize: (size: number | null) => void) {
  const along = (event: PointerEvent) => (isUpright ? event.clientX : event.clientY);
  let offset = 0;
  const element: HTMLElement = html("div", {
    class: "ops-divider",
    role: "separator",
    tabindex: 0,
    title: `${name}: drag to change it, or double-click to put it back`,
    "aria-orientation": isUpright ? "vertical" : "horizontal",
    onpointerdown: (event: PointerEvent) => {
      offset = size() - along(event);
      element.setPointerCapture(event.pointerId);
    },
    onpointermove: (event: PointerEvent) => element.hasPointerCapture(event.pointerId) && resize(offset + along(event)),
    ondblclick: () => resize(null),
    onkeydown: (event: KeyboardEvent) => {
      const step = STEPS[event.key];
      if (!step) return;
      event.preventDefault();
      resize(size() + step * KEY_STEP);
    },
  });
  return element;
}

const height = (element: Element | null) => element?.getBoundingClientRect().height ?? 0;

function ofStepper(stepper: HTMLElement): HTMLElement[] {
  const resize = (size: number | null) =>
    stepper.style.setProperty("--ops-rows-height", size === null ? null : `${Math.max(size, 22)}px`);
  return [divider("Height of the stepper", false, () => height(stepper.querySelector(".ops-rows")), resize)];
}

function ofPanes(panes: HTMLElement): HTMLElement[] {
  const share = (size: number | null) => {
    const whole = panes.clientWidth;
    const graph = Math.max(NARROWEST_GRAPH, Math.min(size ?? 0, whole - NARROWEST_TABS));
    const columns = size === null ? null : `minmax(0, ${graph}fr) minmax(0, ${whole - 6 - graph}fr)`;
    panes.style.setProperty(panes.matches(".ops-wide-tab") ? "--ops-wide-columns" : "--ops-columns", columns);
  };
  const stretch = (size: number | null) => {
    panes.style.setProperty("--ops-panes-height", size === null ? null : `${Math.max(size, 0)}px`);
    panes.toggleAttribute("data-sized", size !== null);
  };
  return [
    divider("Width of the graph", true, () => panes.firstElementChild?.clientWidth ?? 0, share),
    divider("Height of the graph and the tabs", false, () => height(panes), stretch),
  ];
}

export function addDividers(bench: HTMLElement, signal: AbortSignal): void {
  const waiting = new Map([
    [".ops-stepper", ofStepper],
    [".ops-workbench-panes", ofPanes],
  ]);
  // The parts arrive one by one.
  const add = () => {
    for (const [selector, make] of waiting) {
      const part = bench.querySelector<HTMLElement>(selector);
      if (part && waiting.delete(selector)) part.append(...make(part));
    }
    if (!waiting.size) arrivals.disconnect();
  };
  const arrivals = new MutationObserver(add);
  arrivals.observe(bench, { subtree: true, childList: true });
  signal.addEventListener("abort", () => arrivals.disconnect());
  add();
}
