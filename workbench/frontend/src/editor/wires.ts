/** The geometry of ports and wires. */
import { least } from "../graph/scene";
import type { Point, Port, WiredBox } from "./messages";

export type Side = "ins" | "outs";

export interface Socket {
  box: WiredBox;
  side: Side;
  slot: number;
  port: Port;
  at: Point;
}

export function socketsOf(box: WiredBox, side: Side): Socket[] {
  const y = side === "ins" ? box.y : box.y + box.height;
  return (box[side] ?? []).map((port, slot) => ({ box, side, slot, port, at: [box.x + port[1], y] }));
}

export function nearestSocket(boxes: WiredBox[], sides: Side[], [x, y]: Point, reach: number): Socket | undefined {
  const near = boxes.filter((box) => box.y - reach <= y && y <= box.y + box.height + reach);
  const sockets = near.flatMap((box) => sides.flatMap((side) => socketsOf(box, side)));
  return least(sockets, ({ at }) => {
    const distance = Math.hypot(at[0] - x, at[1] - y);
    return distance <= reach ? distance : Infinity;
  });
}

/** The same as `curve` in `views/editor/placement/routing.py`, so that a wire does not twitch when Python's answer comes. */
export function curve([x0, y0]: Point, [x1, y1]: Point): number[] {
  const reach = Math.max((y1 - y0) / 2, Math.min(Math.abs(x1 - x0) / 4, 30));
  return [x0, y0, x0, y0 + reach, x1, y1 - reach, x1, y1];
}

export const startOf = (path: number[]): Point => [path[0] ?? 0, path[1] ?? 0];
export const endOf = (path: number[]): Point => [path.at(-2) ?? 0, path.at(-1) ?? 0];

/** How near a spline comes to a point. */
export function distanceTo(path: number[], [x, y]: Point): number {
  let nearest = Infinity;
  for (let at = 0; at + 7 < path.length; at += 6) {
    const steps = Math.ceil(
      8 + Math.hypot((path[at + 6] ?? 0) - (path[at] ?? 0), (path[at + 7] ?? 0) - (path[at + 1] ?? 0)) / 5,
    );
    for (let step = 0; step <= steps; step++) {
      const t = step / steps;
      const weights = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t ** 3];
      const along = (axis: number) => weights.reduce((sum, w, k) => sum + w * (path[at + 2 * k + axis] ?? 0), 0);
      nearest = Math.min(nearest, Math.hypot(along(0) - x, along(1) - y));
    }
  }
  return nearest;
}
