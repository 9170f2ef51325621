/** The few pages of the file that the browser holds. */
import { ignoreShown } from "../messages";
import type { File, HexChannel } from "./messages";

const MOST_PAGES = 64;
/** Dragging the scroll bar passes thousands of pages. Only those still wanted when the line is free are fetched. */
const MOST_REQUESTS = 2;

export interface Page {
  version: number;
  bytes: DataView;
  styles: DataView;
}

export class Pages {
  private readonly held = new Map<number, Page>();
  private readonly asked = new Set<number>();
  private wanted: number[] = [];

  constructor(
    private readonly channel: HexChannel,
    private file: File,
    private readonly onArrival: () => void,
  ) {}

  /** If only a byte has changed, the old pages stay on show until the new ones are here. */
  open(file: File): void {
    if (file.size !== this.file.size) this.held.clear();
    this.file = file;
    this.wanted = [];
  }

  holding(offset: number): Page | undefined {
    return this.held.get(Math.floor(offset / this.file.pageBytes));
  }

  /** Fetch these bytes, and then the page on either side. */
  want(start: number, end: number): void {
    const { pageBytes, size } = this.file;
    const [first, last] = [Math.floor(start / pageBytes), Math.floor((end - 1) / pageBytes)];
    const indices = new Set([first, last, last + 1, first - 1]);
    this.wanted = [...indices].filter((index) => index >= 0 && index * pageBytes < size);
    this.fetchWanted();
  }

  private fetchWanted(): void {
    for (const index of this.wanted) {
      const isHere = this.held.get(index)?.version === this.file.version;
      if (!isHere && !this.asked.has(index) && this.asked.size < MOST_REQUESTS) this.fetch(index).catch(ignoreShown);
    }
  }

  private async fetch(index: number): Promise<void> {
    const { version } = this.file;
    this.asked.add(index);
    const reply = this.channel.request("page", { index, version });
    const [bytes, styles] = (await reply.finally(() => this.asked.delete(index))).buffers;
    if (bytes && styles && version === this.file.version) {
      this.held.delete(index);
      this.held.set(index, { version, bytes, styles });
      const oldest = [...this.held.keys()].find((other) => !this.wanted.includes(other));
      if (this.held.size > MOST_PAGES && oldest !== undefined) this.held.delete(oldest);
      this.onArrival();
    }
    this.fetchWanted();
  }
}
