/** The searchable list of ops. An entry is dragged onto the canvas or a wire, or added with Enter. */
import { assign, fill, html } from "../dom";
import { swatch } from "../graph/panel";
import { ignoreShown } from "../messages";
import type { Drawing } from "./drawing";
import type { Edits } from "./edits";
import type { Entry, Group } from "./messages";

const DRAG_THRESHOLD = 4;
const WIRE_REACH = 16;
const RELIST_MS = 300;

const [USED, LISTED, ON_SEARCH] = [0, 1, 2];

/** Lower is better, and -1 no match. Names come before summaries, and the net's own formats before foreign ones. */
function rank({ op, format, standing = LISTED, summary, unavailable }: Entry, query: string): number {
  const name = op.toLowerCase();
  const texts = [`${format ?? ""} ${name}`, summary].map((text) => text.toLowerCase().includes(query));
  const match = [name === query, name.startsWith(query), name.includes(query), ...texts].indexOf(true);
  if (match < 0) return -1;
  const tier = (unavailable ? 4 : 0) + (match > 2 ? 2 : 0) + (standing === ON_SEARCH ? 1 : 0);
  return 100 * tier + 10 * match + standing;
}

export class Palette {
  private readonly field = html("input", {
    class: "ops-input",
    type: "text",
    role: "combobox",
    placeholder: "Add an op (A)",
    "aria-label": "Find an op to add",
    "aria-expanded": "true",
    spellcheck: "false",
    oninput: () => this.list(),
    onfocus: () => this.activate(this.field.value ? this.active : -1),
    onblur: () => this.explain(undefined),
    onkeydown: (event: KeyboardEvent) => this.pressed(event),
  });
  private readonly items = html("div", { class: "ops-entries", role: "listbox", "aria-label": "Ops", tabindex: -1 });
  private readonly help = html("div", { class: "ops-op-help", hidden: true, onmousedown: keepFocus });
  readonly element = html("div", { class: "ops-palette" }, this.field, this.items, this.help);
  private readonly id = `ops-entry-${Math.random().toString(36).slice(2)}`;
  private groups: Group[] = [];
  private shown: { entry: Entry; element: HTMLElement }[] = [];
  private active = -1;
  private relisting = 0;
  private explained: Entry | undefined;

  constructor(
    private readonly drawing: Drawing,
    private readonly edits: Edits,
  ) {}

  show(groups: Group[]): void {
    this.groups = groups;
    this.list();
  }

  focus(): void {
    this.field.focus({ preventScroll: true });
    this.field.select();
  }

  private list(): void {
    clearTimeout(this.relisting);
    const query = this.field.value.trim().toLowerCase();
    // A list of nothing but ONNX's ops need not say so on every line.
    const isMixed = Boolean(query) || this.groups.some(({ entries }) => entries.some((e) => e.standing === USED));
    const row = (entry: Entry, { colour }: Group) => {
      const title = `${entry.op}: ${entry.summary}`;
      const attributes = {
        class: "ops-entry",
        role: "option",
        title,
        "data-op": entry.op,
        "data-domain": entry.domain,
      };
      const format = entry.format && (isMixed || entry.domain) && html("small", {}, entry.format);
      const name = html("span", { class: "ops-entry-name" }, entry.op);
      const element = html("div", attributes, swatch(colour ?? "none"), name, format);
      assign(element, {
        "aria-disabled": entry.unavailable && "true",
        onmousedown: keepFocus,
        onpointerdown: (event: PointerEvent) => this.drag(entry, element, event),
        ondblclick: () => this.add(entry),
      });
      return { entry, element };
    };
    const fits = (entry: Entry) => (query ? rank(entry, query) >= 0 : entry.standing !== ON_SEARCH);
    const groups = this.groups
      .map((group) => ({ group, rows: group.entries.filter(fits).map((entry) => row(entry, group)) }))
      .filter(({ rows }) => rows.length);
    this.shown = groups.flatMap(({ rows }) => rows);
    if (query) {
      this.shown.sort((a, b) => rank(a.entry, query) - rank(b.entry, query));
      const found = this.shown.map(({ element }) => element);
      fill(this.items, ...found, !found.length && html("div", { class: "ops-group" }, "No such op"));
    } else {
      const heading = ({ label }: Group) => html("div", { class: "ops-group", role: "presentation" }, label);
      fill(this.items, ...groups.flatMap(({ group, rows }) => [heading(group), ...rows.map((each) => each.element)]));
    }
    this.items.scrollTop = 0;
    this.activate(query ? 0 : -1);
  }

