/** The search field. Python finds the matches, since they may lie in folds and subgraphs. */
import { afterPaint, button, html, icon } from "../dom";
import { ignoreShown } from "../messages";
import type { Canvas } from "./canvas";
import type { GraphChannel } from "./scene";

const TYPING_PAUSE_MS = 200;

export class Search {
  private readonly field = html("input", {
    class: "ops-input",
    type: "text",
    placeholder: "Find node, op or tensor",
    "aria-label": "Find a node, op or tensor",
    spellcheck: "false",
    oninput: () => this.typed(),
    onkeydown: (event: KeyboardEvent) => this.pressed(event),
  });
  private readonly count = html("span", { class: "ops-count ops-muted", role: "status" });
  private readonly steps = html(
    "span",
    { class: "ops-steps", hidden: true },
    this.count,
    button("Previous match (Shift+Enter)", () => this.step(-1), icon("M4 10l4-4 4 4")),
    button("Next match (Enter)", () => this.step(1), icon("M4 6l4 4 4-4")),
  );
  readonly element = html("div", { class: "ops-search" }, this.field, this.steps);
  /** The match last asked for, or `null` if the query is new. Python wraps it round. */
  private index: number | null = null;
  private timer = 0;

  constructor(
    private readonly channel: GraphChannel,
    private readonly canvas: Canvas,
  ) {}

  focus(): void {
    this.field.focus();
    this.field.select();
  }

  /** Mark the matches again, in a new scene. */
  refresh(): void {
    if (this.field.value) afterPaint(() => this.ask(null));
  }

  private typed(): void {
    this.index = null;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.step(1), TYPING_PAUSE_MS);
  }

  private pressed(event: KeyboardEvent): void {
    if (event.isComposing || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    else if (event.key === "Escape") this.canvas.element.focus({ preventScroll: true });
    else return;
    event.preventDefault();
  }

  private step(by: number): void {
    clearTimeout(this.timer);
    this.index = this.index === null ? Math.min(by, 0) : this.index + by;
    this.ask(this.index);
  }

  private ask(index: number | null): void {
    const query = this.field.value;
    this.channel.request("search", { query, index }).then(({ data }) => {
      if (query !== this.field.value) return;
      this.steps.hidden = !query.trim();
      if (!data.count) this.count.textContent = "No match";
      else if (data.index !== null) this.count.textContent = `${data.index + 1} of ${data.count}`;
      else if (!this.count.textContent.endsWith(` of ${data.count}`)) this.count.textContent = `${data.count} found`;
      if (data.version === this.canvas.scene.version) this.canvas.matches = new Set(data.boxes);
      this.canvas.redraw();
    }, ignoreShown);
  }
}
