/** Changing the byte under the cursor, and taking that back. */
import { button, html, icon } from "../dom";
import { type Cursor, hexByte } from "../hex/messages";
import type { HexPane } from "../hex/pane";
import type { KeyBindings } from "../keys";
import type { Report, TripChannel } from "./messages";

export class Editor {
  private readonly digits = html("input", {
    class: "ops-input ops-mono ops-digits",
    maxlength: 2,
    spellcheck: "false",
    title: "Two hex digits, then Enter. You can also type them over the byte.",
    oninput: () => this.digits.setCustomValidity(""),
    onfocus: () => this.digits.select(),
    onkeydown: (event: KeyboardEvent) => this.press(event),
  });
  private readonly apply = button("Change this byte in a copy, and read that back", () => this.commit(), "Change");
  private readonly undo = button(
    "Undo the last change of a byte (Ctrl+Z)",
    () => this.takeBack(),
    icon("M3 6.5h6.5a3.25 3.25 0 010 6.5H6M6 3.5l-3 3 3 3"),
    "Undo",
  );
  readonly element = html(
    "div",
    { class: "ops-byte-editor" },
    html("label", {}, html("span", { class: "ops-muted" }, "Byte’s value"), this.digits),
    this.apply,
    this.undo,
  );
  private shown = "";

  constructor(
    private readonly channel: TripChannel,
    private readonly hex: HexPane,
  ) {}

  get keys(): KeyBindings {
    const begin = ({ key }: KeyboardEvent) => {
      this.digits.focus({ preventScroll: true });
      this.digits.value = key;
    };
    const digits = Object.fromEntries([..."0123456789abcdefABCDEF"].map((digit) => [digit, begin]));
    return { ...digits, "Ctrl+z": () => this.takeBack() };
  }

  show(cursor: Cursor | null, report: Report): void {
    this.shown = cursor ? hexByte(cursor.byte) : "";
    if (document.activeElement !== this.digits) this.digits.value = this.shown;
    this.digits.disabled = this.apply.disabled = !cursor;
    this.undo.disabled = !report.canUndo;
  }

  private press(event: KeyboardEvent): void {
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.preventDefault();
    if (event.key === "Enter") {
      this.commit();
      return;
    }
    this.digits.value = this.shown;
    this.hex.focus();
  }

  private commit(): void {
    if (!/^[\da-f]{1,2}$/i.test(this.digits.value)) {
      this.digits.setCustomValidity("Enter hex digits, from 00 to ff.");
      this.digits.reportValidity();
      return;
    }
    this.channel.send("set_byte", { offset: this.hex.offset, value: Number.parseInt(this.digits.value, 16) });
    this.hex.focus();
  }

  private takeBack(): void {
    this.hex.focus();
    this.channel.send("undo", {});
  }
}
