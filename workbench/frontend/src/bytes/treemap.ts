/** Rectangles whose areas are in proportion to some sizes, laid in strips so that each is close to a square. */

export interface Rect {
  x: number;
  y: number;
  width: number;
  height: number;
}

const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** The worst ratio of sides in a strip of this length. */
function worstRatio(areas: number[], length: number): number {
  const square = (sum(areas) / length) ** 2;
  return Math.max(Math.max(...areas) / square, square / Math.min(...areas));
}

/** The sizes are positive, and best in falling order. */
export function treemap(sizes: number[], width: number, height: number): Rect[] {
  const scale = (width * height) / sum(sizes);
  const left = sizes.map((size) => size * scale);
  const rects: Rect[] = [];
  let [x, y] = [0, 0];
  while (left.length) {
    const isColumn = width - x >= height - y;
    const length = isColumn ? height - y : width - x;
    const ratio = (count: number) => worstRatio(left.slice(0, count), length);
    let count = 1;
    while (count < left.length && ratio(count + 1) <= ratio(count)) count++;
    const strip = left.splice(0, count);
    const depth = sum(strip) / length;
    let along = 0;
    for (const area of strip) {
      const extent = area / depth;
      if (isColumn) rects.push({ x, y: y + along, width: depth, height: extent });
      else rects.push({ x: x + along, y, width: extent, height: depth });
      along += extent;
    }
    if (isColumn) x += depth;
    else y += depth;
  }
  return rects;
}
