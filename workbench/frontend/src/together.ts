/**
 * One step or edit changes several widgets, each by a message of its own. Drawn as they come, each would cost a frame.
 *
 * Every view has its own bundle, so what they share hangs on the page's global object.
 */

const KEY = Symbol.for("opscope.held");
const shared = globalThis as { [KEY]?: Set<() => void> };

/** Work that takes longer than this shows its changes as they come. */
const LONGEST_HOLD_MS = 80;

/** Keep the views from drawing until `release`. */
export function hold(): void {
  if (shared[KEY]) return;
  const held = new Set<() => void>();
  shared[KEY] = held;
  setTimeout(() => shared[KEY] === held && release(), LONGEST_HOLD_MS);
}

export function release(): void {
  const held = shared[KEY] ?? [];
  delete shared[KEY];
  for (const draw of held) draw();
}

/** Draw now, or once at the release. */
export function whenReleased(draw: () => void): void {
  if (shared[KEY]) shared[KEY].add(draw);
  else draw();
}
