/**
 * Sharing the keyboard with JupyterLab.
 *
 * Without `data-lm-suppress-shortcuts`, typing `d d` in a widget deletes its cell; with it, Ctrl+S and Shift+Enter
 * are swallowed. So the attribute is set afresh for each key, before JupyterLab looks for it.
 */

const SUPPRESS = "data-lm-suppress-shortcuts";
const claimed = new WeakSet<KeyboardEvent>();

/** Handlers by key name: `"f"`, `"+"`, `"ArrowUp"`, `"Shift+ArrowUp"`, `"Ctrl+z"`. Ctrl also stands for Cmd. */
export type KeyBindings = Record<string, (event: KeyboardEvent) => void>;

export function keyName(event: KeyboardEvent): string {
  // Shift is already part of a character, such as "+" or "N".
  const shift = event.shiftKey && event.key.length > 1;
  const control = event.ctrlKey || event.metaKey;
  return `${control ? "Ctrl+" : ""}${event.altKey ? "Alt+" : ""}${shift ? "Shift+" : ""}${event.key}`;
}

export function isTyping(event: KeyboardEvent): boolean {
  return event.target instanceof Element && event.target.matches("input, textarea, select");
}

function belongsToJupyter(event: KeyboardEvent): boolean {
  const command = event.ctrlKey || event.metaKey || event.altKey;
  if (isTyping(event)) return command && (event.key === "s" || event.key === "Enter");
  return command || event.key === "Escape" || (event.shiftKey && event.key === "Enter");
}

/**
 * While the focus is inside `root`, keep plain keys from JupyterLab and run `bindings`. Bindings are off in form
 * fields, and Enter and Space still press a focused button. Returns the function that undoes it.
 */
export function claimKeys(root: HTMLElement, bindings: KeyBindings = {}): () => void {
  const bindingFor = (event: KeyboardEvent) => {
    const presses =
      (event.key === "Enter" || event.key === " ") && (event.target as Element).matches("button, summary");
    return isTyping(event) || presses ? undefined : bindings[keyName(event)];
  };
  const decide = (event: KeyboardEvent) => {
    const { target } = event;
    if (!(target instanceof Element) || !root.contains(target)) return;
    // The notebook's shortcuts match the focused element itself, so the attribute is not seen on an ancestor.
    // Where views nest, each decides in turn, and one claim is enough.
    if (bindingFor(event) || !belongsToJupyter(event)) claimed.add(event);
    target.toggleAttribute(SUPPRESS, claimed.has(event));
  };
  const run = (event: KeyboardEvent) => {
    const binding = bindingFor(event);
    if (!binding || event.defaultPrevented) return;
    event.preventDefault();
    event.stopPropagation();
    binding(event);
  };
  // JupyterLab listens on the document, and only the window's capture phase is sure to come earlier.
  window.addEventListener("keydown", decide, true);
  root.addEventListener("keydown", run);
  return () => {
    window.removeEventListener("keydown", decide, true);
    root.removeEventListener("keydown", run);
  };
}

const STEPS = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

/** Key bindings that move through a list. */
export function movingKeys(move: (by: number) => void): KeyBindings {
  return Object.fromEntries(Object.entries(STEPS).map(([key, by]) => [key, () => move(by)]));
}
