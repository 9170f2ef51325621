/** The messages between a view and its Python widget. `views/view.py` is the other end. */

import { whenReleased } from "./together";

/** The part of anywidget's model that we use. `State` holds the widget's synced traits. */
export interface Model<State = object> {
  get<Key extends keyof State>(key: Key): State[Key];
  on(event: string, listener: (message: never, buffers: DataView[]) => void): void;
  off(event: string, listener: (message: never, buffers: DataView[]) => void): void;
  send(content: unknown, callbacks?: unknown, buffers?: ArrayBuffer[]): void;
}

/** What anywidget passes to `render`. */
export interface RenderContext<State = object> {
  model: Model<State>;
  el: HTMLElement;
}

export interface Reply<Data> {
  data: Data;
  buffers: DataView[];
}

/** A view declares its commands as `{ name: { args: {...}; reply: ... } }`. */
type CommandTable<Commands> = Record<keyof Commands, { args: object; reply: unknown }>;

type Incoming = { type: "reply"; id: string; data: unknown } | { type: "error"; id: string | null; message: string };

interface Waiting {
  resolve(reply: Reply<unknown>): void;
  reject(error: Error): void;
}

/** A command that Python refused. The channel has already shown the reason. */
export class CommandError extends Error {}

const KERNEL_ENDED = "The kernel was restarted or shut down, so this view no longer works. Run its cell again.";

interface Signal<Value> {
  connect(slot: (sender: unknown, value: Value) => void): void;
  disconnect(slot: (sender: unknown, value: Value) => void): void;
}

/** Call `listener` when the widget's kernel ends. Returns the function that undoes it. */
export function onKernelEnd(model: object, listener: () => void): () => void {
  const kernel = (model as { widget_manager?: { kernel?: { statusChanged?: Signal<string> } } }).widget_manager?.kernel;
  const hear = (_: unknown, status: string) => ["restarting", "autorestarting", "dead"].includes(status) && listener();
  kernel?.statusChanged?.connect(hear);
  return () => kernel?.statusChanged?.disconnect(hear);
}

/** One view's line to Python. Every view of a widget hears every message, so ids say whose a reply is. */
export class Channel<Commands extends CommandTable<Commands>, State = object> {
  private readonly prefix = Math.random().toString(36).slice(2);
  private readonly waiting = new Map<string, Waiting>();
  private readonly cleanups: (() => void)[] = [];
  private count = 0;
  private closed = false;
  private ended = false;
  /** Called as each command leaves. */
  onPost = () => {};

  constructor(
    private readonly model: Model<State>,
    private readonly showError: (message: string) => void,
  ) {
    this.listen("msg:custom", (message: Incoming, buffers) => this.receive(message, buffers));
    const end = () => {
      this.ended = true;
      for (const id of [null, ...this.waiting.keys()]) this.receive({ type: "error", id, message: KERNEL_ENDED }, []);
    };
    this.cleanups.push(onKernelEnd(model, end));
  }

  /** Run a command and wait for its reply. A failure is shown, and rejects with a `CommandError`. */
  request<Name extends keyof Commands>(
    command: Name,
    args: Commands[Name]["args"],
    buffers: ArrayBuffer[] = [],
  ): Promise<Reply<Commands[Name]["reply"]>> {
    const id = `${this.prefix}-${this.count++}`;
    return new Promise((resolve, reject) => {
      this.waiting.set(id, { resolve, reject });
      this.post({ id, command, args }, buffers);
    });
  }

  /** Run a command, and ask for no reply. A failure is shown. */
  send<Name extends keyof Commands>(command: Name, args: Commands[Name]["args"], buffers: ArrayBuffer[] = []): void {
    this.post({ id: `${this.prefix}-${this.count++}`, command, args, quiet: true }, buffers);
  }

  /** Call `listener` with a synced trait's value, now and whenever it changes. */
  watch<Key extends keyof State & string>(key: Key, listener: (value: State[Key]) => void): void {
    const tell = () => this.closed || listener(this.model.get(key));
    this.listen(`change:${key}`, () => whenReleased(tell));
    tell();
  }

  close(): void {
    this.closed = true;
    for (const cleanup of this.cleanups) cleanup();
    this.waiting.clear();
  }

  private post<Message extends { id: string }>(message: Message, buffers: ArrayBuffer[]): void {
    this.onPost();
    if (this.ended) this.receive({ type: "error", id: message.id, message: KERNEL_ENDED }, []);
    else this.model.send(message, undefined, buffers);
  }

  private listen(event: string, listener: (message: never, buffers: DataView[]) => void): void {
    this.model.on(event, listener);
    this.cleanups.push(() => this.model.off(event, listener));
  }

  private receive(message: Incoming, buffers: DataView[]): void {
    if (message.type === "reply") {
      this.take(message.id)?.resolve({ data: message.data, buffers });
    } else {
      const waiting = message.id === null ? undefined : this.take(message.id);
      if (message.id?.startsWith(`${this.prefix}-`) ?? true) this.showError(message.message);
      waiting?.reject(new CommandError(message.message));
    }
  }

  private take(id: string): Waiting | undefined {
    const waiting = this.waiting.get(id);
    this.waiting.delete(id);
    return waiting;
  }
}

/** For `.catch`: a refused command is already on screen, but any other error is a bug and goes on up. */
export function ignoreShown(error: unknown): void {
  if (!(error instanceof CommandError)) throw error;
}

/** A buffer's own bytes. A message's buffers may lie at any offset, and typed arrays need alignment. */
export function aligned(buffer: DataView): ArrayBuffer {
  return new Uint8Array(buffer.buffer, buffer.byteOffset, buffer.byteLength).slice().buffer;
}
