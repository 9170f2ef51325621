/** A group that holds the elements of the items on screen, and keeps those that stay there. */
import { svg } from "../dom";

/** Without its places in a scene's lists, which an edit shifts without changing how anything looks. */
const looksOf = (item: object) => JSON.stringify({ ...item, from: 0, to: 0, first: 0, last: 0, far: 0 });

export class Layer<Item extends object> {
  readonly element = svg("g");
  readonly shown = new Map<number, SVGElement>();
  private readonly looks = new WeakMap<SVGElement, string>();
  private outdated: SVGElement[] = [];

  /** `attribute` is the one in which an element has its item's index. */
  constructor(private readonly attribute: string) {}

  /** The items have changed. The next `show` keeps the elements of those that still look the same. */
  outdate(): void {
    this.outdated.push(...this.shown.values());
    this.shown.clear();
  }

  show(items: Item[], indices: number[], make: (item: Item, index: number) => SVGElement | undefined): void {
    const wanted = new Set(indices);
    for (const [index, element] of this.shown) {
      if (wanted.has(index)) continue;
      element.remove();
      this.shown.delete(index);
    }
    const spare = new Map(this.outdated.map((element) => [this.looks.get(element), element]));
    const unused = new Set(this.outdated);
    for (const index of indices) {
      const item = items[index];
      if (!item || this.shown.has(index)) continue;
      const looks = looksOf(item);
      const kept = spare.get(looks);
      const element = kept && unused.delete(kept) ? kept : make(item, index);
      if (!element) continue;
      if (element !== kept) this.looks.set(this.element.appendChild(element), looks);
      else if (element.getAttribute(this.attribute) !== `${index}`) element.setAttribute(this.attribute, `${index}`);
      this.shown.set(index, element);
    }
    for (const element of unused) element.remove();
    this.outdated = [];
  }
}
