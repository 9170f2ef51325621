import { html } from "./dom";
import { aligned } from "./messages";

/** Hand what Python sent to the browser's downloads. */
export function download(name: string, type: string, buffers: DataView[]): void {
  const href = URL.createObjectURL(new Blob(buffers.map(aligned), { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
