/** Files from the browser's machine: chosen in its dialog, or dropped. */

import { ignoreShown } from "../messages";
import type { FileLine } from "./messages";

/** Jupyter closes the connection on a message of over 10 MB. */
const CHUNK = 4 << 20;

export class Uploader {
  private current: File | null = null;

  /** `report` gets the words on an upload under way, and an empty text at its end. */
  constructor(
    private readonly line: FileLine,
    private readonly report: (text: string) => void,
  ) {}

  async send(name: string, file: File): Promise<void> {
    this.current = file;
    try {
      let offset = 0;
      do {
        this.report(`Uploading ${file.name}… ${Math.floor((100 * offset) / (file.size || 1))}%`);
        const chunk = await file.slice(offset, offset + CHUNK).arrayBuffer();
        if (this.current !== file) return;
        await this.line.request("upload", { name, title: file.name, offset, total: file.size }, [chunk]);
        offset += CHUNK;
      } while (offset < file.size && this.current === file);
    } finally {
      if (this.current === file) this.end();
    }
  }

  cancel(): void {
    this.line.send("cancel_upload", {});
    this.end();
  }

  private end(): void {
    this.current = null;
    this.report("");
  }
}

/** For the `.catch` of an upload. */
export function showUnread(error: unknown, file: File, show: (message: string) => void): void {
  if (error instanceof DOMException) show(`The browser cannot read ${file.name}. Is it a folder?`);
  else ignoreShown(error);
}

/** `root` has the class `ops-dropping` while a file hangs over it. */
export function takeDrops(
  root: HTMLElement,
  take: (file: File) => void,
  listening: AddEventListenerOptions = {},
): void {
  const claim = (event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    root.classList.toggle("ops-dropping", event.type === "dragover");
    const [file] = event.dataTransfer.files;
    if (event.type === "drop" && file) take(file);
  };
  for (const type of ["dragover", "dragleave", "drop"] as const) root.addEventListener(type, claim, listening);
}
