/** The Python that makes the net again. It is asked for only while it is on show. */
import { button, fill, html } from "../dom";
import { ignoreShown } from "../messages";
import type { Line, Status } from "./messages";

const PAUSE_MS = 120;
const TOKENS = /("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(#.*)|\b(import|from|as|del|None|True|False)\b/g;

export function coloured(source: string): (HTMLElement | string)[] {
  // Split puts the three groups after each stretch of plain text.
  const kinds = [null, "string", "comment", "keyword"];
  return source.split(TOKENS).flatMap((text, at) => {
    const kind = kinds[at % kinds.length];
    return text ? [kind ? html("span", { class: `ops-${kind}` }, text) : text] : [];
  });
}

export async function copyText(text: string, near: HTMLElement): Promise<void> {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page that is not served securely has no clipboard API.
    const area = near.appendChild(html("textarea", {}, text));
    area.select();
    document.execCommand("copy");
    area.remove();
  }
}

export class CodePanel {
  private readonly text = html("pre", { class: "ops-mono", tabindex: 0, "aria-label": "Python" });
  private readonly copy = button(
    "Copy the code, with all its weights",
    () => this.copyAll().catch(ignoreShown),
    "Copy",
  );
  readonly element = html("div", { class: "ops-drawer-pane ops-code", hidden: true }, this.text, this.copy);
  private shown = "";
  private timer = 0;

  constructor(private readonly line: Line) {}

  show({ revision, source }: Status): void {
    const state = `${revision} ${source}`;
    if (this.element.hidden || state === this.shown) return;
    this.shown = state;
    this.copy.textContent = "Copy";
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.line.request("code", { whole: false }).then(({ data }) => fill(this.text, ...coloured(data)), ignoreShown);
    }, PAUSE_MS);
  }

  private async copyAll(): Promise<void> {
    await copyText((await this.line.request("code", { whole: true })).data, this.element);
    this.copy.textContent = "Copied";
    this.copy.focus({ preventScroll: true });
  }
}
