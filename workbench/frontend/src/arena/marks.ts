/** How a case looks. Each colour comes with a sign or a number. */

import { html } from "../dom";
import type { Outcome, Tally } from "./messages";

const OUTCOMES: Record<string, Outcome> = { p: "passed", w: "wrong", c: "crashed", u: "untested" };
export const SIGNS: Record<Outcome, string> = { passed: "✓", wrong: "✕", crashed: "!", untested: "–", waiting: "" };

/** Each pace holds below its ratio. */
export const PACES = [
  { pace: "quickest", below: 0.5, label: "under 0.5×" },
  { pace: "quicker", below: 0.9, label: "to 0.9×" },
  { pace: "even", below: 1.1, label: "even" },
  { pace: "slower", below: 2, label: "to 2×" },
  { pace: "slowest", below: Infinity, label: "over 2×" },
];

export const outcomeAt = (tally: Tally, index: number): Outcome => OUTCOMES[tally.outcomes[index] ?? ""] ?? "waiting";

export const paceOf = (ratio: number) => PACES.find(({ below }) => ratio < below)?.pace;

/** In four letters at most. */
export function ratioDigits(ratio: number): string {
  if (ratio >= 999.5) return ">999";
  if (ratio < 0.005) return "<.01";
  return ratio.toFixed(ratio < 0.995 ? 2 : ratio < 9.95 ? 1 : 0);
}

export const ratioText = (ratio: number) => `${ratioDigits(ratio)}×`;

export const badge = (outcome: Outcome) =>
  html("span", { class: "ops-badge", "data-outcome": outcome, "aria-hidden": "true" }, SIGNS[outcome]);
