/** The bars that say where things stand: drafts to recover, a cut being planned, and whether the net can run. */
import { assign, button, html, setText } from "../dom";
import { redraw } from "../redraw";
import type { Edits } from "./edits";
import { type FileBar, once, primary } from "./files";
import type { Mend, Status, WiredBox } from "./messages";

export class Notices {
  readonly top = html("div");
  readonly cut = html("div", { class: "ops-bar ops-cut", hidden: true });
  private readonly verdict: HTMLButtonElement;
  private readonly mendAll: HTMLButtonElement;
  private readonly hint = html("span", { class: "ops-hint ops-muted", role: "status" });
  private readonly file = html("span", { class: "ops-file ops-muted" });
  readonly foot: HTMLElement;
  private message = "";
  private revision = -1;
  private drawn = "";

  constructor(
    private readonly edits: Edits,
    private readonly files: FileBar,
    private readonly home: HTMLElement,
  ) {
    this.verdict = button("List what the net lacks", () => edits.pick(null), "");
    this.verdict.classList.add("ops-verdict");
    // The button is about to go, and the keys would then go to JupyterLab.
    const mend = () => [home.focus({ preventScroll: true }), edits.line.send("mend", { node: null })];
    this.mendAll = primary("Mend", mend, "Mend every hard-coded size (M)");
    this.foot = html("div", { class: "ops-foot" }, this.verdict, this.mendAll, this.hint, this.file);
  }

  /** It stays until the next change. */
  say(message: string): void {
    this.message = message;
    this.showHint();
  }

  show(status: Status, mends: Mend[]): void {
    const { lackCount, saved, file } = status;
    if (status.revision !== this.revision) this.message = "";
    this.revision = status.revision;
    const sound = status.checked ? "Ready to run" : "No fault found, but not all shapes are known";
    setText(this.verdict, lackCount ? `${lackCount} to do` : mends.length ? "Sizes do not fit" : sound);
    assign(this.verdict, { "data-ready": String(!lackCount && !mends.length && status.checked) });
    this.mendAll.hidden = !mends.length;
    setText(this.mendAll, `Mend ${mends.length} ${mends.length === 1 ? "node" : "nodes"}`);
    setText(this.file, [file.split(/[/\\]/).at(-1), !saved && "unsaved"].filter(Boolean).join(" · "));
    this.file.title = file;
    this.showHint();

    const bars = JSON.stringify([status.offers, status.warning, status.cut]);
    if (bars === this.drawn) return;
    this.drawn = bars;
    const warning = status.warning && html("div", { class: "ops-bar ops-offer" }, status.warning);
    redraw(this.home, this.top, warning, this.offer(status));
    redraw(this.home, this.cut, ...this.cutParts(status));
    this.cut.hidden = !status.cut;
  }

  showHint(): void {
    const { source, extending } = this.edits;
    const target: WiredBox | undefined = this.edits.selected;
    const slots = (target?.kind === "op" && target.name !== source?.box.name && target.ins) || [];
    const numbered = slots.slice(0, 9).map(([name], slot) => `${slot + 1} ${name}`);
    const choice = numbered.length
      ? `Enter connects, or pick a slot: ${numbered.join(", ")}`
      : "go to a box, and press Enter";
    this.hint.title = this.message;
    setText(
      this.hint,
      (source && `Wire from ${source.box.name}: ${choice}. Esc cancels.`) ||
        (extending && "Arrows add to the selection. V or Esc ends this.") ||
        this.message ||
        "Drag between ports to connect · Shift+drag selects · ? lists the keys",
    );
  }

  private offer({ offers }: Status): HTMLElement | false {
    if (!offers.length) return false;
    const { line } = this.edits;
    const options = offers.map(({ key, text }) => html("option", { value: key }, text));
    const list = html("select", { class: "ops-input", "aria-label": "Draft", hidden: offers.length < 2 }, ...options);
    const recover = () =>
      this.files.run((sure) => line.request("recover", { key: list.value, sure }), "Recover anyway");
    const text = offers.length < 2 ? `Unsaved work was left: ${offers[0]?.text}.` : "Unsaved work was left:";
    return html(
      "div",
      { class: "ops-bar ops-offer" },
      html("span", { class: offers.length < 2 && "ops-grow" }, text),
      list,
      primary("Recover", recover),
      button(
        "Delete this draft for good",
        once(() => line.send("discard", { key: list.value })),
        "Discard",
      ),
      button("Keep it for another time", () => line.send("put_off", {}), "Later"),
    );
  }

  private cutParts({ cut }: Status): (HTMLElement | string)[] {
    if (!cut) return [];
    const { line } = this.edits;
    const chips = (side: "inputs" | "outputs") => {
      const drop = (tensor: string) => () => line.send("mark_cut", { side, tensor });
      const made = cut[side].map((tensor) =>
        button(`Take ${tensor} out of the cut`, drop(tensor), html("span", {}, tensor), "×"),
      );
      return made.length ? made.map((chip) => assign(chip, { "data-chip": side })) : [html("i", {}, `the ${side}`)];
    };
    return [
      html("span", {}, "Cut from"),
      ...chips("inputs"),
      html("span", {}, "to"),
      ...chips("outputs"),
      html("span", { class: "ops-grow ops-muted" }, `keeps ${cut.kept} of ${cut.total} nodes`),
      primary("Cut", () => line.send("end_cut", { keep: true }), "Keep only this part (X)"),
      button("Cancel the cut", () => line.send("end_cut", { keep: false }), "Cancel"),
    ];
  }
}
