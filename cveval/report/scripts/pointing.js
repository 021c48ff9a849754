// What lies at a point of a painted scene, and where a row of items lies in it.

import { codeAt, extentOf } from "./raster.js";

const REACH = 5, MOST_SHAPES = 3;
const pen = new OffscreenCanvas(1, 1).getContext("2d");

function isAt({ kind, at, path, box }, x, y, reach) {
  if (kind === "points") return at.some((value, index) => index % 2 === 0 && Math.hypot(value - x, at[index + 1] - y) < 1.5 * reach);
  pen.lineWidth = 2 * reach;
  if (kind === "line") return pen.isPointInStroke(path, x, y);
  return x > box[0] - reach && x < box[0] + box[2] + reach && y > box[1] - reach && y < box[1] + box[3] + reach;
}

// The marks at a point of the canvas, the smallest shape first, and a line of text for each.
export function pointAt(scene, placed, left, top) {
  const holds = ([x, y, w, h]) => left >= x && left < x + w && top >= y && top < y + h;
  const { panel, whole, scale } = placed.find(({ cell, whole }) => holds(cell) && holds(whole)) ?? {};
  if (!panel) return { marks: [], lines: [] };
  const x = (left - whole[0]) / whole[2], y = (top - whole[1]) / whole[3], area = ({ box }) => box[2] * box[3];
  const shapes = panel.layers
    .flatMap(layer => layer.shapes ?? [])
    .filter(one => (one.mark.text || one.mark.meaning) && isAt(one, x * panel.size[0], y * panel.size[1], REACH / scale))
    .sort((a, b) => a.mark.isFaint - b.mark.isFaint || area(a) - area(b));
  const own = panel.layers.filter(layer => layer.kind === "raster").reverse();
  // A named raster of another view answers too, unless it is another panel's own frame.
  const others = scene.probes.filter(probe => !own.some(({ name }) => name === probe.name));
  const isAlone = probe => others.filter(({ name }) => name === probe.name).length === 1;
  const regions = [...own, ...others.filter(isAlone)].map(layer => [layer, layer.marks[codeAt(layer.source ?? layer, x, y)]]);
  const lines = [
    ...shapes.slice(0, MOST_SHAPES).map(({ mark, tag }) => mark.text || [tag, mark.meaning].filter(Boolean).join(": ")),
    ...(shapes.length > MOST_SHAPES ? [`and ${shapes.length - MOST_SHAPES} more`] : []),
    ...regions.filter(([, mark]) => mark).map(([{ name }, mark]) => (name ? `${name}: ` : "") + (mark.text || mark.meaning)),
  ];
  const marks = [...shapes.map(({ mark }) => mark), ...regions.slice(0, own.length).map(([, mark]) => mark)];
  return { marks: marks.filter(Boolean), lines: [...new Set(lines)].filter(Boolean) };
}

// The panel that shows a row, and the row's box as shares of that panel.
export function findRow(placed, row) {
  for (const one of placed) {
    const [wide, high] = one.panel.size;
    for (const layer of one.panel.layers) {
      const box = layer.shapes?.find(({ mark }) => mark.row === row)?.box.map((value, at) => value / (at % 2 ? high : wide));
      const found = box ?? (layer.kind === "raster" && extentOf(layer, row));
      if (found) return { ...one, box: found };
    }
  }
  return null;
}
