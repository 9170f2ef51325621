/** The scene on show, from a base and a patch. `views/graph/patch.py` makes them. */
import type { Model } from "../messages";
import type { Box, Edge, Scene, State } from "./scene";

type Kept = [number: number, index: number, index: number];
type Patch = Omit<Scene, "boxes" | "edges"> & { base?: number; boxes: (Box | Kept)[]; edges: (Edge | Kept)[] };

const parse = (bytes: DataView) => JSON.parse(new TextDecoder().decode(bytes));

/** The function gives the same object until Python sends another scene. `resend` asks for a base that was lost. */
export function sceneReader(model: Model<Pick<State, "_scene" | "_patch">>, resend: () => void): () => Scene {
  let base: { bytes: DataView; scene: Scene } | undefined;
  let shown: { bytes: DataView; scene: Scene } | undefined;
  return () => {
    const [whole, patch] = [model.get("_scene"), model.get("_patch")];
    if (base?.bytes !== whole) [base, shown] = [{ bytes: whole, scene: parse(whole) }, undefined];
    if (shown?.bytes !== patch) {
      const changes: Patch | undefined = patch.byteLength ? parse(patch) : undefined;
      const fits = changes?.base === base.scene.version;
      shown = { bytes: patch, scene: patched(base.scene, changes && fits ? changes : base.scene) };
      if (changes && !fits) resend();
    }
    return shown.scene;
  };
}

/** A drag moves the items of a scene, so none of them is the base's own. */
function patched({ boxes, edges }: Scene, patch: Patch): Scene {
  return {
    ...patch,
    boxes: patch.boxes.map((box) =>
      Array.isArray(box) ? { ...(boxes[box[0]] as Box), first: box[1], last: box[2] } : { ...box },
    ),
    edges: patch.edges.map((edge) =>
      Array.isArray(edge) ? { ...(edges[edge[0]] as Edge), from: edge[1], to: edge[2] } : { ...edge },
    ),
  };
}
