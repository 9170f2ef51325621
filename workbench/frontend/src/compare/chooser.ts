/** Where the user says what to compare against. */

import { assign, button, fill, html } from "../dom";
import { Latest } from "../latest";
import { ignoreShown } from "../messages";
import { redraw } from "../redraw";
import type { Choices, Kind, Line, Offer } from "./messages";

const ADVICE =
  "Each node runs again on the other side's inputs, so one at fault stands out from those that only inherit its error.";

const offerRow = (...children: HTMLElement[]) => html("div", { class: "ops-offers" }, ...children);

function setting(label: string, title: string): [HTMLElement, HTMLSelectElement] {
  const select = html("select", { class: "ops-input" });
  return [html("label", { title }, label, select), select];
}

function offerOptions(select: HTMLSelectElement, names: string[]): void {
  if (select.length) return;
  select.append(html("option", { value: "" }, "automatic"), ...names.map((name) => html("option", {}, name)));
}

export class Chooser {
  readonly element = html("div", { class: "ops-chooser" });
  private readonly offers = { backends: offerRow(), runtimes: offerRow(), variables: offerRow() };
  private readonly precision: HTMLSelectElement;
  private readonly layout: HTMLSelectElement;
  private shown = "";

  constructor(private readonly line: Line) {
    const [precisionLabel, precision] = setting("Precision", "How the other side computes, if its tensors hide that");
    const [layoutLabel, layout] = setting("Dumps' layout", "The order of the dumps' axes, if their shapes hide it");
    [this.precision, this.layout] = [precision, layout];
    const { backends, runtimes, variables } = this.offers;
    const groups = Object.entries({
      "Another backend": backends,
      "A real runtime": runtimes,
      "A model's file, an .npz or a folder of dumps": this.pathField(),
      "A variable of the notebook": variables,
    });
    fill(
      this.element,
      html("strong", {}, "What should this net agree with?"),
      html("p", { class: "ops-muted" }, ADVICE),
      ...groups.map(([title, content]) => html("fieldset", {}, html("legend", {}, title), content)),
      html("div", { class: "ops-settings ops-muted" }, precisionLabel, layoutLabel),
    );
    // A cell may have made a variable meanwhile.
    assign(this.element, { onpointerenter: () => this.refresh(), onfocusin: () => this.refresh() });
  }

  refresh(): void {
    this.line.request("choices", {}).then(({ data }) => this.show(data), ignoreShown);
  }

  private show(choices: Choices): void {
    // Buttons that are made anew under the pointer would lose a click.
    if (JSON.stringify(choices) === this.shown) return;
    this.shown = JSON.stringify(choices);
    const { backends, runtimes, variables } = this.offers;
    const none = !choices.variables.length && html("small", {}, "None holds another Net or a dict of arrays.");
    redraw(this.element, backends, ...this.buttons("engine", choices.backends));
    redraw(this.element, runtimes, ...this.buttons("engine", choices.runtimes));
    redraw(this.element, variables, ...this.buttons("variable", choices.variables), none);
    offerOptions(this.precision, choices.precisions);
    offerOptions(this.layout, choices.layouts);
  }

  private buttons(kind: Kind, offers: Offer[]): HTMLElement[] {
    const buttons = offers.map(({ name, note, obstacle }) =>
      assign(
        button(obstacle ?? note, () => this.start(kind, name), name),
        { disabled: Boolean(obstacle) },
      ),
    );
    const blocked = offers.filter((offer) => offer.obstacle);
    return [...buttons, ...blocked.map(({ name, obstacle }) => html("small", {}, `${name}: ${obstacle}`))];
  }

  private pathField(): HTMLElement {
    const found = html("datalist", { id: `ops-paths-${Math.random().toString(36).slice(2)}` });
    const completions = new Latest(async (typed: string) => {
      const { data } = await this.line.request("paths", { typed });
      fill(found, ...data.map((value) => html("option", { value })));
    });
    const start = () => this.start("path", field.value);
    const field: HTMLInputElement = html("input", {
      class: "ops-input",
      list: found.id,
      placeholder: "A path, from the notebook's folder",
      "aria-label": "Path of a model or of dumps",
      spellcheck: "false",
      onfocus: () => completions.send(field.value),
      oninput: () => completions.send(field.value),
      onkeydown: (event: KeyboardEvent) => event.key === "Enter" && start(),
    });
    return offerRow(field, found, button("Compare with this file or folder", start, "Compare"));
  }

  private start(kind: Kind, name: string): void {
    this.line.send("start", { kind, name, precision: this.precision.value || null, layout: this.layout.value || null });
  }
}