  private activate(index: number): void {
    for (const { element } of this.shown) assign(element, { "aria-selected": null, id: null });
    this.active = Math.min(index, this.shown.length - 1);
    const row = this.shown[this.active];
    assign(this.field, { "aria-activedescendant": row && this.id });
    this.explain(row?.entry);
    if (!row) return;
    const { offsetTop, offsetHeight } = assign(row.element, { "aria-selected": "true", id: this.id });
    const lowest = offsetTop + offsetHeight - this.items.clientHeight;
    this.items.scrollTop = Math.min(Math.max(this.items.scrollTop, lowest), offsetTop);
  }

  private explain(entry: Entry | undefined): void {
    this.explained = entry;
    this.help.hidden = !entry;
    if (!entry) return;
    const text = html("div", {}, entry.summary);
    const use = !entry.unavailable && html("span", { class: "ops-muted" }, "Drag it, or press Enter");
    fill(this.help, html("header", {}, html("strong", {}, entry.op), use), text);
    if (entry.domain === null || entry.unavailable) return;
    this.edits.line.request("op_help", { op: entry.op, domain: entry.domain }).then(({ data }) => {
      if (this.explained === entry && data) text.textContent = data;
    }, ignoreShown);
  }

  private pressed(event: KeyboardEvent): void {
    if (event.isComposing || event.ctrlKey || event.metaKey) return;
    const entry = this.shown[this.active]?.entry;
    if (event.key === "ArrowDown") this.activate(this.active + 1);
    else if (event.key === "ArrowUp") this.activate(Math.max(this.active - 1, 0));
    else if (event.key === "Enter" && entry) this.add(entry);
    else if (event.key === "Escape") this.leave();
    else return;
    event.preventDefault();
  }

  private add(entry: Entry): void {
    if (entry.unavailable) return;
    this.edits.add(entry);
    this.leave();
  }

  private leave(): void {
    this.drawing.element.focus({ preventScroll: true });
    if (!this.field.value) return;
    this.field.value = "";
    // The whole list takes a while to lay out, so the edit is drawn first.
    this.relisting = setTimeout(() => this.list(), RELIST_MS);
  }

  private drag(entry: Entry, element: HTMLElement, start: PointerEvent): void {
    if (start.button) return;
    clearTimeout(this.relisting);
    const { drawing, edits } = this;
    const ghost = html("div", { class: "ops-ghost" }, ...[...element.cloneNode(true).childNodes]);
    const isOver = ({ clientX: x, clientY: y }: PointerEvent) => {
      const { left, top, right, bottom } = drawing.element.getBoundingClientRect();
      return left <= x && x <= right && top <= y && y <= bottom;
    };
    const aim = (event: PointerEvent | undefined) => {
      const canInsert = event && isOver(event) && entry.domain !== null;
      drawing.target = canInsert
        ? drawing.wireAt(drawing.pointAt(event.clientX, event.clientY), WIRE_REACH)
        : undefined;
      drawing.redraw();
    };
    const done = new AbortController();
    const listen = (name: "pointermove" | "pointerup" | "lostpointercapture", run: (event: PointerEvent) => void) =>
      element.addEventListener(name, run, { signal: done.signal });
    element.setPointerCapture(start.pointerId);
    listen("pointermove", (event) => {
      if (entry.unavailable) return;
      if (Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < DRAG_THRESHOLD) return;
      const { left, top } = this.element.getBoundingClientRect();
      Object.assign(ghost.style, { left: `${event.clientX - left}px`, top: `${event.clientY - top}px` });
      this.element.append(ghost);
      this.explain(undefined);
      aim(event);
    });
    listen("pointerup", (event) => {
      const at = drawing.pointAt(event.clientX, event.clientY);
      if (!ghost.isConnected) {
        this.field.focus({ preventScroll: true });
        this.activate(this.shown.findIndex((row) => row.entry === entry));
      } else if (isOver(event)) {
        if (drawing.target && entry.domain !== null) edits.insert(entry.op, entry.domain, at, drawing.target);
        else edits.line.send("add", { op: entry.op, domain: entry.domain, at, attach: false });
        queueMicrotask(() => this.leave());
      }
      finish();
    });
    const finish = () => {
      ghost.remove();
      aim(undefined);
      done.abort();
    };
    listen("lostpointercapture", finish);
  }
}

/** JupyterLab would give the focus to the cell. */
function keepFocus(event: MouseEvent): void {
  event.preventDefault();
}
