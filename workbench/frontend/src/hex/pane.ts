/** The hex view with its cursor, keys and bars. A view puts the parts where it wants them. */
import "./hex.css";
import { assign, button, fill, html, icon } from "../dom";
import type { KeyBindings } from "../keys";
import { Latest } from "../latest";
import { redraw } from "../redraw";
import { legendEntries, meaningLines } from "./bars";
import { Grid } from "./grid";
import type { Cursor, File, HexChannel, Meaning } from "./messages";

/** Marking a value that fills the view would say nothing. */
const LONGEST_MARKED = 128;

/** Decimal, with commas or not, or hexadecimal after 0x. A negative offset counts from the end. */
function parseOffset(text: string, size: number): number | undefined {
  const [, minus, digits] = /^(-?)(0x[\da-f]+|\d+)$/i.exec(text.replace(/[\s,_]/g, "")) ?? [];
  const offset = minus ? size - Number(digits) : Number(digits);
  return offset >= 0 && offset < size ? offset : undefined;
}

export class HexPane {
  readonly grid: Grid;
  readonly meaning = html("div", { class: "ops-meaning", "aria-live": "polite" });
  readonly legend = html("div", { class: "ops-kinds ops-muted" });
  readonly back = button("Back (Backspace)", () => this.retrace(false), icon("M13 8H3M7 4L3 8l4 4"));
  readonly forward = button("Forward (Shift+Backspace)", () => this.retrace(true), icon("M3 8h10M9 4l4 4-4 4"));
  readonly address = html("input", {
    class: "ops-input ops-address",
    placeholder: "Go to byte",
    "aria-label": "Go to byte",
    title: "Such as 1024 or 0x400; -1 is the last byte (G)",
    oninput: () => this.address.setCustomValidity(""),
    onkeydown: (event: KeyboardEvent) => event.key === "Enter" && this.goToAddress(),
  });
  /** The cursor moves here at once, and Python catches up. */
  offset = 0;

  private cursor: Cursor | null = null;
  private hovered: number | undefined;
  private jumps = -1;
  private readonly steps: Latest<number>;
  private readonly hovers: Latest<number>;

  constructor(
    private readonly channel: HexChannel,
    public file: File,
    clickFollows: boolean,
  ) {
    this.grid = new Grid(channel, file);
    this.steps = new Latest(
      (offset) => channel.request("step", { offset }),
      () => this.showCursor(),
    );
    this.hovers = new Latest(async (offset) => {
      const { data } = await channel.request("describe", { offset });
      if (offset === this.hovered) this.explain(data);
    });
    this.grid.element.classList.toggle("ops-follows", clickFollows);
    assign(this.grid.rows, {
      onclick: (event: MouseEvent) => this.click(event, clickFollows),
      onpointermove: (event: PointerEvent) => this.hover(offsetUnder(event)),
      onpointerleave: () => this.hover(undefined),
    });
    channel.watch("_file", (opened) => this.open(opened));
    channel.watch("_cursor", (cursor) => {
      this.cursor = cursor;
      this.showCursor();
    });
  }

  get keys(): KeyBindings {
    const { grid } = this;
    const by = (bytes: () => number) => () => {
      if (this.offset + bytes() >= 0 && this.offset + bytes() < this.file.size) this.step(this.offset + bytes());
    };
    const column = () => this.offset % grid.columns;
    const span = () => this.cursor?.span ?? [0, 0];
    return {
      ArrowLeft: by(() => -1),
      ArrowRight: by(() => 1),
      ArrowUp: by(() => -grid.columns),
      ArrowDown: by(() => grid.columns),
      "Shift+ArrowLeft": () => this.step(span()[0] - 1),
      "Shift+ArrowRight": () => this.step(span()[1]),
      PageUp: () => this.step(this.offset - grid.bytesInSight),
      PageDown: () => this.step(this.offset + grid.bytesInSight),
      Home: () => this.step(this.offset - column()),
      End: () => this.step(this.offset - column() + grid.columns - 1),
      "Ctrl+Home": () => this.step(0),
      "Ctrl+End": () => this.step(this.file.size - 1),
      Enter: () => this.grid.rows.querySelector(".ops-cursor.ops-points") && this.follow(this.offset),
      Backspace: () => this.retrace(false),
      "Shift+Backspace": () => this.retrace(true),
      g: () => this.address.select(),
    };
  }

  focus(): void {
    this.grid.element.focus({ preventScroll: true });
  }

  jump(offset: number): void {
    this.steps.flush();
    this.channel.send("jump", { offset });
  }

  private open(file: File): void {
    this.file = file;
    this.grid.open(file);
    this.address.disabled = !file.size;
    fill(this.legend, ...legendEntries(file, (kind) => this.channel.send("next_of_kind", { kind })));
  }

  private showCursor(): void {
    const { cursor, grid } = this;
    this.back.disabled = !cursor?.behind;
    this.forward.disabled = !cursor?.ahead;
    this.explain(cursor);
    if (!cursor) return;
    const value = cursor.element?.span ?? cursor.span;
    grid.mark({ value: value[1] - value[0] <= LONGEST_MARKED ? value : null, owned: cursor.owned });
    if (this.steps.busy) return;
    this.offset = cursor.offset;
    grid.mark({ cursor: cursor.offset });
    if (cursor.jumps !== this.jumps) grid.reveal(cursor.offset);
    this.jumps = cursor.jumps;
  }

  private explain(meaning: Meaning | null): void {
    const lines = meaning ? meaningLines(this.file, meaning, () => this.follow(meaning.offset)) : [];
    redraw(this.grid.element, this.meaning, ...lines);
  }

  private hover(offset: number | undefined): void {
    if (offset === this.hovered) return;
    this.hovered = offset;
    if (offset === undefined) this.explain(this.cursor);
    else this.hovers.send(offset);
  }

  private click(event: MouseEvent, clickFollows: boolean): void {
    const offset = offsetUnder(event);
    if (offset === undefined) return;
    const follows = clickFollows ? !event.shiftKey && event.detail < 2 : event.detail === 2;
    if (follows && (event.target as Element).matches(".ops-points")) this.follow(offset);
    else if (event.detail < 2) this.step(offset);
  }

  private step(offset: number): void {
    if (!this.file.size) return;
    this.hovered = undefined;
    this.offset = Math.min(Math.max(offset, 0), this.file.size - 1);
    this.grid.mark({ cursor: this.offset });
    this.grid.reveal(this.offset);
    this.steps.send(this.offset);
  }

  private follow(offset: number): void {
    this.hovered = undefined;
    this.steps.flush();
    this.channel.send("follow", { offset });
  }

  private retrace(forward: boolean): void {
    // A button that is disabled while it has the focus would leave the keys to JupyterLab.
    this.focus();
    this.steps.flush();
    this.channel.send("retrace", { forward });
  }

  private goToAddress(): void {
    const offset = parseOffset(this.address.value, this.file.size);
    if (offset === undefined) {
      this.address.setCustomValidity(`Enter a byte from 0 to ${this.file.size - 1}, in decimal or after 0x.`);
      this.address.reportValidity();
      return;
    }
    this.jump(offset);
    // Not at once, or the same Enter would go on to follow an offset.
    setTimeout(() => this.focus());
  }
}

function offsetUnder({ target }: Event): number | undefined {
  const offset = target instanceof HTMLElement ? target.dataset.offset : undefined;
  return offset === undefined ? undefined : Number(offset);
}
