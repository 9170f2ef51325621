/** The size map: a tile for each tensor or op, and the same as a list, which small tiles and the keyboard need. */
import { fill, html } from "../dom";
import { swatch } from "../hex/bars";
import { shareText } from "../hex/messages";
import { bytesText } from "../units";
import type { BytesChannel, Tile } from "./messages";
import { type Rect, treemap } from "./treemap";

const LINE_HEIGHT = 13;
const REST_COLOUR = "#a3a3a3";

export class Sizes {
  private readonly map = html("div", { class: "ops-tiles", "aria-hidden": "true" });
  private readonly list = html("div", { class: "ops-ranking" });
  readonly element = html("div", { class: "ops-sizes" }, this.map, this.list);
  private readonly resizes = new ResizeObserver(() => this.drawMap());
  private tiles: Tile[] = [];
  private byOp = false;
  private selected: string | undefined;

  constructor(private readonly channel: BytesChannel) {
    this.resizes.observe(this.map);
  }

  async load(byOp: boolean): Promise<void> {
    this.tiles = (await this.channel.request("sizes", { by_op: byOp })).data;
    this.byOp = byOp;
    const rows = this.tiles.map((tile, index) =>
      html(
        "button",
        { type: "button", class: "ops-button", disabled: !tile.colour, ...this.handles(tile, index) },
        swatch(tile.colour ?? REST_COLOUR),
        html("span", { class: "ops-ranked" }, html("bdi", {}, tile.label)),
        html("span", {}, bytesText(tile.bytes)),
        html("span", { class: "ops-muted" }, this.share(tile)),
      ),
    );
    fill(this.list, ...rows).scrollTop = 0;
    this.drawMap();
  }

  /** Mark the tensor that the cursor is in. */
  select(tensor: string | undefined): void {
    this.selected = tensor;
    for (const element of this.element.querySelectorAll<HTMLElement>("[data-name]")) {
      element.classList.toggle("ops-picked", !this.byOp && element.dataset.name === tensor);
    }
  }

  close(): void {
    this.resizes.disconnect();
  }

  private share(tile: Tile): string {
    const total = this.tiles.reduce((sum, { bytes }) => sum + bytes, 0);
    return shareText(tile.bytes, total);
  }

  private handles(tile: Tile, index: number) {
    return {
      "data-name": tile.label,
      title: `${tile.label}\n${bytesText(tile.bytes)}, ${this.share(tile)}${tile.op && `\nRead by ${tile.op}`}`,
      onclick: () => this.channel.send("pick_size", { by_op: this.byOp, index }),
    };
  }

  private drawMap(): void {
    const { clientWidth, clientHeight } = this.map;
    if (!clientWidth || !clientHeight) return;
    const order = [...this.tiles.entries()].sort(([, a], [, b]) => b.bytes - a.bytes);
    const sizes = order.map(([, tile]) => tile.bytes);
    const rects = treemap(sizes, clientWidth, clientHeight);
    fill(this.map, ...order.map(([index, tile], at) => rects[at] && this.tileElement(tile, index, rects[at])));
    this.select(this.selected);
  }

  private tileElement(tile: Tile, index: number, { x, y, width, height }: Rect): HTMLElement {
    const style = `left:${x}px;top:${y}px;width:${width}px;height:${height}px;--tint:${tile.colour ?? REST_COLOUR}`;
    const words = tile.label.split(/(?<=[./_:])/).flatMap((word) => [word, html("wbr")]);
    const lines = Math.floor((height - 6) / LINE_HEIGHT) - 1;
    return html(
      "div",
      { style, ...this.handles(tile, index) },
      width > 72 &&
        lines > 0 &&
        html("span", { class: "ops-tile-name", style: `-webkit-line-clamp:${lines}` }, ...words),
      width > 52 && height > 20 && html("span", { class: "ops-tile-size" }, bytesText(tile.bytes)),
    );
  }
}
