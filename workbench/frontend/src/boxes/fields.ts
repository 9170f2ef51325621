/** Form rows. They are built once and updated in place, since a slider must survive its own drag. */

import { assign, fill, html } from "../dom";

export interface Field<Value> {
  element: HTMLElement;
  set(value: Value): void;
}

function row(label: string, help: string, ...controls: HTMLElement[]): HTMLElement {
  return html("div", { class: "ops-row", title: help }, html("span", {}, label), ...controls);
}

/** A text box that reports what is entered, and that Python's updates leave alone while it is being typed in. */
export function entry(name: string, blank: string, enter: (text: string) => void): Field<string> {
  const element = html("input", { class: "ops-input", "aria-label": name, placeholder: blank, spellcheck: "false" });
  let typing = false;
  const commit = () => {
    if (!typing) return;
    typing = false;
    enter(element.value.trim());
  };
  assign(element, {
    oninput: () => {
      typing = true;
    },
    onblur: commit,
    // In a notebook, Enter brings no change event.
    onkeydown: (event: KeyboardEvent) => event.key === "Enter" && commit(),
  });
  const set = (text: string) => {
    if (!typing) element.value = text;
  };
  return { element, set };
}

/** What is no number goes to Python as the text it is, to be refused in Python's words. */
export function parsed(text: string): number | null {
  if (!text) return null;
  return (Number.isFinite(Number(text)) ? Number(text) : text) as number;
}

export function textRow(label: string, help: string, blank: string, enter: (text: string) => void): Field<string> {
  const input = entry(label, blank, enter);
  return { element: row(label, help, input.element), set: input.set };
}

export interface Scale {
  steps(): number;
  valueAt(position: number): number | null;
  positionOf(value: number | null): number;
}

export function sliderRow(
  label: string,
  name: string,
  blank: string,
  scale: Scale,
  change: (value: number | null) => void,
): Field<number | null> {
  const slider = html("input", { type: "range", min: 0, "aria-label": name });
  const input = entry(`${name}, exactly`, blank, (text) => change(parsed(text)));
  const showValue = (value: number | null) => {
    input.set(value === null ? "" : String(value));
    slider.ariaValueText = String(value ?? blank);
  };
  slider.addEventListener("input", () => {
    const value = scale.valueAt(slider.valueAsNumber);
    showValue(value);
    change(value);
  });
  const set = (value: number | null) => {
    slider.max = String(scale.steps());
    // Several positions may stand for one value, and the arrow keys must get past them.
    if (scale.valueAt(slider.valueAsNumber) !== value) slider.value = String(scale.positionOf(value));
    showValue(value);
  };
  return { element: row(label, name, slider, input.element), set };
}

export type Options = [value: string, text: string][];

export function menu(name: string, choose: (value: string) => void): Field<[Options, string]> {
  const element = html("select", { class: "ops-input", "aria-label": name });
  element.addEventListener("change", () => choose(element.value));
  let listed = "";
  const set = ([options, value]: [Options, string]) => {
    if (listed !== JSON.stringify(options)) {
      fill(element, ...options.map(([option, text]) => html("option", { value: option }, text)));
    }
    listed = JSON.stringify(options);
    element.value = value;
  };
  return { element, set };
}

export function menuRow(label: string, help: string, choose: (value: string) => void): Field<[Options, string]> {
  const select = menu(label, choose);
  return { element: row(label, help, select.element), set: select.set };
}
