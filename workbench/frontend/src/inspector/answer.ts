/** An output as what it stands for: top classes, a mask over the picture, or a waveform. */

import { assign, button, html, svg } from "../dom";
import { FilePicker, type PickerHost } from "../input/picker";
import { aligned } from "../messages";
import type { Answer, Line } from "./messages";

const share = (part: number) => `${part > 0 && part < 0.001 ? "<0.1" : (100 * part).toFixed(1)}%`;

/** It stays in the page, so that a path survives a step of the run. */
export class LabelsBar {
  readonly element = html("div", { class: "ops-labels", hidden: true });
  readonly opener = button("Open a file of class names", () => this.open(Boolean(this.element.hidden)), "Labels");
  readonly release: () => void;

  constructor(line: Line, errors: PickerHost["errors"]) {
    const picker = new FilePicker(line, { errors, purpose: () => "labels", changed: () => {} });
    const { path, cancel, browse, upload, dialog, folder } = picker;
    assign(path.element, { placeholder: "The path of a labels file", title: "The path of a labels file" });
    this.element.append(
      html("div", { class: "ops-file" }, path.element, cancel, browse, upload, dialog),
      folder.element,
    );
    this.release = picker.attach(this.element);
  }

  private open(on: boolean): void {
    this.element.hidden = !on;
    assign(this.opener, { "aria-pressed": String(on) });
  }
}

function ranking(classes: NonNullable<Answer["classes"]>, goTo: (index: number[]) => void): HTMLElement {
  const rows = classes.map(({ label, name, score, value, index }) =>
    html(
      "button",
      {
        type: "button",
        title: `Show the value of class ${label}`,
        style: `--score: ${score}`,
        onclick: () => goTo(index),
      },
      html("span", { class: "ops-name" }, name || `class ${label}`),
      html("span", { class: "ops-mono ops-muted" }, [name && `#${label}`, value].filter(Boolean).join("  ")),
      html("b", { class: "ops-mono" }, share(score)),
    ),
  );
  return html("div", { class: "ops-ranking" }, ...rows);
}

function overlay({ png, areas }: NonNullable<Answer["mask"]>): HTMLElement {
  const src = URL.createObjectURL(new Blob([aligned(png)], { type: "image/png" }));
  const image = html("img", { src, alt: "The mask over the picture", onload: () => URL.revokeObjectURL(src) });
  const keys = areas.map(({ name, share: part, colour }) =>
    html(
      "span",
      { class: "ops-key", style: `--key: ${colour ?? "transparent"}` },
      `${name} `,
      html("span", { class: "ops-muted" }, share(part)),
    ),
  );
  return html("div", { class: "ops-mask" }, image, html("div", {}, ...keys));
}

function waveform({ envelope, length, peak }: NonNullable<Answer["wave"]>): HTMLElement {
  const ends = new Float32Array(aligned(envelope));
  const columns = Array.from({ length: ends.length / 2 }, (_, at) => at);
  const edge = (side: number) => columns.map((at) => `${at},${-(ends[2 * at + side] ?? 0).toFixed(4)}`);
  const last = columns.length - 1;
  const plot = svg(
    "svg",
    { viewBox: `0 -1.02 ${last} 2.04`, preserveAspectRatio: "none", role: "img", "aria-label": "Waveform" },
    svg("line", { x1: 0, x2: last, y1: 0, y2: 0 }),
    svg("polygon", { points: [...edge(1), ...edge(0).reverse()].join(" ") }),
  );
  const labels = (...texts: string[]) => html("div", {}, ...texts.map((text) => html("span", {}, text)));
  return html(
    "div",
    { class: "ops-wave" },
    labels(peak, "0", `−${peak}`),
    plot,
    labels("0", `${length.toLocaleString("en")} samples`),
  );
}

export function answerPanel(line: Line, answer: Answer, labels: LabelsBar, goTo: (index: number[]) => void) {
  const row: HTMLInputElement = html("input", {
    class: "ops-input ops-position",
    type: "number",
    title: "Batch item, position or channel",
    min: 0,
    max: answer.rows - 1,
    value: answer.row,
    onchange: () => line.send("look", { row: Math.trunc(Number(row.value)) }),
  });
  const muted = (text: string) => html("span", { class: "ops-muted" }, text);
  return [
    answer.classes && ranking(answer.classes, goTo),
    answer.mask && overlay(answer.mask),
    answer.wave && waveform(answer.wave),
    !answer.wave && labels.element,
    html(
      "div",
      { class: "ops-foot" },
      html("span", { class: "ops-remark ops-muted" }, answer.remark),
      answer.rows > 1 && html("span", { class: "ops-channels" }, muted("Row"), row, muted(`of ${answer.rows}`)),
      !answer.wave && labels.opener,
    ),
  ];
}
