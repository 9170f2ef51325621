/** The bar in which a path is typed to save, open or export, and in which anything that would lose work asks first. */
import { assign, button, fill, html } from "../dom";
import type { FileLine } from "../input/messages";
import { FilePicker, type PickerHost } from "../input/picker";
import { ignoreShown, type Reply } from "../messages";
import type { Line, Outcome, Status } from "./messages";

export type FileAction = "save" | "open_file" | "export";

const WORDS = {
  save: ["Save as", "Save", "Overwrite"],
  export: ["Export to", "Export", "Overwrite"],
} as const;
const EXPORTS = ["svg", "png", "dot", "py"];

/** The second click of a double click may land on whatever the first has brought up, so it counts for nothing. */
export function once(onclick: () => void): (event: MouseEvent) => void {
  return (event) => event.detail < 2 && onclick();
}

export function primary(caption: string, onclick: () => void, title = caption): HTMLButtonElement {
  const element = button(title, once(onclick), caption);
  element.classList.add("ops-primary");
  return element;
}

export class FileBar {
  readonly element = html("div", { class: "ops-bar ops-files", hidden: true });
  /** Gives back the keys of the picker. */
  readonly release: () => void;
  private readonly picker: FilePicker;
  private readonly progress = html("span", { class: "ops-muted", role: "status" });
  private waiting = false;

  constructor(
    private readonly line: Line,
    errors: PickerHost["errors"],
    private readonly leave: () => void,
    private readonly report: (text: string) => void,
  ) {
    const purpose = () => (this.picker.path.element.isConnected ? "model" : null);
    const changed = () => fill(this.progress, this.picker.busy);
    this.picker = new FilePicker(this.picking(), { errors, purpose, changed });
    assign(this.picker.path.element, { placeholder: "The path of a model, or hf://OWNER/REPO/FILE" });
    this.release = this.picker.attach(this.element);
    this.element.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || this.picker.folder.element.contains(event.target as Node)) return;
      event.preventDefault();
      this.close();
    });
  }

  ask(action: FileAction, { file, formats }: Status): void {
    if (action === "open_file") {
      this.pick();
      return;
    }
    const [label, verb, consent] = WORDS[action];
    const field = html("input", { class: "ops-input", type: "text", "aria-label": "Path", spellcheck: "false" });
    const suffixed = (path: string, suffix: string) => `${path.replace(/\.[^./\\]*$/, "") || "net"}.${suffix}`;
    field.value = { save: file || "net.opsn", export: suffixed(file, "svg") }[action];
    const submit = () => this.run((sure) => this.line.request(action, { path: field.value.trim(), sure }), consent);
    field.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && submit());
    const suffixes = { save: formats, export: EXPORTS }[action].map((suffix) => {
      const choose = () => {
        field.value = suffixed(field.value, suffix);
        field.focus();
      };
      return button(`Use the suffix .${suffix}`, choose, `.${suffix}`);
    });
    fill(this.element, label, field, ...suffixes, primary(verb, submit), this.cancel()).hidden = false;
    field.focus();
    field.select();
  }

  /** Send a command. If Python has a question, put it, and on a yes send the command again. */
  run(request: (sure: boolean) => Promise<Reply<Outcome>>, consent: string, sure = false): void {
    if (this.waiting) return;
    this.waiting = true;
    const answer = request(sure).finally(() => {
      this.waiting = false;
    });
    answer.then(({ data }) => {
      if ("done" in data) {
        this.close();
        this.report(data.done);
        return;
      }
      const cancel = this.cancel();
      const question = html("span", { class: "ops-grow", role: "alert" }, data.question);
      const agree = primary(consent, () => this.run(request, consent, true));
      fill(this.element, question, agree, cancel).hidden = false;
      cancel.focus();
    }, ignoreShown);
  }

  private pick(): void {
    const { path, browse, upload, dialog, folder } = this.picker;
    const controls = [path.element, this.progress, browse, upload, dialog, this.cancel()];
    fill(this.element, "Open", ...controls, folder.element).hidden = false;
    path.element.focus();
    (path.element as HTMLInputElement).select();
  }

  /** The picker only chooses. Its file is opened by a command of its own, since that may have to ask first. */
  private picking(): FileLine {
    const line: FileLine = this.line;
    const request: FileLine["request"] = async (command, args, buffers) => {
      const reply = await line.request(command, args, buffers);
      const isWhole = "total" in args && args.offset + (buffers?.[0]?.byteLength ?? 0) >= args.total;
      const isChosen = isWhole || (command === "open_path" && !reply.data);
      // Its field also reports a path when it is left, as it is when the bar is closed.
      if (isChosen && this.picker.path.element.isConnected) {
        this.run((sure) => this.line.request("open_file", { path: null, sure }), "Open anyway");
      }
      return reply;
    };
    return { request, send: line.send.bind(line) };
  }

  private cancel(): HTMLButtonElement {
    const cancel = button(
      "Cancel (Esc)",
      once(() => this.close()),
      "Cancel",
    );
    return assign(cancel, { onmousedown: (event: MouseEvent) => event.preventDefault() });
  }

  private close(): void {
    if (!this.picker.cancel.hidden) this.picker.cancel.click();
    this.leave();
    fill(this.element).hidden = true;
  }
}
