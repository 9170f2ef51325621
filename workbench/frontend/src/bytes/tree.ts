/** The tree of fields. Python sends the lines that are open. */
import { assign, fill, html, icon } from "../dom";
import { swatch } from "../hex/bars";
import { colourOf, type File, type Keys } from "../hex/messages";
import type { KeyBindings } from "../keys";
import { scrollWithin } from "../scroll";
import type { BytesChannel, Line } from "./messages";

const same = (a: Keys, b: Keys | null) => a.length === b?.length && a.every((key, depth) => key === b[depth]);

export class Tree {
  readonly element = html("div", { class: "ops-tree", role: "tree", tabindex: 0, "aria-label": "Fields" });
  private readonly id = `ops-${Math.random().toString(36).slice(2)}`;
  private lines: Line[] = [];
  private selected: Keys | null = null;
  /** The line that the keys act on, which may be a pager. */
  private active = -1;

  constructor(private readonly channel: BytesChannel) {}

  get keys(): KeyBindings {
    return {
      ArrowUp: () => this.moveTo(this.active - 1),
      ArrowDown: () => this.moveTo(this.active + 1),
      Home: () => this.moveTo(0),
      End: () => this.moveTo(this.lines.length - 1),
      ArrowRight: () => (this.isOpen === false ? this.toggle(this.active) : this.moveTo(this.active + 1)),
      ArrowLeft: () => (this.isOpen ? this.toggle(this.active) : this.moveToParent()),
      Enter: () => this.toggle(this.active),
      " ": () => this.toggle(this.active),
    };
  }

  show(file: File, lines: Line[], selected: Keys | null): void {
    const moved = selected !== null && !same(selected, this.selected);
    if (lines !== this.lines) fill(this.element, ...lines.map((line, index) => this.lineElement(file, line, index)));
    [this.lines, this.selected] = [lines, selected];
    const index = this.indexOf(selected);
    for (const [at, child] of [...this.element.children].entries())
      assign(child, { "aria-selected": `${at === index}` });
    this.activate(index < 0 ? Math.min(this.active, lines.length - 1) : index, moved);
  }

  reveal(): void {
    scrollWithin(this.element, this.element.children[this.active]);
  }

  private get isOpen(): boolean | null {
    const line = this.lines[this.active];
    return line && "open" in line ? line.open : null;
  }

  private indexOf(keys: Keys | null): number {
    return this.lines.findIndex((line) => "open" in line && same(line.keys, keys));
  }

  private activate(index: number, scroll: boolean): void {
    this.active = index;
    for (const [at, child] of [...this.element.children].entries()) child.classList.toggle("ops-active", at === index);
    assign(this.element, { "aria-activedescendant": index >= 0 && `${this.id}-${index}` });
    if (scroll) this.reveal();
  }

  private moveTo(index: number): void {
    const line = this.lines[index];
    if (!line) return;
    this.activate(index, true);
    if ("open" in line) this.channel.send("pick_field", { keys: line.keys });
  }

  private moveToParent(): void {
    const line = this.lines[this.active];
    if (line) this.moveTo(this.indexOf("open" in line ? line.keys.slice(0, -1) : line.keys));
  }

  private toggle(at: number): void {
    const line = this.lines[at];
    if (!line || ("open" in line && line.open === null)) return;
    this.channel.send("open_field", { keys: line.keys, index: "page" in line ? line.page : line.open ? null : 0 });
  }

  private lineElement(file: File, line: Line, index: number): HTMLElement {
    const depth = line.keys.length - ("page" in line ? 0 : 1);
    const shared = { id: `${this.id}-${index}`, role: "treeitem", "aria-level": depth + 1, style: `--depth:${depth}` };
    const toggle = () => this.toggle(index);
    if ("page" in line) return html("div", { ...shared, class: "ops-pager", onclick: toggle }, `… ${line.label}`);
    const onclick = ({ target, detail }: MouseEvent) => {
      if ((target as Element).closest(".ops-twist") || detail === 2) toggle();
      else this.moveTo(index);
    };
    return html(
      "div",
      { ...shared, "aria-expanded": line.open !== null && `${line.open}`, "data-kind": line.kind, onclick },
      html("span", { class: "ops-twist" }, line.open !== null && icon("M6 4l4 4-4 4")),
      swatch(colourOf(file, line.kind)),
      html("span", { class: "ops-field" }, line.label),
      html("span", { class: "ops-field-text", title: line.text }, line.text),
    );
  }
}
