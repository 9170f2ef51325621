/** Another widget inside a view: the value of a Python `anywidget.WidgetTrait`. */
import { fill, html } from "./dom";

/** The part of anywidget's host that we use. */
export interface Host {
  getWidget(reference: string): Promise<{ render(context: { el: HTMLElement; signal: AbortSignal }): Promise<void> }>;
}

export class Embedded {
  readonly element = html("div", { class: "ops-embedded" });
  private latest: string | null = null;
  private shown = new AbortController();

  constructor(private readonly host: Host) {}

  /** The old widget stays until the new one is ready, so that the page does not jump. */
  async show(reference: string | null): Promise<void> {
    this.latest = reference;
    const replaced = (error: unknown) => {
      // Python closes a widget as it replaces it, which may be before it has arrived here.
      if (reference === this.latest) throw error;
    };
    const widget = reference === null ? undefined : await this.host.getWidget(reference).catch(replaced);
    if (reference !== this.latest) return;
    this.shown.abort();
    this.shown = new AbortController();
    const el = html("div");
    fill(this.element, widget ? el : null);
    await widget?.render({ el, signal: this.shown.signal });
  }

  close(): void {
    this.latest = null;
    this.shown.abort();
  }
}
