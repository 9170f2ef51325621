/** Redrawing a part of a view without losing the keyboard. */

import { type Child, refill } from "./dom";

/** Replace `part`'s children. The focus goes to the control with the same title, or else to the view's `root`. */
export function redraw(root: HTMLElement, part: HTMLElement, ...children: Child[]): void {
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && part.contains(focused);
  refill(part, ...children);
  if (!hadFocus || part.contains(focused)) return;
  const controls = [...part.querySelectorAll<HTMLElement>(":enabled")];
  (controls.find((control) => control.title === focused.title) ?? root).focus({ preventScroll: true });
}
