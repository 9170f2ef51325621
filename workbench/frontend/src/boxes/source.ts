/** The bar of a workbench's lab: where the boxes come from, and the head that decodes them. */

import { assign, button, html } from "../dom";
import { redraw } from "../redraw";
import { entry, type Field, menu } from "./fields";
import type { HeadField, Line, Source } from "./messages";

const IN_THE_BAR = ["strides", "anchors"];

export class SourceBar {
  readonly element = html("div", { class: "ops-origin", hidden: true });
  private readonly bar = html("div", { class: "ops-source" });
  private readonly more = html("div", { class: "ops-source" });
  private readonly assumed = html("p", { class: "ops-muted" });
  private readonly code = html("pre", { class: "ops-mono" });
  private readonly details: HTMLElement;
  private readonly opener = button(
    "The head's other settings, what was assumed, and the Python",
    () => this.toggle(),
    "Details and Python",
  );
  /** They stay in the page, so that what is being typed survives a step of the run. */
  private readonly entries = new Map<string, { label: HTMLElement; input: Field<string> }>();
  private isOpen = false;

  constructor(
    private readonly root: HTMLElement,
    private readonly line: Line,
    private readonly labels: HTMLElement,
  ) {
    const copy = button("Copy this code", () => navigator.clipboard?.writeText(this.code.textContent ?? ""), "Copy");
    const python = html("div", { class: "ops-python" }, this.code, copy);
    this.details = html("div", { class: "ops-details", hidden: true }, this.more, this.assumed, python);
    this.element.append(this.bar, this.details);
  }

  show(source: Source): void {
    const pickers = source.pickers.map(({ name, label, options, value }) => {
      const select = menu(label, (value) => this.line.send("choose", { name, value }));
      select.set([options, value]);
      return html("label", {}, label, assign(select.element, { title: label }));
    });
    const isInBar = (field: HeadField) => Boolean(source.lacking) || IN_THE_BAR.includes(field.name);
    const controls = (inBar: boolean) =>
      source.fields.filter((field) => isInBar(field) === inBar).map((field) => this.control(field));
    const note = source.note && html("span", { title: source.note }, source.note);
    const buttons = !source.lacking && html("div", { class: "ops-ends" }, this.opener, this.labels);
    redraw(this.root, this.bar, ...pickers, ...controls(true), note, buttons);
    redraw(this.root, this.more, ...controls(false));
    this.more.hidden = !this.more.childElementCount;
    this.assumed.textContent = source.assumptions.join(" ");
    this.assumed.hidden = !source.assumptions.length;
    this.element.hidden = !this.bar.childElementCount;
  }

  showCode(code: string): void {
    this.code.textContent = code;
    this.opener.hidden = !code;
    this.details.hidden = !code || !this.isOpen;
    assign(this.opener, { "aria-pressed": String(this.isOpen) });
  }

  private toggle(): void {
    this.isOpen = !this.isOpen;
    this.showCode(this.code.textContent ?? "");
  }

  private control({ name, label, help, options, text, isGiven }: HeadField): HTMLElement {
    const set = (text: string) => this.line.send("set_head", { name, text });
    if (options) {
      const select = menu(label, set);
      select.set([options, text]);
      return html("label", {}, label, assign(select.element, { title: help }));
    }
    let known = this.entries.get(name);
    if (!known) {
      const input = entry(label, "", set);
      known = { label: html("label", {}, label, assign(input.element, { title: help })), input };
      this.entries.set(name, known);
    }
    known.input.set(text);
    assign(known.input.element, { "data-given": isGiven });
    return known.label;
  }
}
