/** After a click in a workbench, the keys are its own, even if what was clicked takes no focus, or goes away. */

export function keepFocus(bench: HTMLElement, signal: AbortSignal): void {
  bench.tabIndex = -1;
  let isOurs = false;
  let isClicked = false;
  let view: Element | null = null;
  const restore = () => {
    const focused = document.activeElement;
    if (!isOurs || (bench.contains(focused) && !focused?.closest("[hidden], :disabled, .lm-mod-hidden"))) return;
    // A drawing has keys of its own, such as undo after Mend.
    const drawing = view?.isConnected ? view.querySelector<HTMLElement>(".ops-canvas[tabindex]") : null;
    (drawing ?? bench).focus({ preventScroll: true });
  };
  let isDue = false;
  const restoreSoon = () => {
    if (!isOurs || isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      restore();
    });
  };
  const follow = ({ type, target }: Event) => {
    if (!(target instanceof Element)) return;
    // JupyterLab answers a click by focusing the cell. After a key, such as Esc, that is what the user asked for.
    const isTakenByCell = type === "focusin" && isClicked && target.contains(bench) && target !== bench;
    if (isTakenByCell) return restore();
    isOurs = bench.contains(target);
    if (isOurs && target !== bench) view = target.closest(".ops");
    if (type === "pointerdown") isClicked = isOurs;
  };
  const typed = () => {
    isClicked = false;
  };
  // The tab bar keeps its pointer events from every listener but the window's.
  const listening = { capture: true, signal };
  for (const type of ["pointerdown", "focusin"]) window.addEventListener(type, follow, listening);
  window.addEventListener("pointerup", () => isClicked && restore(), listening);
  window.addEventListener("keydown", typed, listening);
  const changes = new MutationObserver(restoreSoon);
  changes.observe(bench, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled"] });
  signal.addEventListener("abort", () => changes.disconnect());
}
