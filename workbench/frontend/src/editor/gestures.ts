/** The drags and clicks that edit. Whatever is left alone here pans and picks, as in the graph view. */
import { type Box, overlap } from "../graph/scene";
import type { Drawing } from "./drawing";
import type { Edits } from "./edits";
import { type End, isStub, type Point, placeOf } from "./messages";
import { type Side, type Socket, socketsOf, startOf } from "./wires";

const DRAG_THRESHOLD = 4;
const GRAB_PIXELS = 8;
const DROP_PIXELS = 18;
const BORDER_PIXELS = 14;
const PAN_SPEED = 9;

interface Gesture {
  move(point: Point, event: PointerEvent): void;
  drop(point: Point, event: PointerEvent): void;
  cancel?(): void;
}

const endAt = ({ box, slot }: Socket): End => ({ place: placeOf(box), slot });

function moving(drawing: Drawing, edits: Edits, box: Box, start: Point): Gesture {
  const boxes = drawing.chosen.includes(box) ? drawing.chosen : [box];
  let [dx, dy] = [0, 0];
  const move = ([x, y]: Point) => {
    const [nextX, nextY] = [Math.round(x - start[0]), Math.round(y - start[1])];
    drawing.shift(boxes, nextX - dx, nextY - dy);
    [dx, dy] = [nextX, nextY];
  };
  return {
    move,
    drop: (_, { altKey }) => edits.line.send("move", { places: boxes.map(placeOf), by: [dx, dy], snap: !altKey }),
    cancel: () => move(start),
  };
}

function boxing(drawing: Drawing, edits: Edits, [x0, y0]: Point): Gesture {
  const areaTo = ([x, y]: Point) => {
    return { x: Math.min(x, x0), y: Math.min(y, y0), width: Math.abs(x - x0), height: Math.abs(y - y0) };
  };
  return {
    move: (point) => drawing.preview({ area: areaTo(point) }),
    drop(point) {
      const inside = drawing.scene.boxes.filter((box) => !isStub(box) && overlap(box, areaTo(point)));
      edits.choose(inside, "only");
    },
  };
}

/** From an output to an input, or from an empty input back to an output. A wire that is plugged in comes loose. */
function wiring(drawing: Drawing, edits: Edits, from: Socket): Gesture {
  const pulled = from.side === "ins" ? drawing.wireInto(from.box, from.slot) : undefined;
  const wanted: Side = from.side === "outs" || pulled ? "ins" : "outs";
  const anchor = pulled ? startOf(pulled.path) : from.at;
  const socketFor = (point: Point, { clientX, clientY }: PointerEvent) => {
    const box = drawing.boxAt(clientX, clientY);
    const sockets = box ? socketsOf(box, wanted) : [];
    const open = sockets.find(({ port }) => port[2] === "needed");
    const socket = drawing.socketAt(point, [wanted], box ? GRAB_PIXELS : DROP_PIXELS) ?? open ?? sockets[0];
    return socket?.box === from.box && !pulled ? undefined : socket;
  };
  return {
    move(point, event) {
      const socket = socketFor(point, event);
      const loose = socket?.at ?? point;
      drawing.preview({ wire: wanted === "ins" ? [anchor, loose] : [loose, anchor], socket });
    },
    drop(point, event) {
      const socket = socketFor(point, event);
      if (socket?.box === from.box && socket.slot === from.slot) return;
      if (pulled) edits.line.send("rewire", { old: endAt(from), new: socket ? endAt(socket) : null });
      else if (socket && wanted === "ins") edits.line.send("connect", { source: endAt(from), target: endAt(socket) });
      else if (socket) edits.line.send("connect", { source: endAt(socket), target: endAt(from) });
    },
  };
}

export function handleGestures(drawing: Drawing, edits: Edits): void {
  const { element, camera } = drawing;
  let press: { event: PointerEvent; gesture: Gesture } | undefined;
  let latest: PointerEvent | undefined;
  let dragged = false;
  const pointOf = (event: MouseEvent) => drawing.pointAt(event.clientX, event.clientY);
  const listen = <Name extends keyof HTMLElementEventMap>(
    name: Name,
    run: (event: HTMLElementEventMap[Name]) => void,
  ) => element.addEventListener(name, (event) => drawing.isEditable && run(event), true);

  const gestureAt = (event: PointerEvent): Gesture | undefined => {
    const point = pointOf(event);
    const socket = camera.scale > 0.36 ? drawing.socketAt(point, ["ins", "outs"], GRAB_PIXELS) : undefined;
    const box = drawing.boxAt(event.clientX, event.clientY);
    if (socket) return wiring(drawing, edits, socket);
    if (box && !isStub(box)) return moving(drawing, edits, box, point);
    return event.shiftKey ? boxing(drawing, edits, point) : undefined;
  };
  const finish = () => {
    press = latest = undefined;
    drawing.preview({});
  };
  // At the canvas's border, a drag takes the camera along.
  const panAtBorder = () => {
    if (!press || !latest) return;
    const { left, top, right, bottom } = element.getBoundingClientRect();
    const push = (at: number, low: number, high: number) =>
      PAN_SPEED * (Number(at > high - BORDER_PIXELS) - Number(at < low + BORDER_PIXELS));
    const [dx, dy] = [push(latest.clientX, left, right), push(latest.clientY, top, bottom)];
    if ((dx || dy) && camera.pan(dx, dy)) press.gesture.move(pointOf(latest), latest);
    requestAnimationFrame(panAtBorder);
  };
  const cancel = () => {
    press?.gesture.cancel?.();
    finish();
  };

  listen("pointerdown", (event) => {
    const gesture = event.button === 0 ? gestureAt(event) : undefined;
    press = gesture && { event, gesture };
    dragged = false;
    edits.cancelDrag = cancel;
  });
  listen("pointermove", (event) => {
    edits.pointer = pointOf(event);
    if (dragged && event.buttons) event.stopImmediatePropagation();
    if (!press || !event.buttons) {
      const socket = event.buttons ? undefined : drawing.socketAt(pointOf(event), ["ins", "outs"], GRAB_PIXELS);
      element.classList.toggle("ops-on-port", Boolean(socket));
      if (!edits.source) drawing.preview({ socket });
      return;
    }
    event.stopImmediatePropagation();
    const { clientX, clientY } = press.event;
    if (!dragged && Math.hypot(event.clientX - clientX, event.clientY - clientY) < DRAG_THRESHOLD) return;
    if (!dragged) requestAnimationFrame(panAtBorder);
    [dragged, latest] = [true, event];
    element.setPointerCapture(event.pointerId);
    press.gesture.move(pointOf(event), event);
  });
  listen("pointerup", (event) => {
    if (dragged) press?.gesture.drop(pointOf(event), event);
    finish();
  });
  listen("pointercancel", cancel);
  element.addEventListener("pointerleave", () => {
    edits.pointer = null;
    if (!press && !edits.source) drawing.preview({});
  });
  listen("click", (event) => {
    const box = drawing.boxAt(event.clientX, event.clientY);
    const wire = box ? undefined : drawing.wireAt(pointOf(event), 5 / camera.scale);
    const head = drawing.scene.boxes[wire?.to ?? -1];
    if (dragged) dragged = false;
    else if (box && !isStub(box) && (event.shiftKey || event.ctrlKey || event.metaKey)) edits.choose([box], "toggle");
    else if (head && wire?.slot !== undefined) edits.chooseWire(head, wire.slot);
    else return;
    event.stopImmediatePropagation();
  });
}
