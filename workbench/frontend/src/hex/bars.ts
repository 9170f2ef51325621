/** The strips around the bytes: what one of them means, the legend, and where a file is damaged. */
import { button, type Child, fill, html } from "../dom";
import { redraw } from "../redraw";
import { bytesText } from "../units";
import { colourOf, type File, grouped, hexByte, type Meaning, shareText } from "./messages";

export function swatch(colour: string): HTMLElement {
  return html("span", { class: "ops-chip", style: `--tint:${colour}` });
}

function link(title: string, onclick: () => void, text: string): HTMLElement {
  const element = button(title, onclick, text);
  element.classList.add("ops-jump");
  return element;
}

/** Text that is cut short at its start, since paths and names differ most at their ends. */
function tail(text: string, kind: string): HTMLElement {
  return html("span", { class: `ops-tail ${kind}`, title: text }, html("bdi", {}, text));
}

export function meaningLines(file: File, meaning: Meaning, follow: () => void): Child[] {
  const { offset, byte, kind, path, text, span, target, element, owner } = meaning;
  const about = `Byte ${grouped(offset)}, or 0x${offset.toString(16)}, is 0x${hexByte(byte)}, or ${byte}`;
  const place = html(
    "div",
    {},
    html("strong", { title: about }, `Byte ${grouped(offset)}`),
    html("span", { class: "ops-kind" }, swatch(colourOf(file, kind)), kind),
    html("span", { class: "ops-muted ops-extent" }, bytesText(span[1] - span[0])),
    tail(path, "ops-path"),
    owner && tail(`${owner.kind} ${owner.name}`, "ops-owner"),
  );
  const isBare = kind === "padding" || kind === "unreached";
  const bare = kind === "padding" ? "Zeros that align what follows" : "No offset leads to these bytes";
  const said = isBare ? bare : target === null || kind === "table" ? text : `offset +${text}`;
  const value = html(
    "div",
    { class: "ops-mono" },
    element && html("strong", { class: "ops-element" }, `${element.label} = ${element.text}`),
    html("span", { class: element || isBare ? "ops-said ops-muted" : "ops-said", title: text }, said),
    target !== null &&
      link("Follow this offset (Enter)", follow, `→ ${kind === "table" ? "vtable at " : ""}byte ${grouped(target)}`),
  );
  return [place, value];
}

export function legendEntries(file: File, next: (kind: string) => void): HTMLElement[] {
  return file.kinds
    .filter(({ bytes }) => bytes)
    .map(({ name, colour, bytes }) => {
      const title = `${bytesText(bytes)}, ${shareText(bytes, file.size)} of the file. Click for the next one.`;
      return button(title, () => next(name), swatch(colour), name);
    });
}

export class Faults {
  readonly element = html("div", { class: "ops-error ops-damage", role: "status" });

  constructor(private readonly jump: (offset: number) => void) {}

  show(file: File, index = 0): void {
    const { faults, faultCount, size } = file;
    const fault = faults[index];
    this.element.hidden = !fault;
    if (!fault) {
      fill(this.element);
      return;
    }
    const next = () => {
      const following = (index + 1) % faults.length;
      this.show(file, following);
      this.jump(faults[following]?.offset ?? 0);
    };
    redraw(
      this.element,
      this.element,
      html("span", {}, html("strong", {}, "Damaged "), fault.text),
      size > 0 && link("Go to this byte", () => this.jump(fault.offset), "Show"),
      faults.length > 1 && link("Go to the next fault", next, `Next (${index + 1} of ${grouped(faultCount)})`),
    );
  }
}
