/** The bar in which a path is typed to save, open or export, and in which anything that would lose work asks first. */
import { button, fill, html } from "../dom";
import { ignoreShown, type Reply } from "../messages";
import type { Line, Outcome, Status } from "./messages";

export type FileAction = "save" | "open_file" | "export";

const WORDS = {
  save: ["Save as", "Save", "Overwrite"],
  open_file: ["Open", "Open", "Open anyway"],
  export: ["Export to", "Export", "Overwrite"],
} as const;
const EXPORTS = ["svg", "png", "dot", "py"];

export function primary(caption: string, onclick: () => void, title = caption): HTMLButtonElement {
  const element = button(title, onclick, caption);
  element.classList.add("ops-primary");
  return element;
}

export class FileBar {
  readonly element = html("div", { class: "ops-bar ops-files", hidden: true });

  constructor(
    private readonly line: Line,
    private readonly leave: () => void,
    private readonly report: (text: string) => void,
  ) {
    this.element.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.preventDefault();
      this.close();
    });
  }

  ask(action: FileAction, { file, formats }: Status): void {
    const [label, verb, consent] = WORDS[action];
    const field = html("input", { class: "ops-input", type: "text", "aria-label": "Path", spellcheck: "false" });
    const suffixed = (path: string, suffix: string) => `${path.replace(/\.[^./\\]*$/, "") || "net"}.${suffix}`;
    field.value = { save: file || "net.opsn", open_file: "", export: suffixed(file, "svg") }[action];
    field.placeholder = action === "open_file" ? "The path of a model" : "";
    const submit = () => this.run((sure) => this.line.request(action, { path: field.value.trim(), sure }), consent);
    field.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && submit());
    const suffixes = { save: formats, open_file: [], export: EXPORTS }[action].map((suffix) => {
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
    request(sure).then(({ data }) => {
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

  private cancel(): HTMLButtonElement {
    return button("Cancel (Esc)", () => this.close(), "Cancel");
  }

  private close(): void {
    this.leave();
    fill(this.element).hidden = true;
  }
}
