/** The details of the selection, or of the whole graph. */
import { assign, button, fill, html, icon } from "../dom";
import type { Actions } from "./actions";
import type { Details, Marks, Row } from "./scene";

/** Notes with this few letters in all share a line, as do a small weight's type and values. */
const ONE_LINE = 30;

export class Panel {
  private readonly head = html("div", { class: "ops-panel-head" });
  private readonly body = html("div", { class: "ops-panel-body", onscroll: () => this.noteScroll() });
  private readonly toggle = button("Show or hide the details", () => this.collapse(), icon("M4 6l4 4 4-4"));
  readonly element = html("section", { class: "ops-panel", "aria-label": "Details" }, this.head, this.body);
  private shown = "";
  private scrolled = false;

  constructor(
    private readonly actions: Actions,
    private readonly refocus: () => void,
  ) {
    assign(this.toggle, { "aria-expanded": "true" }).classList.add("ops-collapse");
  }

  show(details: Details, marks: Marks): void {
    const canRun = marks.canRun && details.kind === "node";
    const stops = marks.breakpoints.includes(marks.selected ?? -1);
    const problem = details.problem ?? (marks.run?.box === marks.selected ? marks.run?.error : null);
    const content = JSON.stringify([details, canRun, stops, problem]);
    if (content === this.shown) return;
    this.shown = content;

    const hadFocus = this.element.contains(document.activeElement);
    const { actions } = this;
    const stop = button(
      "Breakpoint (B)",
      () => actions.askStepper("toggle_breakpoint"),
      icon("M8 3.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9z"),
    );
    assign(stop, { "aria-pressed": String(stops) }).classList.add("ops-stop-button");
    fill(
      this.head,
      details.colour !== null && swatch(details.colour),
      html("strong", {}, details.title),
      html("span", { class: "ops-panel-name ops-muted", title: details.name, "aria-live": "polite" }, details.name),
      canRun && stop,
      canRun && button("Run to here (R)", () => actions.askStepper("run_to"), icon("M2 3.5l7 4.5-7 4.5zM12.5 3.5v9")),
      details.kind === "fold" && button("Unfold (Enter)", () => actions.setFolded(details.name, false), "Unfold"),
      this.toggle,
    );
    const sections = details.sections.map(({ title, rows }) =>
      html(
        "div",
        { class: "ops-section", "data-section": title },
        html("div", { class: "ops-heading" }, title),
        html("dl", {}, ...rows.flatMap((row) => this.row(row, details.name))),
      ),
    );
    fill(
      this.body,
      problem && html("div", { class: "ops-error" }, problem),
      html("div", { class: "ops-sections" }, ...sections),
    );
    // Setting this lays the page out, which a step cannot afford.
    if (this.scrolled) this.body.scrollTop = 0;
    // The button that had the focus is gone, and keys would otherwise go to the notebook.
    if (hadFocus) this.refocus();
  }

  private row({ label, text, link, notes }: Row, owner: string): HTMLElement[] {
    const follow = () => {
      if (link === "body") this.actions.enter(owner, text);
      else if (link === "scope") this.actions.setFolded(text, true);
      else this.actions.pick(link, text);
    };
    // The name is cut short at its start, and `bdi` keeps its own direction inside the reversed button.
    const value = link
      ? html("button", { type: "button", class: "ops-link", title: text, onclick: follow }, html("bdi", {}, text))
      : text;
    const joined = notes.join(" · ");
    const lines = (joined && joined.length <= ONE_LINE ? [joined] : notes).map((note) =>
      html("div", { class: "ops-muted" }, note),
    );
    return [html("dt", { title: label }, label), html("dd", {}, value, ...lines)];
  }

  private noteScroll(): void {
    this.scrolled = this.body.scrollTop > 0;
  }

  private collapse(): void {
    const collapsed = this.element.classList.toggle("ops-collapsed");
    assign(this.toggle, { "aria-expanded": String(!collapsed) });
  }
}

export function swatch(colour: string): HTMLElement {
  const element = html("span", { class: "ops-swatch" });
  element.style.setProperty("--tint", colour);
  return element;
}
