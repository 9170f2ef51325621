/** Choosing a file: by its path, from the kernel's folders, in the browser's dialog, or by dropping it. */

import "./picker.css";
import { assign, button, html, icon } from "../dom";
import { claimKeys, movingKeys } from "../keys";
import { ignoreShown } from "../messages";
import { Entry } from "./entry";
import { FOLDER, FolderList, isRepeat } from "./folder";
import type { FileLine, Listing } from "./messages";
import { showUnread, takeDrops, Uploader } from "./upload";

const UPLOAD = "M8 10.5V2.5M4.5 5.8L8 2.3l3.5 3.5M3 13.5h10";

export interface PickerHost {
  errors: { element: HTMLElement; show: (message: string) => void };
  /** What the file is for, or `null` while none can be taken. */
  purpose(): string | null;
  /** The folder was opened or closed, or `busy` changed. */
  changed(): void;
}

export class FilePicker {
  readonly folder = new FolderList(
    (path) => this.open(path).then(() => this.path.revert(), ignoreShown),
    () => this.list(null),
  );
  readonly path: Entry = new Entry(
    "Path",
    (typed) => this.open(typed),
    () => this.host.changed(),
  );
  readonly browse = button(
    "Pick a file on the machine that runs the notebook",
    (event) => isRepeat(event) || this.toggle(),
    icon(FOLDER),
    "Browse",
  );
  readonly dialog = html("input", { type: "file", hidden: true });
  readonly upload = button("Send a file from this computer", () => this.dialog.click(), icon(UPLOAD), "Upload");
  readonly cancel = button("Stop the upload", () => this.uploader.cancel(), "Cancel");
  /** Words on the upload or the opening that is under way. */
  busy = "";
  private readonly uploader: Uploader;

  constructor(
    private readonly line: FileLine,
    private readonly host: PickerHost,
  ) {
    this.cancel.hidden = true;
    this.uploader = new Uploader(line, (text) => {
      this.cancel.hidden = !text;
      this.report(text);
    });
    this.dialog.addEventListener("change", () => {
      this.send(this.dialog.files?.[0]);
      this.dialog.value = "";
    });
  }

  get isBrowsing(): boolean {
    return !this.folder.element.hidden;
  }

  /** Take the files that are dropped on `root`. Returns the function that gives back the folder's keys. */
  attach(root: HTMLElement): () => void {
    root.classList.add("ops-picking");
    takeDrops(root, (file) => this.send(file));
    const moves = movingKeys((by) => this.folder.move(by));
    return claimKeys(this.folder.element, { ...moves, Escape: () => this.list(null) });
  }

  /** What went wrong before a command is past. */
  private afresh(): { name: string } {
    this.host.errors.element.hidden = true;
    return { name: this.host.purpose() ?? "" };
  }

  private report(text: string): void {
    this.busy = text;
    this.host.changed();
  }

  private list(listing: Listing | null): void {
    const hadFocus = this.folder.element.contains(document.activeElement);
    if (listing) this.folder.show(listing);
    else this.folder.element.hidden = true;
    if (!listing && hadFocus) this.browse.focus({ preventScroll: true });
    assign(this.browse, { "aria-pressed": `${this.isBrowsing}` });
    this.host.changed();
  }

  private async open(path: string): Promise<void> {
    if (!path) return;
    this.report("Opening…");
    const request = this.line.request("open_path", { ...this.afresh(), path });
    await request.then(({ data }) => this.list(data)).finally(() => this.report(""));
  }

  private toggle(): void {
    if (this.isBrowsing) this.list(null);
    else this.line.request("browse", this.afresh()).then(({ data }) => this.list(data), ignoreShown);
  }

  private send(file: File | undefined): void {
    if (!file || this.host.purpose() === null) return;
    this.list(null);
    this.path.revert();
    this.uploader.send(this.afresh().name, file).catch((error) => showUnread(error, file, this.host.errors.show));
  }
}
