/** The toolbar's moves: icon, key, and when each is possible. */

import type { Move, Panel } from "./messages";

interface MoveButton {
  how: Move;
  title: string;
  key: string;
  /** Whether the key also works in the graph and the tabs. Those that lose work, or mean something there, do not. */
  fromPanes?: true;
  path: string;
  label?: string;
  possible(panel: Panel): boolean;
}

const canGoOn = ({ status }: Panel) => status === "paused" || status === "failed";

export const MOVES: MoveButton[] = [
  {
    how: "restart",
    title: "Restart",
    key: "r",
    path: "M3 8a5 5 0 1 0 1.7-3.8L2.5 6M2.5 2.5V6H6",
    possible: () => true,
  },
  {
    how: "back",
    title: "Step back",
    key: "b",
    path: "M3.5 3v10M12.5 3.5L6.5 8l6 4.5z",
    possible: (panel) => !panel.atStart,
  },
  {
    how: "step",
    title: "Step",
    key: "s",
    fromPanes: true,
    label: "Step",
    path: "M12.5 3v10M3.5 3.5L9.5 8l-6 4.5z",
    possible: canGoOn,
  },
  {
    how: "half",
    title: "Half a step",
    key: "h",
    fromPanes: true,
    path: "M4 4l4 4-4 4M12 3v2M12 7v2M12 11v2",
    possible: canGoOn,
  },
  {
    how: "into",
    title: "Step into the subgraph",
    key: "i",
    fromPanes: true,
    path: "M8 2v8M5 7l3 3 3-3M3 11v3h10v-3",
    possible: ({ node }) => Boolean(node?.hasBodies),
  },
  {
    how: "out",
    title: "Step out of the subgraph",
    key: "o",
    fromPanes: true,
    path: "M8 10V2M5 5l3-3 3 3M3 11v3h10v-3",
    possible: ({ node }) => Boolean(node?.path.length),
  },
  {
    how: "continue",
    title: "Continue",
    key: "c",
    fromPanes: true,
    label: "Continue",
    path: "M4 2.5L13 8l-9 5.5z",
    possible: canGoOn,
  },
  { how: "stop", title: "Stop", key: "q", fromPanes: true, path: "M3.5 3.5h9v9h-9z", possible: ({ busy }) => busy },
  {
    how: "skip",
    title: "Skip this op",
    key: "x",
    path: "M2 9c2-6 10-6 12 0M14 5v4h-4M6.5 10.5l3 3M9.5 10.5l-3 3",
    possible: ({ node }) => node !== null,
  },
];
