/** Sizes, times and work as people read them, as in the engine's `units.py`. */

function scaled(number: number, units: string[]): string {
  let step = 0;
  while (step < units.length - 1 && number / 1000 ** step >= 999.5) step++;
  return `${Number((number / 1000 ** step).toPrecision(3)).toLocaleString("en")} ${units[step]}`;
}

export const bytesText = (count: number) => scaled(count, [count === 1 ? "byte" : "bytes", "kB", "MB", "GB", "TB"]);
export const flopsText = (count: number) => scaled(count, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
export const secondsText = (seconds: number) => scaled(Math.round(seconds * 1e7) / 10, ["µs", "ms", "s"]);
