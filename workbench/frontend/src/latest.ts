import { ignoreShown } from "./messages";

/** One request at a time. Of the values given meanwhile only the last is sent, so a held key builds no queue. */
export class Latest<Value> {
  busy = false;
  private next: { value: Value } | undefined;

  constructor(
    private readonly ask: (value: Value) => Promise<unknown>,
    private readonly onIdle: () => void = () => {},
  ) {}

  async send(value: Value): Promise<void> {
    this.next = { value };
    if (this.busy) return;
    this.busy = true;
    for (let now = this.take(); now; now = this.take()) await this.ask(now.value).catch(ignoreShown);
    this.busy = false;
    this.onIdle();
  }

  /** Send the value that waits at once, so that another command cannot overtake it. */
  flush(): void {
    const now = this.take();
    if (now) this.ask(now.value).catch(ignoreShown);
  }

  private take(): { value: Value } | undefined {
    const { next } = this;
    this.next = undefined;
    return next;
  }
}

/** The same for requests of any kind: the values are the functions that make them. */
export const latestRequest = (onIdle?: () => void) =>
  new Latest((request: () => Promise<unknown>) => request(), onIdle);
