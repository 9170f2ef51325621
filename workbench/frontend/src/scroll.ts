/** Bring a child into sight within its scrolling box. `scrollIntoView` would move the notebook too. */
export function scrollWithin(box: HTMLElement, child: Element | null | undefined, headroom = 0): void {
  if (!child) return;
  const [outer, inner] = [box.getBoundingClientRect(), child.getBoundingClientRect()];
  const above = inner.top - outer.top - headroom;
  const below = inner.bottom - outer.top - box.clientHeight;
  if (above >= 0 && below <= 0) return;
  const isNear = Math.abs(above < 0 ? above : below) <= 2 * inner.height;
  box.scrollTop += isNear ? (above < 0 ? above : Math.min(above, below)) : above - box.clientHeight / 4;
}
